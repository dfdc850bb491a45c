core_sources += files('grouping.c')
core_sources += files('window.c')
