api_sources += files('arrays.c', 'call.c', 'context.c', 'library.c', 'tune.c')
