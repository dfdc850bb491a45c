criterion = dependency('criterion', required: get_option('tests'))
if not criterion.found()
  subdir_done()
endif

test_env = {
  'WEFT_TUNE': 'off', # so that no test depends on the timings of another
  'LUA_CPATH_5_4': meson.project_build_root() / '?.so',
  'OMP_WAIT_POLICY': 'passive',
  'WEFT_BUILD_DIR': meson.project_build_root(),
  'WEFT_CACHE_DIR': meson.current_build_dir() / 'cache',
}

subdir('emulator')
subdir('mpi')
subdir('hip')
subdir('c')
subdir('lua')
