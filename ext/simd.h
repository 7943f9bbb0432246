/* A vector of doubles as wide as the instruction set, for GCC and clang. */
#ifndef ODDSMITH_SIMD_H
#define ODDSMITH_SIMD_H
#include <stdint.h>

#ifdef __AVX2__
#define LANES 4
#define EACH_LANE(p, step) {(p)[0], (p)[step], (p)[2 * (step)], (p)[3 * (step)]}
#define total(v) (((v)[0] + (v)[2]) + ((v)[1] + (v)[3]))
#else
#define LANES 2
#define EACH_LANE(p, step) {(p)[0], (p)[step]}
#define total(v) ((v)[0] + (v)[1])
#endif

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef int64_t bits __attribute__((vector_size(8 * LANES)));
typedef double loose_vec __attribute__((vector_size(8 * LANES), aligned(8), may_alias));

#define load(p) ((vec)*(const loose_vec *)(p))
#define store(p, v) (*(loose_vec *)(p) = (v))
#define gather(p, step) ((vec)EACH_LANE(p, step))
#define splat(x) ((double)(x) - (vec){0})
#define lane(v, i) ((v)[i])
#define as_bits(v) ((bits)(v))
#define as_vec(b) ((vec)(b))
#define less(a, b) ((bits)((a) < (b)))
#define choose(mask, a, b) ((vec)(((mask) & (bits)(a)) | (~(mask) & (bits)(b))))
#define prefetch(p) __builtin_prefetch(p, 0, 2)
#endif
