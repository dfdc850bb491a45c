# A test whose environment includes `emulator_env` finds an emulated GPU at "cuda". See emulator.h.
cxx = find_program('g++', 'clang++', required: false)
emulator = []
emulator_env = {'EMULATED': '1', 'LD_LIBRARY_PATH': meson.current_build_dir(), 'WEFT_CACHE_DIR': meson.current_build_dir() / 'cache'}
if not cxx.found()
  subdir_done()
endif

# Sanitizers cannot follow its fibers.
emulator_options = ['b_sanitize=none']
emulator += shared_library('cuda', 'driver.c', 'memory.c', 'threads.c', soversion: '1',
  c_args: ['-fvisibility=default', '-Wno-unused-parameter'],
  dependencies: [dependency('threads'), cc.find_library('dl', required: false)],
  override_options: emulator_options)
emulator += shared_library('nvrtc', 'nvrtc.c', soversion: '13',
  override_options: emulator_options,
  c_args: ['-fvisibility=default', '-DCXX_COMPILER="@0@"'.format(cxx.full_path()),
    '-DDEVICE_HEADER="@0@"'.format(meson.current_source_dir() / 'device.cuh')])
