core_sources += files('grouping.c')
core_sources += files('window.c')
core_sources += files('host_copy.c')
core_sources += files('transfer.c')
