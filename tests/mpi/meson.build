if mpi.found() and emulator.length() > 0
  product += shared_module('spy', 'spy.c', name_prefix: '', dependencies: mpi, link_with: emulator[0],
    c_args: ['-fvisibility=default', '-Wno-missing-prototypes'], override_options: emulator_options)
  product += emulator
endif
