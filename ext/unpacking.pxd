# Copy a band of dense columns, less their shifts, into contiguous doubles.
from oddsmith._kernels.rowmajor cimport load_real, real
from oddsmith._kernels.simd cimport LANES, prefetch, splat, store, vec
from oddsmith._kernels.storage cimport Column, fetch, unpack

cdef extern from * nogil:
    """
    #if LANES == 4
    #include <immintrin.h>
    static inline void turn(vec *v) {
        vec a = _mm256_unpacklo_pd(v[0], v[1]), b = _mm256_unpackhi_pd(v[0], v[1]);
        vec c = _mm256_unpacklo_pd(v[2], v[3]), d = _mm256_unpackhi_pd(v[2], v[3]);
        v[0] = _mm256_permute2f128_pd(a, c, 0x20), v[1] = _mm256_permute2f128_pd(b, d, 0x20);
        v[2] = _mm256_permute2f128_pd(a, c, 0x31), v[3] = _mm256_permute2f128_pd(b, d, 0x31);
    }
    #else
    static inline void turn(vec *v) {
        vec first = {v[0][0], v[1][0]}, second = {v[0][1], v[1][1]};
        v[0] = first, v[1] = second;
    }
    #endif
    """
    void turn(vec* square)  # Transpose it.

cdef enum:
    SLAB = 8  # Rows of strided columns that are unpacked together: one cache line of output.
    DEEP_SLAB = 16  # The same for evenly spaced columns.

# Rows `start` to `start + count` go to `out`, with columns `step` apart.
cdef struct Band:
    Py_ssize_t start, count
    double* out
    Py_ssize_t step


cdef inline double* unpack_scattered(
    const Column** columns, Py_ssize_t n_columns, Band band
) noexcept nogil:
    """Return where the next column would go."""
    cdef Py_ssize_t i, j, k, start = band.start, count = band.count
    cdef Py_ssize_t whole = count - count % SLAB if n_columns > 2 * SLAB else 0
    cdef double* end = band.out
    cdef double* target
    cdef bint strided = False
    for j in range(n_columns):
        if not columns[j].ready:
            i = 0 if columns[j].stride == 1 else whole
            strided |= i > 0
            if i == 0 and j + 2 < n_columns and columns[j + 2].stride == 1:
                for k from 0 <= k < count by 8:
                    fetch(columns[j + 2], start + k)
            unpack(columns[j], start + i, count - i, end + i)
            end += band.step
    # Crossing all columns a few rows at a time reads a row-major array in memory order.
    for i from 0 <= i < whole * strided by SLAB:
        target = band.out + i
        for j in range(n_columns):
            if not columns[j].ready:
                if columns[j].stride != 1:
                    fetch(columns[j], start + i + 2 * SLAB + j % SLAB)
                    fetch(columns[j], start + i + 2 * SLAB + (j + SLAB // 2) % SLAB)
                    unpack(columns[j], start + i, SLAB, target)
                target += band.step
    return end


cdef inline void unpack_square(
    const real* values, Py_ssize_t down, Py_ssize_t across, const vec* shifts, double* out,
    Py_ssize_t step,
) noexcept nogil:
    cdef vec square[LANES]
    cdef int k
    for k in range(LANES):
        if across == 1:
            square[k] = load_real(values + k * down, 1)
        else:
            square[k] = load_real(values + k * across, down)
    if across == 1:
        turn(square)
    for k in range(LANES):
        store(out + k * step, square[k] - shifts[k])


cdef inline void unpack_slabs(
    const real* values, Py_ssize_t across, const Column** columns, Py_ssize_t width, Band band
) noexcept nogil:
    cdef Py_ssize_t top, i, j, k, at, down = columns[0].stride
    cdef const real* corner
    cdef const real* ahead
    cdef double* out
    cdef vec shifts[LANES]
    for top from 0 <= top < band.count by DEEP_SLAB:
        for j from 0 <= j < width by LANES:
            at = min(j, width - LANES)
            corner = values + (band.start + top) * down + at * across
            out = band.out + at * band.step + top
            # A cache line spans two squares, which take turns at fetching its rows.
            ahead = corner + (2 * DEEP_SLAB + j // LANES % 2) * down
            for k in range(LANES):
                shifts[k] = splat(columns[at + k].shift)
            for i from 0 <= i < DEEP_SLAB by LANES:
                for k from 0 <= k < LANES by 1 + (across == 1):
                    prefetch(ahead + k * down)
                unpack_square(corner, down, across, shifts, out + i, band.step)
                corner, ahead = corner + LANES * down, ahead + LANES * down


cdef inline Py_ssize_t gap(const Column** columns) noexcept nogil:
    return <const char*>columns[1].values - <const char*>columns[0].values


cdef inline void unpack_even(const Column** columns, Py_ssize_t width, Band band) noexcept nogil:
    cdef Py_ssize_t j, rest = band.count % DEEP_SLAB
    cdef const void* values = columns[0].values
    band.count -= rest
    if columns[0].single and gap(columns) == 4:
        unpack_slabs(<const float*>values, 1, columns, width, band)
    elif columns[0].single:
        unpack_slabs(<const float*>values, gap(columns) // 4, columns, width, band)
    elif gap(columns) == 8:
        unpack_slabs(<const double*>values, 1, columns, width, band)
    else:
        unpack_slabs(<const double*>values, gap(columns) // 8, columns, width, band)
    for j in range(width if rest else 0):
        unpack(columns[j], band.start + band.count, rest, band.out + j * band.step + band.count)


cdef inline Py_ssize_t even_width(const Column** columns, Py_ssize_t n_columns) noexcept nogil:
    """Count the first columns that are alike, strided and evenly spaced, as an array's are."""
    cdef Py_ssize_t j
    for j in range(n_columns):
        if columns[j].ready or columns[j].stride == 1 or j and not (
            columns[j].stride == columns[0].stride and columns[j].single == columns[0].single
            and gap(columns + j - 1) == gap(columns)
        ):
            return j
    return n_columns


cdef inline void unpack_columns(
    const Column** columns, Py_ssize_t n_columns, Band band
) noexcept nogil:
    """Unpack the columns that are not ready."""
    cdef Py_ssize_t width, first = 0
    while 2 * first < n_columns:
        width = even_width(columns + first, n_columns - first)
        if width >= 4 and 2 * width > n_columns:
            band.out = unpack_scattered(columns, first, band)
            unpack_even(columns + first, width, band)
            band.out += width * band.step
            columns, n_columns = columns + first + width, n_columns - first - width
            break
        first += max(width, 1)
    unpack_scattered(columns, n_columns, band)
