# Many vectors as mixtures of a few. Arrays have a row for each term of a mixture.
from libc.math cimport INFINITY, sqrt
from libc.stdlib cimport free
from libc.string cimport memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport resized
from oddsmith._kernels.products cimport Grid, Panel, add_multiple, combine

cdef enum:
    MIXED_TILE = 256

cdef struct Mixture:
    const double* shares
    const double* vectors
    double* out
    Py_ssize_t rank, count, length


cdef inline Py_ssize_t find_span(
    double* vectors, Py_ssize_t length, Py_ssize_t count, const double* scales, double tolerance,
    double* shares, double* basis, double* squares,
) noexcept nogil:
    """Factor the columns of `vectors`, which is overwritten, and return the rank, at least 1.

    Each column's error, times its scale, is within `tolerance` of the shortest column so scaled.
    """
    cdef Py_ssize_t i, k, pivot, rank = 0
    cdef double factor, allowed = INFINITY
    cdef double* row
    memset(squares, 0, count * sizeof(double))
    for k in range(length):
        row = vectors + k * count
        for i in range(count):
            row[i] *= scales[i]
            squares[i] += row[i] * row[i]
    for i in range(count):
        allowed = min(allowed, tolerance * tolerance * squares[i])
    while rank < min(count, length):
        pivot = 0
        for i in range(count):
            pivot = i if squares[i] > squares[pivot] else pivot
        if rank and not squares[pivot] > allowed:
            break
        factor = 1 / sqrt(squares[pivot]) if squares[pivot] else 0
        memset(shares, 0, count * sizeof(double))
        memset(squares, 0, count * sizeof(double))
        for k in range(length):
            basis[k] = factor * vectors[k * count + pivot]
            add_multiple(shares, basis[k], vectors + k * count, count)
        for k in range(length):
            row, factor = vectors + k * count, basis[k]
            for i in range(count):
                row[i] -= factor * shares[i]
                squares[i] += row[i] * row[i]
        for i in range(count):
            shares[i] /= scales[i]
        rank, shares, basis = rank + 1, shares + count, basis + length
    return rank


cdef inline int mix_tile(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Mixture* job = <Mixture*>context
    cdef Py_ssize_t k, start = index * MIXED_TILE
    cdef const double** vectors = <const double**>resized(NULL, job.rank * sizeof(void*))
    for k in range(job.rank):
        vectors[k] = job.vectors + k * job.length + start
    combine(
        Panel(vectors, job.rank), min(<Py_ssize_t>MIXED_TILE, job.length - start),
        Grid(<double*>job.shares, 1, job.count), job.count, job.out + start, job.length, False,
    )
    free(vectors)
    return 0


cdef inline int mix(Mixture job, int n_threads) except -1 nogil:
    """Write shares' vectors: `count` mixtures, one after another."""
    return pool.run(
        mix_tile, &job, (job.length + MIXED_TILE - 1) // MIXED_TILE,
        n_threads if job.rank * job.count * job.length > 400000 else 1,
    )
