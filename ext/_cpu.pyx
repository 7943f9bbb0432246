"""Which builds of the kernels this processor can run. Compiled for the baseline alone."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #define HAS_X86_64_V3 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") \\
                           && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2"))
    #else
    #define HAS_X86_64_V3 0
    #endif
    """
    bint HAS_X86_64_V3


def instruction_sets():
    """Return the usable instruction sets, fastest first."""
    return ("x86_64_v3", "baseline") if HAS_X86_64_V3 else ("baseline",)
