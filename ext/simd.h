/* A vector of doubles as wide as the instruction set, for GCC and clang. */
#ifndef ODDSMITH_SIMD_H
#define ODDSMITH_SIMD_H
#include <stdint.h>

#ifdef __AVX2__
#define LANES 4
#define EACH_LANE(p, step) {(p)[0], (p)[step], (p)[2 * (step)], (p)[3 * (step)]}
#define total(v) (((v)[0] + (v)[2]) + ((v)[1] + (v)[3]))
#define FOLD(T, a, b) ((T){a[0], b[0], a[2], b[2]} + (T){a[1], b[1], a[3], b[3]})
#define JOIN(T, a, b) ((T){a[0], a[1], b[2], b[3]} + (T){a[2], a[3], b[0], b[1]})
#define TOTALS(T, v) JOIN(T, FOLD(T, (v)[0], (v)[1]), FOLD(T, (v)[2], (v)[3]))
#else
#define LANES 2
#define EACH_LANE(p, step) {(p)[0], (p)[step]}
#define total(v) ((v)[0] + (v)[1])
#define TOTALS(T, v) ((T){(v)[0][0], (v)[1][0]} + (T){(v)[0][1], (v)[1][1]})
#endif

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef int64_t bits __attribute__((vector_size(8 * LANES)));
typedef float floats __attribute__((vector_size(8 * LANES)));
typedef float half_floats __attribute__((vector_size(4 * LANES)));
typedef double loose_vec __attribute__((vector_size(8 * LANES), aligned(8), may_alias));

#define load(p) ((vec)*(const loose_vec *)(p))
#define store(p, v) (*(loose_vec *)(p) = (v))
#define gather(p, step) ((vec)EACH_LANE(p, step))
#define splat(x) ((double)(x) - (vec){0})
#define totals(v) TOTALS(vec, v)
#define lane(v, i) ((v)[i])
#define as_bits(v) ((bits)(v))
#define as_vec(b) ((vec)(b))
#define less(a, b) ((bits)((a) < (b)))
#define choose(mask, a, b) ((vec)(((mask) & (bits)(a)) | (~(mask) & (bits)(b))))
#define prefetch(p) __builtin_prefetch(p, 0, 2)
#define prefetch_near(p) __builtin_prefetch(p, 0, 3)

/* The same registers, holding twice as many floats. */
#define as_floats(v) ((floats)(v))
static inline vec float_totals(const floats *v) {
    half_floats folded[LANES];
    for (int i = 0; i < LANES; i++) {
        union { floats whole; half_floats half[2]; } parts = {v[i]};
        folded[i] = parts.half[0] + parts.half[1];
    }
    half_floats sums = TOTALS(half_floats, folded);
    return (vec)EACH_LANE(sums, 1);
}

/* GCC 12 crashes on some masks from `<` when the target cannot compare 64-bit integers. */
#if defined(__SSE2__) && !defined(__SSE4_2__)
#undef less
#define less(a, b) ((bits)__builtin_ia32_cmpltpd(a, b))
#endif
#endif
