from oddsmith._kernels.simd cimport LANES, load, splat, total, vec


cdef inline double doubled_area(const double* x, const double* y, Py_ssize_t n) noexcept nogil:
    """Twice the area under n points, which for counts is a whole number and so exact."""
    cdef vec sums = splat(0)
    cdef Py_ssize_t i = 1
    while i + LANES <= n:
        sums += (load(x + i) - load(x + i - 1)) * (load(y + i) + load(y + i - 1))
        i += LANES
    cdef double area = total(sums)
    while i < n:
        area += (x[i] - x[i - 1]) * (y[i] + y[i - 1])
        i += 1
    return area
