"""A quadratic model that reads a column for each step: for working sets too large to store.

It tracks how far the linear predictors have moved. Anderson's extrapolation of the last few sweeps
follows each one, and is kept only if it lowers the objective.
"""

from libc.math cimport sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from oddsmith._kernels.arrays cimport resized
from oddsmith._kernels.design cimport Selection
from oddsmith._kernels.passes cimport Sweep, new_sweep, sweep
from oddsmith._kernels.penalty cimport (
    Penalty,
    is_smooth_at,
    penalty_change,
    proximal_step,
    stop_at_kink,
)
from oddsmith._kernels.products cimport (
    Grid,
    Panel,
    add_combinations,
    add_multiple,
    dot,
    sum_of,
    weighted_square,
)
from oddsmith._kernels.quadratic cimport FINISHED, SWEEP_ALL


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
        self.memory = <double*>resized(self.memory, sizeof(double) * (
            (2 * WINDOW + 4) * size + (WINDOW + 1 + coupled) * self.length
        ))
        self.columns, self.means = <Py_ssize_t*>self.memory, self.memory + size
        self.start, self.before = self.memory + 2 * size, self.memory + 3 * size
        self.steps = self.memory + 4 * size
        self.points = self.steps + WINDOW * size
        self.state = self.points + WINDOW * (size + self.length)
        self.weights = self.likelihood.rows.curvature
        memcpy(self.start, self.coef, size * sizeof(double))
        memset(self.state, 0, self.length * sizeof(double))
        self.profiled = size > 0 and self.likelihood.design.intercept and not coupled
        measure_columns(self)
        if coupled:
            weigh_shares(self)
        self.n_stored, self.value = 0, 0
        return 0

    cdef double leftover_share(self) noexcept nogil:
        """Bound what the loss's departure from the model leaves to gain, as a share of the gain.

        A row that moves by z changes its slope by at most curvature * z^2 / 2 more than modelled.
        """
        cdef Py_ssize_t i
        cdef double result = 0
        for i in range(self.n_outputs * self.n_rows):
            result += self.weights[i] * self.state[i] ** 4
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

    cdef int accelerate(self, double gain, Py_ssize_t flips) except -1 nogil:
        cdef double rate
        if self.rounds == 0:
            self.gains[0] = self.gains[1] = self.gains[2] = 0
            self.value = objective(self)
            self.gain = -self.value
        else:
            self.value -= gain
            gain += extrapolate(self)
            self.gain = -self.value
            self.gains[2], self.gains[1], self.gains[0] = self.gains[1], self.gains[0], gain
            # What is left is the sum of a geometric series, at the slower of two recent rates.
            rate = 0.99
            if self.rounds > 2:
                rate = min(max(gain / self.gains[1], sqrt(gain / self.gains[2]), 0.5), 0.9999)
            self.remaining = 2 * max(gain, 0.5 * self.gains[1]) * rate / (1 - rate)
            if 0 < self.remaining <= self.tolerance:
                self.remaining = max(self.remaining, ridge_gap(self))
            if gain <= 0 or self.remaining <= self.tolerance:
                self.remaining = 0 if gain <= 0 else self.remaining
                if self.profiled:
                    self.coef[0] -= self.state[self.length - 1] / self.total_curvature
                return FINISHED
        memcpy(self.before, self.coef, self.size * sizeof(double))
        return SWEEP_ALL


cdef int measure_columns(ResidualModel self) except -1 nogil:
    """Set each coordinate's curvature and, if the intercept is profiled, its column's mean."""
    cdef Py_ssize_t n_columns = self.likelihood.design.n_columns
    cdef Py_ssize_t i, k, count
    cdef Py_ssize_t* ids = <Py_ssize_t*>self.steps
    cdef double* sums = self.steps + self.size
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


cdef double ridge_gap(ResidualModel self) noexcept nogil:
    """The duality gap of the coordinates that have a ridge term.

    An elastic net spreads over correlated columns, along directions that only the ridge term
    curves. Progress there is too slow to show in the rate.
    """
    cdef Py_ssize_t i
    cdef double slope, best, result = 0
    cdef const Penalty* penalty
    for i in range(self.size):
        penalty = &self.penalties[i]
        if penalty.l2 > 0 and self.diagonal[i] > 0:
            slope = self.slope(i)
            best = proximal_step(penalty, self.coef[i], slope, 1e-6 * self.diagonal[i])
            result -= slope * (best - self.coef[i]) + penalty_change(penalty, self.coef[i], best)
    return result


cdef double objective(ResidualModel self) noexcept nogil:
    """The model's value, less its value at the anchor."""
    cdef Py_ssize_t i, count = self.n_outputs * self.n_rows
    cdef double result = 0.5 * weighted_square(self.state, self.weights, count)
    if self.n_outputs > 1:
        result -= 0.5 * weighted_square(
            self.state + count, self.likelihood.loss.weights, self.n_rows
        )
    if self.profiled:
        result -= 0.5 * self.state[self.length - 1] ** 2 / self.total_curvature
    for i in range(self.size):
        result += self.slopes[i] * (self.coef[i] - self.start[i])
        result += penalty_change(&self.penalties[i], self.start[i], self.coef[i])
    return result


cdef bint mix_weights(ResidualModel self, int count, double* mix) noexcept nogil:
    """Find the weights, summing to 1, that make the combined step shortest."""
    cdef double system[WINDOW][WINDOW]
    cdef int i, j, k
    for i in range(count):
        for j in range(count):
            system[i][j] = self.overlaps[i][j] * (1 + 1e-10 * (i == j))
        mix[i] = 1
    for k in range(count):
        if not system[k][k] > 0:
            return False
        for i in range(count):
            if i != k:
                mix[i] -= system[i][k] / system[k][k] * mix[k]
                add_multiple(system[i], -system[i][k] / system[k][k], system[k], count)
    for i in range(count):
        mix[i] /= system[i][i]
    cdef double total = sum_of(mix, count)
    for i in range(count):
        mix[i] /= total
    return True


cdef double extrapolate(ResidualModel self) noexcept nogil:
    """Record the sweep that has just ended, try Anderson's step, and return its gain."""
    cdef Py_ssize_t i, size = self.size, stride = self.size + self.length
    cdef int k, newest = self.n_stored % WINDOW, count = min(self.n_stored + 1, <int>WINDOW)
    cdef double* step = self.steps + newest * size
    cdef double* point = self.points + newest * stride
    cdef const double* sources[WINDOW]
    cdef double mix[WINDOW]
    cdef double gain, target
    for i in range(size):
        step[i] = (self.coef[i] - self.before[i]) * sqrt(max(self.diagonal[i], 0.0))
    memcpy(point, self.coef, size * sizeof(double))
    memcpy(point + size, self.state, self.length * sizeof(double))
    for k in range(count):
        self.overlaps[k][newest] = self.overlaps[newest][k] = dot(step, self.steps + k * size, size)
    self.n_stored += 1
    if count < 2 or not mix_weights(self, count, mix):
        return 0
    memset(self.coef, 0, size * sizeof(double))
    memset(self.state, 0, self.length * sizeof(double))
    for k in range(count):
        sources[k] = self.points + k * stride
    add_combinations(Panel(&sources[0], count), size, Grid(&mix[0], 0, 1), 1, self.coef, 0)
    for k in range(count):
        sources[k] += size
    add_combinations(Panel(&sources[0], count), self.length, Grid(&mix[0], 0, 1), 1, self.state, 0)
    for i in range(size):
        target = point[i]
        if is_smooth_at(&self.penalties[i], target):
            target = stop_at_kink(&self.penalties[i], target, self.coef[i])
        if target != self.coef[i]:
            self.move(i, target)
    gain = self.value - objective(self)
    if gain > 0:
        self.value -= gain
        return gain
    memcpy(self.coef, point, size * sizeof(double))
    memcpy(self.state, point + size, self.length * sizeof(double))
    return 0
