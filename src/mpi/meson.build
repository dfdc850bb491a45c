# Only these two link MPI: the library for host programs, and the module that a script's first split field loads.
mpi = dependency('mpi', language: 'c', required: get_option('mpi'))
if mpi.found()
  libweft_mpi = shared_library('weft_mpi', 'exchange.c', 'team.c', include_directories: includes, dependencies: mpi,
    version: meson.project_version(), install: true)
  install_headers('../../include/weft_mpi.h')
  helpers += shared_module('weft-mpi', 'job.c', 'exchange.c', 'team.c', name_prefix: '', include_directories: includes,
    dependencies: mpi, install: true, install_dir: helper_dir)
endif
