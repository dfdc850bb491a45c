# Only the command exports.
cli_sources += files(
  'directives.c',
  'export.c',
  'general.c',
  'host.c',
  'interface.c',
  'launcher.c',
  'loops.c',
  'support.c',
)
