core_sources += files(
  'emit.c',
  'expression.c',
  'kernel.c',
  'lower.c',
  'mover.c',
  'prelude.c',
  'printer.c',
  'rtc.c',
  'source.c',
)
