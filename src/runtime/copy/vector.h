// The widest vector that the compiler's flags allow, and the little that copying needs of it.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define memcpy __builtin_memcpy // which -fno-builtin would not inline
#define SPECIALISED static inline __attribute__((always_inline))

// vector_zip takes cells of 4 or 8 bytes from `a` and `b` in turn, and gives the two halves of that.
#if defined(__AVX512F__)
#define COPIER tile_copier_64
#define NARROWER tile_copier_32
typedef __m512i Vector;

SPECIALISED void vector_stream(char *to, Vector v) { _mm512_stream_si512((void *)to, v); }

SPECIALISED void vector_zip(Vector a, Vector b, int bytes, Vector *halves) {
  Vector words = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  Vector pairs = _mm512_setr_epi32(0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23);
  Vector low = bytes == 4 ? words : pairs;
  halves[0] = _mm512_permutex2var_epi32(a, low, b);
  halves[1] = _mm512_permutex2var_epi32(a, _mm512_add_epi32(low, _mm512_set1_epi32(8)), b);
}
#elif defined(__AVX2__)
#define COPIER tile_copier_32
#define NARROWER tile_copier_16
typedef __m256i Vector;

SPECIALISED void vector_stream(char *to, Vector v) { _mm256_stream_si256((void *)to, v); }

SPECIALISED void vector_zip(Vector a, Vector b, int bytes, Vector *halves) {
  Vector low = bytes == 4 ? _mm256_unpacklo_epi32(a, b) : _mm256_unpacklo_epi64(a, b);
  Vector high = bytes == 4 ? _mm256_unpackhi_epi32(a, b) : _mm256_unpackhi_epi64(a, b);
  halves[0] = _mm256_permute2x128_si256(low, high, 0x20);
  halves[1] = _mm256_permute2x128_si256(low, high, 0x31);
}
#elif defined(__x86_64__)
#define COPIER tile_copier_16
typedef __m128i Vector;

SPECIALISED void vector_stream(char *to, Vector v) { _mm_stream_si128((void *)to, v); }

SPECIALISED void vector_zip(Vector a, Vector b, int bytes, Vector *halves) {
  halves[0] = bytes == 4 ? _mm_unpacklo_epi32(a, b) : _mm_unpacklo_epi64(a, b);
  halves[1] = bytes == 4 ? _mm_unpackhi_epi32(a, b) : _mm_unpackhi_epi64(a, b);
}
#else
#define COPIER tile_copier_16
typedef int Vector __attribute__((vector_size(16)));

SPECIALISED void vector_stream(char *to, Vector v) { memcpy(to, &v, sizeof v); }

SPECIALISED void vector_zip(Vector a, Vector b, int bytes, Vector *halves) {
  halves[0] = bytes == 4 ? (Vector){a[0], b[0], a[1], b[1]} : (Vector){a[0], a[1], b[0], b[1]};
  halves[1] = bytes == 4 ? (Vector){a[2], b[2], a[3], b[3]} : (Vector){a[2], a[3], b[2], b[3]};
}
#endif

enum { VECTOR_BYTES = sizeof(Vector) };

SPECIALISED Vector vector_load(const char *from) {
  Vector v;
  memcpy(&v, from, sizeof v);
  return v;
}

SPECIALISED void vector_store(char *to, Vector v) { memcpy(to, &v, sizeof v); }
