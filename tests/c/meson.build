# Each test_NAME.c is a Criterion program that may use any layer: `meson test c-NAME`.
names = [
  'cache',
  'cpu_loops',
  'cpu_ops',
  'gpu',
  'io',
  'ir',
  'locate',
  'survey',
  'transfer',
  'tune',
]

locate = static_library('locate', locate_source, include_directories: includes,
  c_args: ['-DINSTALLED_HELPERS="."', '-DBUILD_ROOT="../.."'])
c_test_dep = declare_dependency(link_whole: locate, dependencies: [api_dep, criterion])

foreach name : names
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: c_test_dep)
  test('c-' + name, program, args: ['--tap=-'], protocol: 'tap', suite: 'c', env: test_env,
    depends: helpers, timeout: 300)
  if name == 'gpu' and emulator.length() > 0
    test('c-gpu-emulated', program, args: ['--tap=-'], protocol: 'tap', suite: 'emulated',
      env: test_env + emulator_env, depends: emulator, timeout: 300)
  endif
endforeach

# These run on each device, as c-NAME-DEVICE. The linker diverts the functions that are listed to the test's own.
through_the_api = {
  'api': [],
  'guest': ['locate_helper'],
  'no_memory': ['aligned_alloc', 'calloc', 'free', 'luaL_newstate', 'malloc', 'realloc', 'strdup'],
}
foreach name, diverted : through_the_api
  link_args = []
  foreach function : diverted
    link_args += '-Wl,--wrap=' + function
  endforeach
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: c_test_dep, link_args: link_args)
  foreach device : ['cpu', 'cuda']
    test('c-@0@-@1@'.format(name, device), program, args: ['--tap=-'], protocol: 'tap', suite: 'c',
      env: test_env + {'WEFT_DEVICE': device}, depends: helpers, timeout: 300)
  endforeach
  if name == 'api' and emulator.length() > 0
    test('c-api-emulated', program, args: ['--tap=-'], protocol: 'tap', suite: 'emulated',
      env: test_env + emulator_env + {'WEFT_DEVICE': 'cuda'}, depends: [helpers, emulator], timeout: 300)
  endif
endforeach

threads_program = executable('threads', 'threads.c', link_whole: locate, dependencies: api_dep)
foreach device : ['cpu', 'cuda']
  test('c-threads-' + device, threads_program, protocol: 'tap', suite: 'c', env: test_env + {'WEFT_DEVICE': device},
    depends: helpers, timeout: 300)
endforeach
