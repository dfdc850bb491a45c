dsl_sources += files(
  'bulk.c',
  'field.c',
  'guards.c',
  'kernel.c',
  'libm.c',
  'measure.c',
  'mirror.c',
  'module.c',
  'routine.c',
  'session.c',
  'specialisation.c',
  'trace.c',
  'view.c',
)

# dsl/NAME.lua is compiled into the library as the module "weft.NAME".
dsl_lua = files(
  'definition.lua',
  'grid.lua',
  'language.lua',
  'math.lua',
  'options.lua',
  'order.lua',
  'range.lua',
  'reference.lua',
  'report.lua',
  'sweep.lua',
)

dsl_lua += files(
  'evaluator/init.lua',
)

dsl_sources += custom_target(input: ['embed.lua', dsl_lua], output: 'scripts.c',
  command: [lua, '@INPUT0@', '@OUTPUT@', dsl_lua])
