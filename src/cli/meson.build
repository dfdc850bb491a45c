cli_sources += files(
  'emit.c',
  'main.c',
  'run.c',
  'script.c',
)
