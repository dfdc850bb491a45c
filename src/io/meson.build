core_sources += files('image.c', 'npy.c', 'output.c')
