core_sources += files('box.c')
core_sources += files('chain.c')
