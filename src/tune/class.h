// What the tuner knows of one size class: calls whose arrays have the same orders, and extents within a
// factor of two.
#pragma once

#include "tune/lead.h"
#include "tune/tuner.h"

#include <pthread.h>

enum { ROUNDS_AHEAD = 2000 }; // past a full window, and a bound on loops that wait for results

typedef struct Online Online;

struct SizeClass {
  uint64_t id;
  _Atomic(Plan *) plan;
  atomic_bool settled;  // real calls try nothing more
  pthread_mutex_t lock; // held to change anything; a call that finds it taken just runs
  Online *online;       // while it tunes itself
  int64_t calls;
  double first_call; // by the clock
  Leading leading;   // if its fields are split
  SizeClass *next;
};

typedef struct Kept Kept;

struct Tuner {
  Plan *plan;
  _Atomic(SizeClass *) classes;
  pthread_mutex_t lock;
  Kept *kept; // every plan that has been in force, since another thread may still be running it
  Ahead *abandoned;
};

void tuner_abandon(Tuner *tuner, Ahead *ahead); // takes it over, so that nobody waits for its compiler

SizeClass *tuner_class(Tuner *tuner, const Word *arguments); // NULL if memory is short
// Puts the plan in force, and takes it over. It is freed if memory is short.
void class_adopt(Tuner *tuner, SizeClass *class, Plan *plan);
void class_record(Tuner *tuner, SizeClass *class, const Word *arguments);

// With the class's lock held. (online.c)
bool online_run(Tuner *tuner, SizeClass *class, const Word *arguments, Word *results, Error *error);
void online_stop(SizeClass *class);
