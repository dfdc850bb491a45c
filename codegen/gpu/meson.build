core_sources += files(
  'calculator.c',
  'emit.c',
  'expression.c',
  'fused.c',
  'fused_plane.c',
  'kernel.c',
  'lower.c',
  'mover.c',
  'prelude.c',
  'printer.c',
  'rtc.c',
  'source.c',
)
