// A sum that only goes, through plain arithmetic, into later loops need not come back from a GPU. The host
// holds a promise in its place, and so runs ahead: a solver's steps are all launched before the first has
// ended.
//
// A promise is a Word that holds a tag and a number. The tag makes it no bool, no f32, and as an f64 a
// signalling NaN, which no arithmetic gives. So it passes through slots, carries and windows like any value.
#pragma once

#include "schedule/task.h"

enum { PROMISE_TAG = 0x7ff5eff7, MOST_PROMISES = 4096 };

static inline bool is_promise(Word word) { return word.i >> 32 == PROMISE_TAG; }
static inline Word promise_new(int number) { return (Word){.i = (int64_t)PROMISE_TAG << 32 | number}; }
static inline int promise_number(Word promise) { return (int)(promise.i & (MOST_PROMISES - 1)); }

// An f64 from outside may be any NaN. This makes it a quiet one if need be.
static inline Word no_promise(Word word) {
  return is_promise(word) ? (Word){.i = word.i | (int64_t)1 << 51} : word;
}

// An operation that has the same bits on a device as on the host. `operand` is the type of its first.
typedef struct {
  IrOp op;
  IrType type, operand;
} Calculation;

extern const Calculation calculations[];
extern const int calculation_count;
int calculation_of(const IrNode *node); // its number, or -1

// Sets `promises` and `promised` in the tasks. Gives, by id, the host's values that may be promises, of which
// there are at most half of MOST_PROMISES; or NULL if there is none.
const bool *program_find_promises(Program *program);
