cli_sources += files('emit.c', 'info.c', 'main.c', 'run.c', 'script.c', 'sweep.c', 'verify.c')
