# Only the tests of MPI may depend on these, since Meson puts the emulator on the library path of any test that does.
mpi_spy = []
if mpi.found() and emulator.length() > 0
  mpi_spy += shared_module('spy', 'spy.c', name_prefix: '', dependencies: mpi, link_with: emulator[0],
    c_args: ['-fvisibility=default', '-Wno-missing-prototypes'], override_options: emulator_options)
  mpi_spy += emulator
endif
