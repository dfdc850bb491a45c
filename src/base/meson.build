core_sources += files('arena.c', 'digest.c', 'error.c', 'text.c')
core_sources += files('file.c', 'settings.c')

locate_source = files('locate.c') # compiled into each binary, with its own way to the helpers
core_sources += files('library.c')
core_sources += files('forked.c')
