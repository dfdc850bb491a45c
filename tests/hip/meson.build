# With this folder on LD_LIBRARY_PATH, the device "hip" runs on the emulator or on an NVIDIA GPU. See shim.c.
hip_args = ['-D__HIP_PLATFORM_AMD__', '-fvisibility=default', '-Wno-unused-parameter']
hip_shim = []
hip_env = emulator_env + {'LD_LIBRARY_PATH': meson.current_build_dir() + ':' + emulator_env['LD_LIBRARY_PATH']}
# Later versions rename hipDeviceProp_t, and keep its old layout only in their binaries.
if cc.get_define('HIP_VERSION_MAJOR', prefix: '''#if __has_include(<hip/hip_version.h>)
    #include <hip/hip_version.h>
    #endif''') != '5'
  subdir_done()
endif

foreach name : ['amdhip64', 'hiprtc']
  hip_shim += shared_library(name, 'shim.c', 'interface.c', soversion: '7', c_args: hip_args,
    include_directories: includes, dependencies: cc.find_library('dl', required: false))
endforeach
