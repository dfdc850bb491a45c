core_sources += files(
  'build.c',
  'evaluate.c',
  'fold.c',
  'live.c',
  'parse.c',
  'print.c',
  'rewrite.c',
  'site.c',
  'verify.c',
)
