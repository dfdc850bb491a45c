core_sources += files(
  'bulk.c',
  'call.c',
  'division.c',
  'fetch.c',
  'file.c',
  'localise.c',
  'portion.c',
  'share.c',
  'team.c',
)
