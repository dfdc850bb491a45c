subdir('gpu')
core_sources += files('cpu/compiler.c')
