# A band of PANEL_ROWS rows as floats, column by column. Each value is shifted, and multiplied by
# the root of its row's weight; rows past `count` are zero. Columns are `step` floats apart.
from libc.math cimport sqrt
from libc.string cimport memset

from oddsmith._kernels.products cimport PANEL_ROWS, Panel
from oddsmith._kernels.rowmajor cimport RowBlock, real
from oddsmith._kernels.simd cimport prefetch

cdef extern from * nogil:
    """
    typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
    #define ZIP(a, b, i) ((quad){a[i], b[i], a[i + 1], b[i + 1]})
    #define PAIR(a, b, i) ((quad){a[i], a[i + 1], b[i], b[i + 1]})
    static inline void transpose_square(const float *in, long across, float *out, long down) {
        quad r[4];
        for (int i = 0; i < 4; i++) r[i] = *(const quad *)(in + i * across);
        for (int i = 0; i < 4; i += 2) {
            quad top = ZIP(r[0], r[1], i), bottom = ZIP(r[2], r[3], i);
            *(quad *)(out + i * down) = PAIR(top, bottom, 0);
            *(quad *)(out + (i + 1) * down) = PAIR(top, bottom, 2);
        }
    }
    """
    void transpose_square(const float* four_rows, long step, float* out, long out_step)

cdef enum:
    SLAB_ROWS = 16  # A cache line of each packed column.
    SLAB_WIDTH = 240


cdef inline void take_roots(const double* weights, Py_ssize_t count, double* roots) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        roots[i] = sqrt(weights[i]) if weights else 1


cdef inline void pack_tiles(
    Panel tiles, const double* roots, Py_ssize_t count, float* out, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef const double* source
    cdef const double* upcoming
    for j in range(tiles.count):
        source, upcoming = tiles.vectors[j], tiles.vectors[min(j + 2, tiles.count - 1)]
        for i from 0 <= i < count by 8:
            prefetch(upcoming + i)
        for i in range(count):
            out[i] = <float>(source[i] * roots[i])
        for i in range(count, PANEL_ROWS):
            out[i] = 0
        out += step


cdef inline void pack_rows(
    const real* rows, RowBlock block, const double* roots, Py_ssize_t count, float* out,
    Py_ssize_t step,
) noexcept nogil:
    """Round along the rows, and only then turn them into columns: floats are cheaper to move."""
    cdef float slab[SLAB_ROWS][SLAB_WIDTH]
    cdef Py_ssize_t top, left, first, width, i, j, at
    cdef const real* row
    for top from 0 <= top < PANEL_ROWS by SLAB_ROWS:
        for left from 0 <= left < block.width by SLAB_WIDTH:
            first = min(left, block.width - 4)
            width = min(block.width - first, <Py_ssize_t>SLAB_WIDTH)
            for i in range(SLAB_ROWS):
                if top + i >= count:
                    memset(slab[i], 0, width * sizeof(float))
                    continue
                row = rows + (top + i) * block.stride + first
                for j in range(width):
                    slab[i][j] = <float>((row[j] - block.shift[first + j]) * roots[top + i])
            for j from 0 <= j < width by 4:
                at = min(j, width - 4)
                for i from 0 <= i < SLAB_ROWS by 4:
                    transpose_square(
                        &slab[i][at], SLAB_WIDTH, out + (first + at) * step + top + i, step
                    )
