/* For modules whose inline functions are specialised by the constants passed to them. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
