core_sources += files(
  'arena.c',
  'digest.c',
  'error.c',
  'file.c',
  'forked.c',
  'library.c',
  'settings.c',
  'text.c',
)

locate_source = files('locate.c') # compiled into each binary, with its own way to the helpers
