// What NVRTC gives every program, written for the host.
#pragma once

#include "emulator.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static // blocks run one at a time

static Machine machine;
extern "C" {
alignas(16) unsigned char emulated_shared[EMULATED_SHARED_BYTES];
}

#define threadIdx machine.thread
#define blockIdx machine.block
#define blockDim machine.block_size
#define gridDim machine.grid_size
#define warpSize machine.lanes

// ---- Bits

template <class To, class From> inline To bits_as(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}
inline double __longlong_as_double(long long a) { return bits_as<double>(a); }
inline long long __double_as_longlong(double a) { return bits_as<long long>(a); }
inline float __int_as_float(int a) { return bits_as<float>(a); }
inline float __uint_as_float(unsigned a) { return bits_as<float>(a); }
inline int __float_as_int(float a) { return bits_as<int>(a); }
inline unsigned __float_as_uint(float a) { return bits_as<unsigned>(a); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

// ---- Threads together

inline void __syncthreads() { machine.barrier(); }
inline void __syncwarp(unsigned = 0) { machine.exchange(0); }
inline void __threadfence() {}
inline void __threadfence_system() {}
inline void __trap() { __builtin_trap(); }

template <class T> inline T shuffle_from(T value, int lane) {
  const uint64_t *offers = machine.exchange(bits_as<uint64_t>(value));
  return lane < 0 || lane >= machine.lanes ? value : bits_as<T>(offers[lane]);
}
template <class T> inline T __shfl_sync(unsigned, T value, int lane) {
  return shuffle_from(value, lane & (machine.lanes - 1));
}
template <class T> inline T __shfl_up_sync(unsigned, T value, int by) {
  return shuffle_from(value, machine.lane - by);
}
template <class T> inline T __shfl_down_sync(unsigned, T value, int by) {
  return shuffle_from(value, machine.lane + by);
}
template <class T> inline T __shfl_xor_sync(unsigned, T value, int bits) {
  return shuffle_from(value, machine.lane ^ bits);
}

inline bool __any_sync(unsigned, bool holds) {
  const uint64_t *offers = machine.exchange(holds);
  for (int lane = 0; lane < machine.lanes; lane++) holds |= offers[lane] == 1;
  return holds;
}

// ---- Memory

template <class T> struct Same { typedef T Type; };
template <class T> inline T __ldg(const T *cell) { return *cell; }
template <class T> inline T __ldcg(const T *cell) { return *cell; }
template <class T> inline T atomicExch(T *cell, typename Same<T>::Type value) {
  T old = *cell;
  *cell = value;
  return old;
}
#define ATOMIC(name, next)                                                                                   \
  template <class T> inline T name(T *cell, typename Same<T>::Type value) { return atomicExch(cell, next); }
ATOMIC(atomicAdd, *cell + value)
ATOMIC(atomicMin, value < *cell ? value : *cell)
ATOMIC(atomicMax, value > *cell ? value : *cell)
ATOMIC(atomicOr, *cell | value)
ATOMIC(atomicInc, *cell >= value ? 0 : *cell + 1)
template <class T>
inline T atomicCAS(T *cell, typename Same<T>::Type expected, typename Same<T>::Type value) {
  return atomicExch(cell, *cell == expected ? value : *cell);
}

// ---- Mathematics

// clang-format off
#define MATH(name, parameters, ...)                                                                          \
  extern "C" double name parameters(double) noexcept;                                                        \
  extern "C" float name##f parameters(float) noexcept;                                                       \
  inline float name parameters(float) { return name##f(__VA_ARGS__); }
#define ONE(T) (T a)
#define TWO(T) (T a, T b)
#define THREE(T) (T a, T b, T c)
#define UNARY(name) MATH(name, ONE, a)
#define BINARY(name) MATH(name, TWO, a, b)
UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(rint) UNARY(logb) UNARY(fabs) UNARY(cbrt)
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(erf) UNARY(erfc) UNARY(tgamma) UNARY(lgamma)
BINARY(fmod) BINARY(remainder) BINARY(copysign) BINARY(nextafter) BINARY(pow) BINARY(atan2) BINARY(hypot)
BINARY(fmin) BINARY(fmax)
MATH(fma, THREE, a, b, c)
    // clang-format on

    inline float rsqrtf(float a) {
  return 1 / sqrtf(a);
}
inline float rsqrt(float a) { return rsqrtf(a); }
inline double rsqrt(double a) { return 1 / sqrt(a); }
inline void sincos(double a, double *sine, double *cosine) { *sine = sin(a), *cosine = cos(a); }
inline void sincosf(float a, float *sine, float *cosine) { *sine = sinf(a), *cosine = cosf(a); }
template <class A, class B> inline auto min(A a, B b) { return b < a ? b : a; }
template <class A, class B> inline auto max(A a, B b) { return a < b ? b : a; }

// ---- Calling a kernel

template <class T> inline T argument(const void *bytes) {
  T value;
  __builtin_memcpy((void *)&value, bytes, sizeof value);
  return value;
}

template <auto kernel, class... Parameters>
constexpr Kernel describe(void (*)(Parameters...), int max_threads) {
  struct Call { // braces evaluate from left to right
    Call(Parameters... values) { kernel(values...); }
  };
  return {[](void **next) { Call{argument<Parameters>(*next++)...}; },
          &machine,
          emulated_shared,
          {sizeof(Parameters)...},
          max_threads};
}

#define FIRST(first, ...) first
#define EXPORT_KERNEL(name, ...)                                                                             \
  extern "C" __attribute__((visibility("default"))) const Kernel emulated_##name =                           \
      describe<name>(name, FIRST(__VA_ARGS__));
