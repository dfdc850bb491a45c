# Each test_NAME.lua runs in the stock interpreter: `meson test lua-NAME-DEVICE`. See harness.lua.
on_every_device = [
]

on_cpu_only = [
]

devices = ['cpu', 'reference', 'cuda']
lua_runner = files('run.lua')
foreach name : on_every_device + on_cpu_only
  foreach device : name in on_cpu_only ? ['cpu'] : devices
    test('lua-@0@-@1@'.format(name, device), lua, args: [lua_runner, files('test_@0@.lua'.format(name))],
      protocol: 'tap', suite: 'lua', env: test_env + {'WEFT_DEVICE': device}, depends: product,
      workdir: meson.project_source_root(), timeout: 300)
  endforeach
endforeach
