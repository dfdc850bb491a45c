// weft: loop bodies written in Lua, compiled at run time for CPUs and GPUs.
#ifndef WEFT_H
#define WEFT_H

typedef enum {
  WEFT_OK,
  WEFT_INVALID,   // a bad argument, option or kernel; nothing was changed
  WEFT_FAULT,     // a running kernel raised an error; the fields that it writes are unspecified
  WEFT_LIMIT,     // past one of the documented limits
  WEFT_NO_MEMORY, // on the host or on a device
  WEFT_NO_DEVICE, // the device is absent, or its driver failed
  WEFT_COMPILER,  // the compiler is absent, or failed
  WEFT_IO,
  WEFT_INTERNAL, // a bug in weft
} weft_status;

#endif
