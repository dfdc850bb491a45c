// What the runtime asks of a CPU or a GPU.
#pragma once

#include "runtime/array.h"
#include "schedule/chain.h"

// The first error of a running kernel.
typedef struct {
  const IrSite *site;
  Word details[IR_MAX_DETAILS];
} Fault;

// Words the fault with its file, line, source text and chain of calls. Returns false.
bool fault_report(const Fault *fault, Error *error);

// One run of a built variant over a box that is not empty.
typedef struct {
  const Variant *variant;
  const Schedule *schedule;
  int64_t count[MAX_RANK]; // per axis of the variant
  const Word *arguments;   // per port; an array's is an `Array *`
  Word *results;           // filled in before `dispatch` returns
} Dispatch;

// One run of a group. The temps born in it hold garbage, and those alive after it must then hold all their
// cells.
typedef struct {
  const Chain *chain;
  const Group *group;
  const Schedule *schedule;
  const Array *fields;       // per field of the chain; those that the group touches have memory
  const Word *const *inputs; // per stage from the group's first, as in a Launch; arrays point into `fields`
  Word *results;             // of the last stage
  bool *declined;            // set by a device that has done nothing, and wants the stages run one by one
} GroupRun;

// Work on a queue happens in order, perhaps later. One thread uses a queue at a time. Devices extend it.
struct Queue {
  Device *device;
  bool is_hurried;  // short launches are following each other so closely that `keep_ready` would pay
  bool may_promise; // the results of a task that `promises` (schedule/promise.h)
  int promises;     // that the device has made; the caller sets it back to 0 once it holds none
};

typedef struct {
  // With a queue, the memory is pooled scratch, not zeroed. Without, it is zeroed.
  void *(*allocate)(Device *device, Queue *queue, size_t bytes, Error *error);
  void (*release)(Device *device, Queue *queue, void *data, size_t bytes);
  // Between the host and the device, after all earlier work on it. Both wait.
  bool (*upload)(Device *device, void *to, const void *from, size_t bytes, Error *error);
  bool (*download)(Device *device, void *to, const void *from, size_t bytes, Error *error);
  bool (*wait)(Device *device, Error *error); // for all work, on every queue
  bool (*has_streams)(const Device *device);  // if it is not NULL: may one queue's work overtake another's?

  // Sets `code` in each, compiling those that no cache holds, in parallel.
  bool (*build)(Device *device, Variant *const *variants, int count, Error *error);
  void (*forget)(Device *device, Variant *variant);

  Queue *(*queue_new)(Device *device, Error *error);
  void (*queue_free)(Queue *queue);
  // Arrays of one shape that do not overlap, in any orders. Their cells are of one type, or both floats.
  bool (*copy)(Queue *queue, const Array *to, const Array *from, Error *error);
  bool (*fill)(Queue *queue, const Array *to, Word value, Error *error); // a value of ir_cell_type
  // Optional: how many bytes of a buffer hold that value.
  bool (*count_marks)(Queue *queue, const Schedule *schedule, const Buffer *marks, uint8_t value,
                      int64_t *count, Error *error);
  // A fault is reported as WEFT_FAULT: by this call, by a later one, or at the latest by `finish`.
  bool (*dispatch)(Queue *queue, const Dispatch *dispatch, Error *error);
  // If it is not NULL: compiles whatever that dispatch would, and touches no array.
  bool (*foresee)(Device *device, const Dispatch *dispatch, Error *error);
  // Needed only if queues are ever hurried. Calls `body`, and meanwhile starts launches sooner.
  bool (*keep_ready)(Queue *queue, bool (*body)(void *data), void *data);
  // Ends a kernel call, even a failed one. Waits only if something dispatched since the last could fault.
  bool (*finish)(Queue *queue, Error *error);

  // A device that makes no promises leaves both NULL. `in` has three words, and `values` one per promise.
  bool (*calculate)(Queue *queue, int calculation, const Word *in, Word *result, Error *error);
  bool (*redeem)(Queue *queue, Word *values, Error *error); // waits

  // Fusion; a device may leave both NULL. `fuse` fills in the group that begins at group->first, which must
  // stop short of any stage that is `alone`. It may raise in the chain's arena. Variants are built by then.
  void (*fuse)(Device *device, Chain *chain, const Options *options, Group *group);
  bool (*run_group)(Queue *queue, const GroupRun *run, Error *error); // faults as for `dispatch`
  bool fuses_reductions; // a group may end in a stage that `may_close`
  // Optional. Groups that share their code are each passed to it.
  bool (*foresee_group)(Device *device, const GroupRun *run, Error *error); // as `foresee`
  void (*forget_group)(Device *device, const Group *group);
} DeviceOps;

// Devices are opened once and last as long as the process. Each kind extends this struct.
struct Device {
  const DeviceOps *ops;
  char name[16];    // "cpu", "cuda:0"
  char model[96];   // tuning holds for any device of the same model
  bool is_stand_in; // it only compiles, for tuning, so nothing that it is given counts as run
  bool is_host;     // the host can address its memory, and its work is done when a call returns
  Arithmetic arithmetic;
};

// "cpu", "cuda[:n]" or "hip[:n]". A device that is not there is an error that says why.
Device *device_open(const char *name, Error *error);
bool devices_wait(Error *error); // for every open device

Device *cpu_open(Error *error);
Device *gpu_open(const char *platform, int ordinal, Error *error);
