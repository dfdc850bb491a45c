core_sources += files('arena.c', 'digest.c', 'error.c', 'text.c')
