"""Products and factors of symmetric matrices, held as lower triangles packed row after row."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport sqrt

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles, indices
from oddsmith._kernels.cholesky cimport Cholesky
from oddsmith._kernels.products cimport Grid, Panel, add_combinations
from oddsmith._kernels.simd cimport LANES, load, splat, store, total, vec

cnp.import_array()

cdef struct Product:
    const double* matrix
    const double* x
    double* sums  # For each part of the rows; parts depend on the size alone.
    Py_ssize_t size, n_parts


cdef inline const double* row_of(const double* matrix, Py_ssize_t i) noexcept nogil:
    return matrix + i * (i + 1) // 2


cdef inline void multiply_rows(
    const Product* job, Py_ssize_t first, int count, double* out
) noexcept nogil:
    """Use each entry for both its row and its column, so that it is read once."""
    cdef const double* rows[4]
    cdef const double* x = job.x
    cdef double[4] factors
    cdef vec[4] sums
    cdef vec column, entry
    cdef Py_ssize_t j, whole = first - first % LANES
    cdef int i
    for i in range(count):
        rows[i], factors[i], sums[i] = row_of(job.matrix, first + i), x[first + i], splat(0)
    for j from 0 <= j < whole by LANES:
        column = load(out + j)
        for i in range(count):
            entry = load(rows[i] + j)
            sums[i], column = sums[i] + entry * load(x + j), column + entry * factors[i]
        store(out + j, column)
    for i in range(count):
        out[first + i] += total(sums[i]) + rows[i][first + i] * factors[i]
        for j in range(whole, first + i):
            out[first + i] += rows[i][j] * x[j]
            out[j] += rows[i][j] * factors[i]


cdef int multiply_part(void* context, Py_ssize_t part, int slot) except -1 nogil:
    cdef Product* job = <Product*>context
    cdef Py_ssize_t i = <Py_ssize_t>(job.size * sqrt(<double>part / job.n_parts))
    cdef Py_ssize_t stop = <Py_ssize_t>(job.size * sqrt(<double>(part + 1) / job.n_parts))
    while i + 4 <= stop:
        multiply_rows(job, i, 4, job.sums + part * job.size)
        i += 4
    while i < stop:
        multiply_rows(job, i, 1, job.sums + part * job.size)
        i += 1
    return 0


def packed_product(cnp.ndarray matrix not None, cnp.ndarray x not None, int n_threads):
    """Return matrix @ x."""
    cdef Py_ssize_t size = len(x), n_parts = min(max(size // 400 * 2, 1), 32)
    sums = np.zeros((n_parts, size))
    cdef Product job = Product(
        doubles(matrix, size * (size + 1) // 2), doubles(x, size), doubles(sums, n_parts * size),
        size, n_parts,
    )
    with nogil:
        pool.run(multiply_part, &job, n_parts, n_threads)
    return sums.sum(axis=0)


def independent_rows(cnp.ndarray matrix not None, double tolerance):
    """Pivot on a full matrix until no diagonal entry is above `tolerance` times the largest.

    Returns the rows in the order taken, and the last pivot as a share of the first.
    """
    cdef Py_ssize_t i, best, count = 0, size = len(matrix)
    factor, rest, order = np.empty((size + 2, size)), matrix.diagonal().copy(), np.arange(size)
    cdef const double* source = doubles(matrix, size * size)
    cdef double* coef = doubles(factor, factor.size)
    cdef double** earlier = <double**>(coef + size)
    cdef double* left = doubles(rest, size)
    cdef Py_ssize_t* ids = indices(order, size)
    cdef double* column
    cdef double scale, pivot = 1, first = rest.max(initial=0)
    with nogil:
        while count < size:
            pool.check_interrupt()
            best = count
            for i in range(count + 1, size):
                if left[i] > left[best]:
                    best = i
            if not left[best] > tolerance * first:
                break
            pivot = left[best]
            ids[best], ids[count], left[best] = ids[count], ids[best], left[count]
            # Each earlier column's pointer moves on to the first row that is not yet taken.
            for i in range(count):
                coef[i] = -earlier[i][best - count]
                earlier[i][best - count] = earlier[i][0]
                earlier[i] += 1
            column = earlier[count] = coef + (count + 2) * size
            count += 1
            for i in range(count, size):
                column[i - count] = source[ids[count - 1] * size + ids[i]]
            add_combinations(
                Panel(<const double**>earlier, count - 1), size - count, Grid(coef, 0, 1), 1,
                column, 0,
            )
            scale = 1 / sqrt(pivot)
            for i in range(size - count):
                column[i] *= scale
                left[count + i] -= column[i] * column[i]
    return order[:count], pivot / first if count else 1.0


@cython.final
cdef class Factor:
    """The Cholesky factor of a full or packed matrix plus a diagonal, with tiny pivots raised."""

    cdef Cholesky factor

    def __init__(self, cnp.ndarray matrix not None, cnp.ndarray diagonal not None, int n_threads):
        cdef Py_ssize_t i, j, size = len(diagonal)
        cdef bint packed = cnp.PyArray_NDIM(matrix) == 1
        cdef Py_ssize_t count = size * (size + 1) // 2 if packed else size * size
        cdef const double* source = doubles(matrix, count)
        cdef const double* extra = doubles(diagonal, size)
        cdef const double* row
        cdef double* target
        self.factor = Cholesky(n_threads)
        with nogil:
            self.factor.reserve(size)
            for i in range(size):
                row = row_of(source, i) if packed else source + i * size
                target = self.factor.values + i * self.factor.step
                for j in range(i + 1):
                    target[j] = row[j]
                target[i] += extra[i]
            for i from 0 <= i < size by 960:
                pool.check_interrupt()
                self.factor.extend(min(i + 960, size), 1e-14, True)

    def solve(self, cnp.ndarray right not None):
        result = np.array(right, np.float64)
        cdef double* x = doubles(result, self.factor.size)
        with nogil:
            self.factor.solve(x)
        return result

    def inverse_root(self):
        """Return the upper triangular W for which W W' is the inverse."""
        result = np.empty((self.factor.size, self.factor.size))
        cdef double* out = doubles(result, result.size)
        with nogil:
            self.factor.inverse_root(out)
        return result
