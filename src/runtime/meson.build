core_sources += files(
  'array.c',
  'blocked.c',
  'copy/host.c',
  'cpu/cpu.c',
  'cpu/dispatch.c',
  'cpu/fused.c',
  'cpu/memory.c',
  'cpu/rounds.c',
  'cpu/rows.c',
  'cpu/tally.c',
  'cpu/team.c',
  'cpu/trial.c',
  'device.c',
  'fault.c',
  'gpu/cuda.c',
  'gpu/dispatch.c',
  'gpu/driver.c',
  'gpu/fused.c',
  'gpu/gpu.c',
  'gpu/hip.c',
  'gpu/kernel.c',
  'gpu/lend.c',
  'gpu/move.c',
  'gpu/promise.c',
  'gpu/queue.c',
  'gpu/series.c',
  'gpu/tiles.c',
  'grouping.c',
  'host.c',
  'launch.c',
  'memo.c',
  'plan.c',
  'profile.c',
  'promise.c',
  'run.c',
  'temps.c',
  'transfer.c',
  'window.c',
)

# Tiles are copied with the widest vectors that the processor turns out to have. Their short loops must not
# become calls of memcpy.
vector_flags = {'16': []}
if host_machine.cpu_family() == 'x86_64'
  vector_flags += {
    '32': ['-mavx2'],
    '64': ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mprefer-vector-width=512'],
  }
endif
foreach bytes, flags : vector_flags
  copier = static_library('weft_tile_' + bytes, 'copy/tile.c', include_directories: includes,
    c_args: flags + ['-fopenmp-simd', '-fno-builtin'])
  core_objects += copier.extract_all_objects(recursive: false)
endforeach
