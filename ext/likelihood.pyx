"""A loss as a function of a design's coefficients: its value, gradient and Hessian.

Coordinate k * n_columns + j is the coefficient of column j in output k.
"""

import numpy as np

cimport numpy as cnp
from libc.stdlib cimport free
from libc.string cimport memcmp, memset

from oddsmith._kernels.arrays cimport aligned, doubles, resized
from oddsmith._kernels.compressed_gram cimport CACHED_WIDTH
from oddsmith._kernels.design cimport Plan, selection_of
from oddsmith._kernels.gram cimport Gram, gram
from oddsmith._kernels.loss cimport is_constant
from oddsmith._kernels.products cimport Grid, mirror, sum_of, weighted_square
from oddsmith._kernels.simd cimport (
    LANES,
    as_bits,
    as_vec,
    larger,
    largest,
    load_some,
    magnitude,
    splat,
    store,
    store_some,
    vec,
)
from oddsmith._kernels.passes cimport Summary, Sweep, new_sweep, sweep
from oddsmith._kernels.storage cimport MAX_TILE

cnp.import_array()


cdef inline vec rough_inverse(vec x) noexcept nogil:
    """1 / x, or up to an eighth more: negate the exponent. A division takes twice the time."""
    return as_vec(2 * as_bits(splat(1)) - as_bits(x))


cdef inline vec take_predictors(
    double* eta, const double* fresh, double* changes, Py_ssize_t remaining
) noexcept nogil:
    """Return how far they moved, discounted in the tails."""
    cdef vec old = load_some(eta, remaining), new = load_some(fresh, remaining)
    store_some(eta, new, remaining)
    store(changes, new - old)
    return magnitude(new - old) * rough_inverse(1.0 + 0.25 * magnitude(old))


cdef void apply_loss(
    void* context, Py_ssize_t start, Py_ssize_t stop, Summary* summary
) noexcept nogil:
    cdef double* eta = (<Likelihood>context).eta
    cdef Derivatives rows = (<Likelihood>context).rows
    cdef Py_ssize_t k, i, half, at, n_rows = (<Likelihood>context).loss.n_rows
    cdef Py_ssize_t count = stop - start, whole = count - count % (2 * LANES)
    cdef double* old
    cdef double* new
    cdef vec room[MAX_TILE >> 1]  # As vectors, for their alignment.
    cdef double* changes = <double*>room
    cdef vec[2] moves = [splat(0), splat(0)]
    cdef vec moved
    for k in range((<Likelihood>context).loss.n_outputs):
        old, new = eta + k * n_rows + start, rows.slope + k * n_rows + start
        for i from 0 <= i < whole by 2 * LANES:
            for half in range(2):
                at = i + half * LANES
                moved = take_predictors(old + at, new + at, changes + at, LANES)
                moves[half] = larger(moves[half], moved)
        for at from whole <= at < count by LANES:
            moved = take_predictors(old + at, new + at, changes + at, count - at)
            moves[0] = larger(moves[0], moved)
    summary.move = max(summary.move, largest(larger(moves[0], moves[1])))
    summary.value += (<Likelihood>context).loss.evaluate(
        start, stop, eta, rows, (<Likelihood>context).expected
    )
    for k in range((<Likelihood>context).loss.n_outputs):
        summary.curvature += sum_of(rows.curvature + k * n_rows + start, count)
    if not rows.share:
        summary.bend += weighted_square(changes, rows.curvature + start, count)


cdef cnp.ndarray aligned_zeros(int n_dimensions, cnp.npy_intp* shape):
    """NumPy aligns to 16 bytes, at which half of all vector loads may cross a cache line."""
    cdef cnp.npy_intp count = cnp.PyArray_MultiplyList(shape, n_dimensions) + 8
    cdef cnp.ndarray memory = cnp.PyArray_ZEROS(1, &count, cnp.NPY_FLOAT64, 0)
    cdef cnp.ndarray result = cnp.PyArray_SimpleNewFromData(
        n_dimensions, shape, cnp.NPY_FLOAT64, aligned(cnp.PyArray_DATA(memory))
    )
    cnp.set_array_base(result, memory)
    return result


cdef class Likelihood:
    """Holds each row's linear predictors and derivatives from the last evaluation.

    `move` is the largest change that it made to a linear predictor, discounted in the tails.
    `curvature` is the rows' total, and `bend` the second derivative along that change, or 0 if
    it is not known.
    """

    def __init__(self, Design design not None, Loss loss not None):
        if design.n_rows != loss.n_rows:
            raise ValueError("the design and the loss differ in their number of rows")
        cdef Py_ssize_t size = loss.n_rows * loss.n_outputs
        cdef cnp.npy_intp[3] shape = [3 + loss.coupled, loss.n_outputs, loss.n_rows]
        self.design, self.loss, self.every, self.exact_hessian = design, loss, 1, True
        self.arrays = aligned_zeros(3, shape)
        self.eta = doubles(self.arrays, shape[0] * size)
        # It is read before it is written, which would cost a fresh page a second fault.
        memset(self.eta, 0, size * sizeof(double))
        self.rows = Derivatives(self.eta + size, self.eta + 2 * size, NULL)
        if loss.coupled:
            self.rows.share = self.eta + 3 * size

    cdef int evaluate(
        self, Selection columns, const double* coef, double* gradient
    ) except -1 nogil:
        """Evaluate on each `self.every`-th band of rows; `gradient` may be NULL."""
        cdef Sweep request = new_sweep(columns, self.loss.n_outputs, self.rows.slope)
        request.every, request.coef, request.products = self.every, coef, gradient
        request.visit, request.context = apply_loss, <void*>self
        sweep(self.design, &request)
        self.value, self.move = request.summary.value, request.summary.move
        self.curvature, self.bend = request.summary.curvature, request.summary.bend
        return 0

    cdef int hessian(
        self, Derivatives rows, const Py_ssize_t* coordinates, Py_ssize_t first, Py_ssize_t count,
        double* out, Py_ssize_t step, bint rough=False,
    ) except -1 nogil:
        """Write rows `first` to `count` of the Hessian's lower triangle, `step` apart.

        A NULL curvature stands for ones.
        """
        cdef Gram request
        cdef Py_ssize_t i, j
        cdef double common = 1
        if first == count:
            return 0
        if self.loss.n_outputs > 1:
            return coupled_hessian(self, rows, coordinates, first, count, out, step, rough)
        request = Gram(
            Selection(coordinates + first, count - first), Selection(coordinates, count), True,
            rows.curvature, self.every, Grid(out + first * step, step, 1), rough,
        )
        if self.loss.quadratic and not self.loss.weights and rows.curvature == self.rows.curvature:
            request.weights = NULL
        elif rows.curvature and is_constant(rows.curvature, self.loss.n_rows):
            request.weights, common = NULL, rows.curvature[0]  # As at the null model.
        gram(self.design, &request)
        for i in range(first, count if common != 1 else first):
            for j in range(i + 1):
                out[i * step + j] *= common
        return 0

    cdef double passes_per_hessian(self, Selection columns, Py_ssize_t size) except -1 nogil:
        """Estimate the cost of forming and factoring a Hessian, in evaluations."""
        cdef Plan plan
        self.design.plan(columns, 1, &plan)
        free(plan.columns)
        cdef double n_rows = max(plan.n_rows, 1), dense = plan.n_dense
        cdef double n_outputs = self.loss.n_outputs, sparse = plan.entries / n_rows - dense
        # In cycles per row.
        cdef double one_pass = 0.7 * dense + n_outputs * (0.2 * dense + 4 * sparse + 14)
        cdef double per_entry = 5 if plan.compressed.starts and plan.count <= CACHED_WIDTH else 30
        cdef double one_gram = dense * (dense / 13 + 1) + sparse * (per_entry + sparse + 2 * dense)
        cdef double factoring = <double>size * size * size / 30 / n_rows
        return (one_gram * n_outputs * (n_outputs + 1) / 2 + factoring) / one_pass

    @property
    def slopes(self):
        """Each row's weighted slope at the last evaluation, a row for each output. A view."""
        return self.arrays[1]

    def value_at(self, cnp.ndarray coef not None, columns=None):
        """Return the value when only `columns` have coefficients."""
        cdef Selection selection = selection_of(self.design, columns)
        cdef double* point = doubles(coef, selection.count * self.loss.n_outputs)
        with nogil:
            Likelihood.evaluate(self, selection, point, NULL)
        return self.value

    def derivatives(self, cnp.ndarray coef not None):
        """Return the value, gradient and Hessian at `coef`."""
        cdef Py_ssize_t size = self.design.n_columns * self.loss.n_outputs
        gradient, hessian, everything = np.empty(size), np.zeros((size, size)), np.arange(size)
        cdef double* point = doubles(coef, size)
        cdef double* slopes = doubles(gradient, size)
        cdef double* curvatures = doubles(hessian, size * size)
        cdef Py_ssize_t* coordinates = <Py_ssize_t*>cnp.PyArray_DATA(everything)
        with nogil:
            self.evaluate(self.design.everything, point, slopes)
            self.hessian(self.rows, coordinates, 0, size, curvatures, size)
            mirror(curvatures, size)
        return self.value, gradient, hessian


cdef int coupled_hessian(
    Likelihood likelihood, Derivatives rows, const Py_ssize_t* coordinates, Py_ssize_t first,
    Py_ssize_t count, double* out, Py_ssize_t step, bint rough,
) except -1 nogil:
    """One weighted Gram matrix for each pair of outputs."""
    cdef Py_ssize_t n_rows = likelihood.loss.n_rows, n_outputs = likelihood.loss.n_outputs
    cdef Py_ssize_t n_columns = likelihood.design.n_columns
    cdef Py_ssize_t k, m, i, j, a, b, at = 0, widest = 0
    cdef Py_ssize_t* ids = <Py_ssize_t*>resized(NULL, (2 * count + 2 * n_outputs + 1) * 8)
    cdef Py_ssize_t* position = ids + count
    cdef Py_ssize_t* starts = position + count
    cdef Py_ssize_t* first_new = starts + n_outputs + 1
    cdef const double* prior = likelihood.loss.weights
    cdef double* weights = NULL
    cdef double* block
    cdef Gram request
    cdef bint mirrored
    for k in range(n_outputs):
        starts[k] = first_new[k] = at
        for i in range(count):
            if coordinates[i] // n_columns == k:
                ids[at], position[at] = coordinates[i] % n_columns, i
                at += 1
                first_new[k] += i < first
        widest = max(widest, at - starts[k])
    starts[n_outputs] = at
    try:
        weights = <double*>resized(NULL, (n_rows + widest * widest) * sizeof(double))
        block = weights + n_rows
        for k in range(n_outputs):
            for m in range(n_outputs):
                # New rows of output k meet all of the outputs up to k, and the old of the rest.
                request.left = Selection(ids + first_new[k], starts[k + 1] - first_new[k])
                request.right = Selection(
                    ids + starts[m], (starts[m + 1] if m <= k else first_new[m]) - starts[m]
                )
                if not (request.left.count and request.right.count):
                    continue
                mirrored = k != m and request.left.count == request.right.count and not memcmp(
                    request.left.ids, request.right.ids, request.left.count * sizeof(Py_ssize_t)
                )
                request.lower, request.every = k == m or mirrored, likelihood.every
                request.weights = rows.curvature + k * n_rows if k == m else weights
                request.out, request.rough = Grid(block, widest, 1), rough
                for i in range(n_rows if k != m else 0):
                    weights[i] = rows.share[k * n_rows + i] * rows.share[m * n_rows + i] * (
                        prior[i] if prior else 1
                    )
                gram(likelihood.design, &request)
                for i in range(request.left.count):
                    for j in range(request.right.count):
                        a, b = position[first_new[k] + i], position[starts[m] + j]
                        if k != m or b <= a:
                            out[max(a, b) * step + min(a, b)] = (1 if k == m else -1) * block[
                                j * widest + i if mirrored and j > i else i * widest + j
                            ]
    finally:
        free(ids)
        free(weights)
    return 0
