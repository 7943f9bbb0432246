"""A quadratic model that reads a column for each step: for working sets too large to store.

It tracks how far the linear predictors have moved.
"""

from libc.stdlib cimport free
from libc.string cimport memset

from oddsmith._kernels.arrays cimport resized
from oddsmith._kernels.design cimport Selection
from oddsmith._kernels.passes cimport Sweep, new_sweep, sweep
from oddsmith._kernels.products cimport dot, sum_of, weighted_square


cdef class ResidualModel(Quadratic):
    """`state` is each output's change, their mean by share if coupled, and the intercept's slope.

    With one output the intercept is profiled out, which centres the columns without touching them.
    """

    def __dealloc__(self):
        free(self.memory)

    cdef int anchor(self, const double* coef, const double* gradient) except -1 nogil:
        """The likelihood must have been evaluated at `coef` last."""
        cdef Py_ssize_t size = self.size
        cdef bint coupled = self.likelihood.loss.coupled
        Quadratic.anchor(self, coef, gradient)
        self.n_rows, self.n_outputs = self.likelihood.loss.n_rows, self.likelihood.loss.n_outputs
        self.length = (self.n_outputs + coupled) * self.n_rows + 1
        self.memory = <double*>resized(
            self.memory, sizeof(double) * (5 * size + (1 + coupled) * self.length)
        )
        self.columns, self.means = <Py_ssize_t*>self.memory, self.memory + size
        self.state = self.memory + 5 * size
        self.weights = self.likelihood.rows.curvature
        memset(self.state, 0, self.length * sizeof(double))
        self.profiled = size > 0 and self.likelihood.design.intercept and not coupled
        measure_columns(self)
        if coupled:
            weigh_shares(self)
        return 0

    cdef double leftover_share(self) noexcept nogil:
        """Bound what the loss's departure from the model leaves to gain, as a share of the gain.

        A row that moves by z changes its slope by at most curvature * z^2 / 2 more than modelled.
        """
        cdef Py_ssize_t i
        cdef double square, result = 0
        for i in range(self.n_outputs * self.n_rows):
            square = self.state[i] * self.state[i]
            result += self.weights[i] * square * square
        return result / 8 / self.gain if result else 0

    cdef double slope(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t j = self.columns[i], at = 0
        cdef double result = self.slopes[i] - self.means[i] * self.state[self.length - 1]
        if self.n_outputs > 1:
            at = self.coordinates[i] // self.likelihood.design.n_columns * self.n_rows
            result -= self.likelihood.design.dot(
                j, self.state + self.n_outputs * self.n_rows, self.weights + at
            )
        return result + self.likelihood.design.dot(j, self.state + at, self.weights + at)

    cdef void move(self, Py_ssize_t i, double value) noexcept nogil:
        cdef Py_ssize_t j = self.columns[i], at = 0
        cdef double change = value - self.coef[i]
        if self.n_outputs > 1:
            at = self.coordinates[i] // self.likelihood.design.n_columns * self.n_rows
            self.likelihood.design.add(
                j, change, self.likelihood.rows.share + at,
                self.state + self.n_outputs * self.n_rows,
            )
        self.likelihood.design.add(j, change, NULL, self.state + at)
        self.state[self.length - 1] += change * self.means[i] * self.total_curvature
        self.coef[i] = value

    cdef double complete(self, double* change) noexcept nogil:
        """Extend each output's change to the form of `state`, and return the curvature along it."""
        cdef Py_ssize_t i, k, count = self.n_outputs * self.n_rows
        cdef const double* share = self.likelihood.rows.share
        cdef double result = weighted_square(change, self.weights, count)
        change[self.length - 1] = dot(change, self.weights, count) if self.profiled else 0
        if self.profiled:
            result -= change[self.length - 1] ** 2 / self.total_curvature
        if self.n_outputs > 1:
            memset(change + count, 0, self.n_rows * sizeof(double))
            for k from 0 <= k < count by self.n_rows:
                for i in range(self.n_rows):
                    change[count + i] += share[k + i] * change[k + i]
            result -= weighted_square(change + count, self.likelihood.loss.weights, self.n_rows)
        return result

    cdef void row_slopes(self, double* out) noexcept nogil:
        """Write the vectors whose product with a column is what `slope` adds to the anchor's."""
        cdef Py_ssize_t i, k, count = self.n_outputs * self.n_rows
        cdef const double* state = self.state
        cdef const double* weights = self.weights
        cdef double level = state[self.length - 1] / self.total_curvature if self.profiled else 0
        if self.n_outputs == 1:
            for i in range(count):
                out[i] = weights[i] * (state[i] - level)
            return
        for k from 0 <= k < count by self.n_rows:
            for i in range(self.n_rows):
                out[k + i] = weights[k + i] * (state[k + i] - state[count + i])


cdef int measure_columns(ResidualModel self) except -1 nogil:
    """Set each coordinate's curvature and, if the intercept is profiled, its column's mean."""
    cdef Py_ssize_t n_columns = self.likelihood.design.n_columns
    cdef Py_ssize_t i, k, count
    cdef Py_ssize_t* ids = <Py_ssize_t*>(self.means + self.size)
    cdef double* sums = self.means + 2 * self.size
    cdef double* squares = sums + self.size
    cdef Sweep request
    self.total_curvature = sum_of(self.weights, self.n_rows)
    for k in range(self.n_outputs):
        count = 0
        for i in range(self.size):
            if 0 <= self.coordinates[i] - k * n_columns < n_columns:
                ids[count] = self.columns[i] = self.coordinates[i] - k * n_columns
                count += 1
        request = new_sweep(Selection(ids, count), 1, self.weights + k * self.n_rows)
        request.products, request.squares = sums, squares
        sweep(self.likelihood.design, &request)
        count = 0
        for i in range(self.size):
            if 0 <= self.coordinates[i] - k * n_columns < n_columns:
                self.means[i] = sums[count] / self.total_curvature if self.profiled else 0
                self.diagonal[i] = squares[count] - self.means[i] * sums[count]
                count += 1
    if self.profiled:
        self.diagonal[0], self.state[self.length - 1] = 0, self.slopes[0]
    return 0


cdef void weigh_shares(ResidualModel self) noexcept nogil:
    cdef const double* prior = self.likelihood.loss.weights
    cdef const double* share = self.likelihood.rows.share
    cdef Py_ssize_t i, k
    self.weights = self.state + self.length
    for k from 0 <= k < self.n_outputs * self.n_rows by self.n_rows:
        for i in range(self.n_rows):
            self.weights[k + i] = share[k + i] * (prior[i] if prior else 1)
