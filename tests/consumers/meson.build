project('consumer', 'c')
executable('heat', 'heat.c', dependencies: [dependency('weft'), meson.get_compiler('c').find_library('m')])
