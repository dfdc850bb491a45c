// weft: loop bodies written in Lua, compiled at run time for CPUs and GPUs. docs/embedding.md is the guide.
//
// Every function may be called from any thread. One that fails returns why, and weft_message has the words.
#ifndef WEFT_H
#define WEFT_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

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

// ---- The library

const char *weft_version(void);
const char *weft_message(void); // of this thread's latest failure
int64_t weft_compiles(void);    // how many kernels this process has had to compile

// Stands in for one of the WEFT_* environment variables, in the whole process. A NULL value undoes it.
weft_status weft_set(const char *variable, const char *value);

// For a program with a Lua 5.4 state of its own: luaL_requiref(L, "weft", luaopen_weft, 0).
struct lua_State;
int luaopen_weft(struct lua_State *L);

// ---- Arrays

#define WEFT_MAX_RANK 8

typedef enum { WEFT_F64, WEFT_F32, WEFT_I64, WEFT_I32, WEFT_U8 } weft_type;

// A description of an array, which may be copied freely. Axis k is the kernel's k-th index.
typedef struct {
  void *data; // the cell whose indices are all the first
  weft_type type;
  int rank;
  int64_t extent[WEFT_MAX_RANK];
  int64_t stride[WEFT_MAX_RANK]; // in cells, of either sign
  char device[16];               // "cuda", "cuda:1" and so on; empty for the host
  struct weft_storage *storage;  // NULL unless weft allocated it; then the rest is only for reading
} weft_array;

// Describes the caller's memory, which weft uses in place and only during calls. There is nothing to free.
// With no strides the array is packed like one of C's, the last axis fastest.
weft_array weft_borrow(void *data, weft_type type, int rank, const int64_t *extent, const int64_t *stride);
weft_array weft_borrow_on(const char *device, void *data, weft_type type, int rank, const int64_t *extent,
                          const int64_t *stride);

// A zeroed array in weft's own layout. With no device it is on WEFT_DEVICE, or else on the CPU. `order` lists
// the axes from 0, fastest first; with none, the first is fastest. Its `data` is NULL, since weft may move
// it.
weft_status weft_allocate(weft_array *array, const char *device, weft_type type, int rank,
                          const int64_t *extent, const int *order);
// Allocates a copy of `original`, by default in its order. The two meet again only in weft_push and
// weft_pull.
weft_status weft_mirror(weft_array *mirror, const char *device, const weft_array *original, const int *order);
weft_status weft_push(const weft_array *mirror); // from the original to the mirror
weft_status weft_pull(const weft_array *mirror); // from the mirror to the original
// Moves an array that weft allocated to another order. With a `block` other than 0, such as 16, the order
// names one axis twice: within a block of that many cells, and then from block to block. No call may be using
// the array.
weft_status weft_reorder(weft_array *array, const int *order, int block);
// Sets `data` in an array that weft allocated, which stays in place from then on. No call may be using it.
weft_status weft_pin(weft_array *array);
void weft_free(weft_array *array); // does nothing to a borrowed array

// Between any orders, types and devices. Like weft_push and weft_pull, it waits for the devices involved.
weft_status weft_copy(const weft_array *to, const weft_array *from);

// ---- Arguments and results

typedef enum { WEFT_NIL, WEFT_BOOLEAN, WEFT_INTEGER, WEFT_NUMBER, WEFT_FIELD } weft_kind;

typedef struct {
  weft_kind kind;
  union {
    int64_t integer;
    double number;
    bool boolean;
    const weft_array *field;
  } as;
} weft_value;

#define WEFT_MAKER(name, Type, KIND)                                                                         \
  static inline weft_value weft_##name(Type name) {                                                          \
    weft_value value = {KIND, {0}};                                                                          \
    value.as.name = name;                                                                                    \
    return value;                                                                                            \
  }
WEFT_MAKER(boolean, bool, WEFT_BOOLEAN)           // weft_boolean(true)
WEFT_MAKER(integer, int64_t, WEFT_INTEGER)        // weft_integer(100)
WEFT_MAKER(number, double, WEFT_NUMBER)           // weft_number(0.2)
WEFT_MAKER(field, const weft_array *, WEFT_FIELD) // weft_field(&u)
#undef WEFT_MAKER

// ---- Kernels

// A private Lua state, and the kernels that scripts have defined in it.
typedef struct weft_context weft_context;

weft_status weft_open(weft_context **context);
void weft_close(weft_context *context);

// Runs a script. Each kernel that it defines is then known by its name, and each in a table that it returns
// by its key. `name` stands for the file in messages, and may be NULL.
weft_status weft_load_file(weft_context *context, const char *path);
weft_status weft_load_string(weft_context *context, const char *source, const char *name);

// A kernel made ready for certain kinds of argument. It has no Lua in it and outlives its context, and any
// number of threads may run it at once.
typedef struct weft_call weft_call;

#define WEFT_MAX_ARGUMENTS 255

// The arguments are samples: only their kinds matter, and each array's type, rank and device. `options` is
// NULL or the inside of a table for kernel:with, as in "exact = true, schedule = { depth = 4 }".
weft_status weft_prepare(weft_call **call, weft_context *context, const char *kernel, const char *options,
                         int argument_count, const weft_value *arguments);
// Sizes, strides, addresses and numbers may change from run to run. Results that the kernel does not give are
// nil.
weft_status weft_run(const weft_call *call, int argument_count, const weft_value *arguments, int result_count,
                     weft_value *results);
void weft_release(weft_call *call);

// ---- Tuning. Both functions work on copies of the arrays, for about that many seconds. `count` is the room
// for trials, and becomes the number given; it may be NULL.

typedef struct {
  char choice[512];         // a schedule, as in "depth = 4, tile_y = 32", or an order, as in "z x y"
  int order[WEFT_MAX_RANK]; // for an order: the axes of the first sample's first array, fastest first
  double time;              // as a multiple of the time before tuning
} weft_trial;

// Finds the best schedule for runs like this one, and puts it in force, here and in later processes. Its
// trial is the first. A call that is run for a second or more also does this by itself, unless WEFT_TUNE is
// "off".
weft_status weft_tune(const weft_call *call, int argument_count, const weft_value *arguments, double seconds,
                      weft_trial *trials, int *count);

typedef struct {
  const weft_call *call;
  int argument_count;
  const weft_value *arguments;
  double weight; // its share of the time; or 0 in every sample, to count each as run once
} weft_sample;

// Ranks the storage orders for the arrays of all those runs, the fastest first. It moves nothing.
weft_status weft_tune_order(int sample_count, const weft_sample *samples, double seconds, weft_trial *trials,
                            int *count);

// ---- Several processes. Every process of the team makes the same calls on split arrays, from one thread.

typedef struct weft_team weft_team;               // from weft_mpi.h
weft_status weft_use_team(const weft_team *team); // once, before the first split array

// As weft_allocate, but cut into parts[k] nearly equal parts along axis k. The product must divide the number
// of processes. Kernels see the whole array, and weft_copy gathers and scatters it.
weft_status weft_split(weft_array *array, const char *device, weft_type type, int rank, const int64_t *extent,
                       const int *order, const int *parts);
// Describes the cells that this process owns, which begin at start[k], from 0, along axis k. They may be read
// and written between calls, until the array is freed.
weft_status weft_share(const weft_array *array, weft_array *share, int64_t *start);

// ---- GPUs

// From here on, this thread's work for that device goes on the stream, a cudaStream_t or hipStream_t. NULL is
// the default stream. A run returns before its work is done, unless it has results or run-time checks.
weft_status weft_use_stream(const char *device, void *stream);
weft_status weft_wait(void); // for all the work on each device that weft has used

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
