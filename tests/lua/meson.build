# Each test_NAME.lua runs in the stock interpreter: `meson test lua-NAME-DEVICE`. See harness.lua.
on_every_device = [
  'applications',
  'blocked',
  'calls',
  'fields',
  'fusion',
  'gpu_fusion',
  'launches',
  'mapping',
  'meaning',
  'programs',
  'random',
  'reproducible',
  'tuning',
  'verify',
]

on_cpu_only = [
  'bench',
  'command',
  'cpu',
  'docs',
  'emit_programs',
  'export',
  'install',
  'lanes',
  'mpi',
  'ranges',
  'reference',
  'refusals',
  'sources',
  'sweep',
]

# Those of `on_every_device` that also run on the emulated GPU, as lua-NAME-emulated. It is slow.
on_emulator = [
  'calls',
  'fields',
  'gpu_fusion',
  'launches',
  'mapping',
  'verify',
]

devices = ['cpu', 'reference', 'cuda']
# The stock interpreter cannot load a module that has a sanitizer in it.
sanitized = get_option('b_sanitize') not in ['none', '']
interpreter = sanitized ? weft_command : lua
lua_runner = [sanitized ? ['run'] : [], files('run.lua')]
foreach name : on_every_device + on_cpu_only
  foreach device : name in on_cpu_only ? ['cpu'] : devices
    test('lua-@0@-@1@'.format(name, device), interpreter, args: [lua_runner, files('test_@0@.lua'.format(name))],
      protocol: 'tap', suite: 'lua', env: test_env + {'WEFT_DEVICE': device},
      depends: [product, name == 'mpi' ? mpi_spy : []], workdir: meson.project_source_root(), timeout: 300)
  endforeach
endforeach

foreach name : emulator.length() > 0 ? on_emulator : []
  test('lua-@0@-emulated'.format(name), interpreter, args: [lua_runner, files('test_@0@.lua'.format(name))],
    protocol: 'tap', suite: 'emulated', env: test_env + emulator_env + {'WEFT_DEVICE': 'cuda'},
    depends: [product, emulator], workdir: meson.project_source_root(), timeout: 300)
endforeach

if emulator.length() > 0
  # With a compiler that refuses fused kernels, and a cache that holds none, the loops run one by one.
  test('lua-gpu_fusion-emulated-refused', lua,
    args: [lua_runner, files('test_gpu_fusion.lua'), 'temps that are partly zero'],
    protocol: 'tap', suite: 'emulated', depends: [product, emulator], workdir: meson.project_source_root(),
    env: test_env + emulator_env + {'WEFT_DEVICE': 'cuda', 'EMULATED_REFUSAL': 'weft_box',
      'WEFT_CACHE_DIR': meson.current_build_dir() / 'refused-cache'}, timeout: 300)
endif

# These run on 64 lanes, and AMD's compiler must accept each kernel too. See tests/hip/shim.c.
on_hip = {
  'mapping': [],
  'gpu_fusion': ['heat', 'wrapped and clamped', 'staggered, with sources', 'insulated faces'],
}
foreach name, cases : emulator.length() > 0 and hip_shim.length() > 0 ? on_hip : {}
  test('lua-@0@-emulated-hip'.format(name), interpreter, args: [lua_runner, files('test_@0@.lua'.format(name)), cases],
    protocol: 'tap', suite: 'emulated', depends: [product, emulator, hip_shim], workdir: meson.project_source_root(),
    env: test_env + hip_env + {'WEFT_DEVICE': 'hip', 'EMULATED_WIDE_WARPS': '1', 'HIP_SHIM_TARGET': 'gfx90a'},
    timeout: 300)
endforeach
