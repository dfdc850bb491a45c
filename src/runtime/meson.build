core_sources += files('window.c')
