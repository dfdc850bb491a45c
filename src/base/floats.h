// Weft computes in the default floating-point environment, whatever traps, rounding or flushing to zero the
// host has set, and leaves the host's as it was. Each thread has its own, so each thread that computes does
// this.
#pragma once

#include <fenv.h>
#include <stdbool.h>

#ifdef __x86_64__
#include <xmmintrin.h>

// Saving the whole environment takes longer than a small kernel, so that is only done when it is unusual.
typedef struct {
  unsigned sse;
  bool unusual;
  fenv_t whole;
} Floats;

static inline void floats_enter(Floats *host) {
  enum { FLAGS = 0x3f, USUAL = 0x1f80 };
  host->sse = _mm_getcsr();
  host->unusual = (host->sse & ~FLAGS) != USUAL;
  if (!host->unusual) return;
  fegetenv(&host->whole);
  fesetenv(FE_DFL_ENV);
}

static inline void floats_leave(const Floats *host) {
  if (host->unusual) fesetenv(&host->whole);
  if (_mm_getcsr() != host->sse) _mm_setcsr(host->sse);
}
#else
typedef fenv_t Floats;

static inline void floats_enter(Floats *host) {
  fegetenv(host);
  fesetenv(FE_DFL_ENV);
}

static inline void floats_leave(const Floats *host) { fesetenv(host); }
#endif
