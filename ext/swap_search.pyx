"""What adding, dropping or swapping one column would do to a quadratic's minimum.

A support is described by its members' rows of the Hessian, which leave out the ridge.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles, indices
from oddsmith._kernels.cholesky cimport Cholesky
from oddsmith._kernels.design cimport selection_of
from oddsmith._kernels.gram cimport Gram, gram
from oddsmith._kernels.products cimport Grid, Panel, add_combinations, dot
from oddsmith._kernels.simd cimport (
    LANES,
    bits,
    choose,
    less,
    load,
    load_some,
    splat,
    store_some,
    vec,
)

cnp.import_array()

cdef enum:
    TILE = 128
    TASK_WORK = 100000

# A column is dependent if the others leave less than this share of its square unexplained.
cdef double DEPENDENT = 1e-11

cdef struct Job:
    Py_ssize_t size, n_fixed, n_columns, n_tasks
    const double** rows
    const double* diagonal
    const double* pull
    double* moved
    double* root  # Upper triangular, with root root' the inverse of the support's Hessian.
    double* precision  # Of each member, given the others.
    double* ratio
    double* price
    double* scratch
    double* entry
    double* change
    double* partner


cdef class Moves:
    """The change in the minimum from the `entry` of each of `columns`, from its best `swap`, that
    swap's `partner` among the members, and the change from each member's `exit`.

    Moves that are not possible cost infinity.
    """


cdef cnp.ndarray hessian_rows(Design design, cnp.ndarray weights, left, right):
    """Return the weighted products of the `left` columns with the `right` ones, or with all."""
    cdef Gram request = Gram(
        selection_of(design, left), selection_of(design, right), False,
        doubles(weights, design.n_rows), 1, Grid(NULL, 0, 1), False,
    )
    result = np.empty((request.left.count, request.right.count))
    request.out = Grid(doubles(result, result.size), request.right.count, 1)
    with nogil:
        gram(design, &request)
    return result


cdef Cholesky factor_support(list rows, cnp.ndarray members, cnp.ndarray ridge):
    cdef Py_ssize_t i, j, size = len(rows), n_columns = len(ridge)
    cdef const Py_ssize_t* ids = indices(members, size)
    cdef const double* penalties = doubles(ridge, n_columns)
    cdef const double* row
    cdef Cholesky factor = Cholesky(1)
    factor.reserve(size)
    for i in range(size):
        if not 0 <= ids[i] < n_columns:
            raise IndexError(f"there is no column {ids[i]}")
        row = doubles(rows[i], n_columns)
        for j in range(i + 1):
            factor.values[i * factor.step + j] = row[ids[j]]
        factor.values[i * factor.step + i] += penalties[ids[i]]
    factor.extend(size, 0.01 * DEPENDENT, True)
    return factor


cdef double solve_support(
    list rows, cnp.ndarray members, cnp.ndarray ridge, cnp.ndarray pull, cnp.ndarray coef
) except? -1:
    """Write the minimiser of b' H b / 2 - pull' b on the support, and return the fall in value."""
    cdef Py_ssize_t i, size = len(rows)
    cdef Cholesky factor = factor_support(rows, members, ridge)
    cdef const Py_ssize_t* ids = indices(members, size)
    cdef const double* pulls = doubles(pull, len(ridge))
    cdef double* b = doubles(coef, size)
    cdef double fall = 0
    for i in range(size):
        b[i] = pulls[ids[i]]
    factor.solve(b)
    for i in range(size):
        fall += 0.5 * b[i] * pulls[ids[i]]
    return fall


cdef void explore_tile(Job* job, Py_ssize_t start, Py_ssize_t count, double* work) noexcept nogil:
    cdef Py_ssize_t i, j, size = job.size
    cdef double* pulls = work
    cdef double* whitened = work + TILE
    cdef double* regressed = whitened + size * TILE
    cdef const double** tiles = <const double**>(regressed + size * TILE)
    cdef vec diagonal, floor, rest, pull, share, room, freed, change, best, partner
    cdef bits better
    memset(work, 0, (2 * size + 1) * TILE * sizeof(double))
    memcpy(pulls, job.pull + start, count * sizeof(double))
    for i in range(size):
        tiles[i] = job.rows[i] + start
    add_combinations(Panel(tiles, size), count, Grid(job.moved, 0, 1), 1, pulls, TILE)
    add_combinations(Panel(tiles, size), count, Grid(job.root, 1, size), size, whitened, TILE)
    for i in range(size):
        tiles[i] = whitened + i * TILE
    add_combinations(Panel(tiles, size), count, Grid(job.root, size, 1), size, regressed, TILE)
    for j from 0 <= j < count by LANES:
        rest = diagonal = load_some(job.diagonal + start + j, count - j)
        floor = choose(less(splat(0), diagonal), DEPENDENT * diagonal, splat(INFINITY))
        for i in range(size):
            rest = rest - load(whitened + i * TILE + j) * load(whitened + i * TILE + j)
        pull, best, partner = load(pulls + j), splat(INFINITY), splat(0)
        for i in range(job.n_fixed, size):
            share = load(regressed + i * TILE + j)
            room, freed = rest + share * share * job.precision[i], pull + share * job.ratio[i]
            change = job.price[i] - 0.5 * freed * freed / room
            better = less(floor, room) & less(change, best)
            best, partner = choose(better, change, best), choose(better, splat(i), partner)
        change = choose(less(floor, rest), -0.5 * pull * pull / rest, splat(INFINITY))
        store_some(job.entry + start + j, change, count - j)
        store_some(job.change + start + j, best, count - j)
        store_some(job.partner + start + j, partner, count - j)


cdef int explore_part(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t tile, n_tiles = (job.n_columns + TILE - 1) // TILE
    for tile in range(index * n_tiles // job.n_tasks, (index + 1) * n_tiles // job.n_tasks):
        explore_tile(
            job, tile * TILE, min(<Py_ssize_t>TILE, job.n_columns - tile * TILE),
            job.scratch + slot * (2 * job.size + 2) * (TILE + 1),
        )
    return 0


cdef Moves explore(
    list rows, cnp.ndarray members, cnp.ndarray ridge, cnp.ndarray diagonal, cnp.ndarray pull,
    cnp.ndarray coef, bint pull_at_zero, Py_ssize_t n_fixed, double discount, int n_threads,
):
    """Price every move from a support. The caller names the result's `columns`.

    `coef` is the support's minimiser, and `pull` the negative gradient there or at zero. In a swap
    the exit is charged at `discount` times its cost. A column whose `diagonal` is 0 cannot enter.
    """
    cdef Py_ssize_t i, size = len(rows), n_columns = len(ridge)
    cdef Cholesky factor = factor_support(rows, members, ridge)
    cdef Job job
    cdef double tasks = <double>n_columns * size * (size + 16) / TASK_WORK
    job.size, job.n_fixed, job.n_columns = size, n_fixed, n_columns
    job.n_tasks = <Py_ssize_t>max(min(tasks, 64), 1)
    n_threads = min(n_threads, job.n_tasks)
    cdef Moves moves = Moves.__new__(Moves)
    moves.entry, moves.swap = np.empty(n_columns), np.empty(n_columns)
    moves.partner, moves.exit = np.empty(n_columns), np.empty(size)
    work = np.empty(n_columns + size * (size + 5) + n_threads * (2 * size + 2) * (TILE + 1))
    cdef double* outside = doubles(work, len(work))
    cdef const double* squares = doubles(diagonal, n_columns)
    cdef const double* penalties = doubles(ridge, n_columns)
    cdef const Py_ssize_t* ids = indices(members, size)
    for i in range(n_columns):
        outside[i] = squares[i] + penalties[i] if squares[i] > 0 else 0
    for i in range(size):
        outside[ids[i]] = 0
    job.diagonal, job.pull = outside, doubles(pull, n_columns)
    job.entry, job.change = doubles(moves.entry, n_columns), doubles(moves.swap, n_columns)
    job.partner, job.moved = doubles(moves.partner, n_columns), outside + n_columns
    job.precision, job.ratio = job.moved + size, job.moved + 2 * size
    job.price = job.moved + 3 * size
    job.rows, job.root = <const double**>(job.moved + 4 * size), job.moved + 5 * size
    job.scratch = job.root + size * size
    cdef const double* b = doubles(coef, size)
    cdef double* costs = doubles(moves.exit, size)
    for i in range(size):
        job.rows[i] = doubles(rows[i], n_columns)
    with nogil:
        factor.inverse_root(job.root)
        for i in range(size):
            job.precision[i] = 1 / dot(job.root + i * size, job.root + i * size, size)
            job.moved[i], job.ratio[i] = -b[i] * pull_at_zero, b[i] * job.precision[i]
            costs[i] = 0.5 * b[i] * job.ratio[i] if i >= n_fixed else INFINITY
            job.price[i] = discount * costs[i]
        pool.run(explore_part, &job, job.n_tasks, n_threads)
    return moves
