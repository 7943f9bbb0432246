"""A quadratic model that stores its Hessian, so that a coordinate step never reads the data.

Plain descent crawls on correlated columns. So once few coordinates are entering or leaving, a
Cholesky factor, updated from one solve to the next, steps straight to the optimum of the rest.
"""

from libc.math cimport INFINITY, fabs
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove

from oddsmith._kernels.arrays cimport resized
from oddsmith._kernels.gram cimport ROUGH_PIVOT
from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.penalty cimport (
    is_smooth_at,
    penalty_change,
    penalty_slope,
    stop_at_kink,
)
from oddsmith._kernels.products cimport Grid, Panel, add_combinations, add_multiple, sum_of
from oddsmith._kernels.quadratic cimport FINISHED, SWEEP_ALL, SWEEP_KINKS, SWEEP_NONE, TIE
from oddsmith._kernels.simd cimport LANES, larger, largest, load_some, splat, vec

# Dependent columns get this pivot share. The long step that results ends when one of them is 0.
cdef double LEAST_PIVOT = 1e-10
cdef double RELIABLE_PIVOT = 1e-7, NEAR_TIE = 1e-4


cdef class GramModel(Quadratic):
    """The Hessian is `scale` times the one at the last `freeze`, to which new rows belong too."""

    def __init__(self, Likelihood likelihood not None):
        super().__init__(likelihood)
        self.factor = Cholesky(likelihood.design.n_threads)
        self.scale, self.may_be_rough = 1, True

    def __dealloc__(self):
        free(self.matrix)
        free(self.frozen.curvature)
        free(self.members)
        free(self.factored_ridge)
        free(self.work)

    cdef void clear(self) noexcept nogil:
        self.size = self.n_known = self.factor.size = 0

    cdef int freeze(self) except -1 nogil:
        """Start afresh from the curvature at the likelihood's last evaluation."""
        cdef Py_ssize_t count = self.likelihood.loss.n_rows * self.likelihood.loss.n_outputs
        cdef bint coupled = self.likelihood.loss.coupled
        self.n_known = self.factor.size = 0
        self.factor.smallest_pivot = 1
        if self.likelihood.loss.quadratic:  # Its curvature is the weights, which never change.
            return 0
        if not self.frozen.curvature:
            self.frozen.curvature = <double*>resized(NULL, (1 + coupled) * count * sizeof(double))
            self.frozen.share = self.frozen.curvature + count
        memcpy(self.frozen.curvature, self.likelihood.rows.curvature, count * sizeof(double))
        if coupled:
            memcpy(self.frozen.share, self.likelihood.rows.share, count * sizeof(double))
        self.frozen_total, self.scale = sum_of(self.frozen.curvature, count), 1
        return 0

    cdef double rescale(self) noexcept nogil:
        """Match the last evaluation's total curvature. Returns a bound on what a step then
        leaves to gain, as a multiple of what it gains, from the row that matches worst."""
        cdef Py_ssize_t i, count = self.likelihood.loss.n_rows * self.likelihood.loss.n_outputs
        cdef const double* current = self.likelihood.rows.curvature
        cdef double total = sum_of(current, count), floor = 1e-4 * total / count
        cdef vec now, then, over = splat(1), under = splat(1)
        self.scale = total / self.frozen_total
        for i from 0 <= i < count by LANES:
            now = load_some(current + i, count - i) + floor
            then = load_some(self.frozen.curvature + i, count - i) * self.scale + floor
            over, under = larger(over, then / now), larger(under, now / then)
        return max((largest(over) - 1) ** 2 / largest(over), (largest(under) - 1) ** 2)

    cdef bint is_precise_enough(self) noexcept nogil:
        return not self.is_rough or self.factor.smallest_pivot > ROUGH_PIVOT

    cdef int anchor(self, const double* coef, const double* gradient) except -1 nogil:
        cdef Py_ssize_t i
        Quadratic.anchor(self, coef, gradient)
        if self.n_known < self.size:
            add_rows(self)
        for i in range(self.size):
            self.diagonal[i] = self.scale * self.matrix[i * self.step + i]
        return 0

    cdef void move(self, Py_ssize_t i, double value) noexcept nogil:
        add_multiple(
            self.slopes, self.scale * (value - self.coef[i]), self.matrix + i * self.step, self.size
        )
        self.coef[i] = value

    cdef int accelerate(self, double gain, Py_ssize_t flips) except -1 nogil:
        if self.rounds == 0:
            self.remaining = self.last_gain = INFINITY
            # A tied column, or nearly one, would enter unless the others reach their optimum first.
            if self.has_ties or self.factor.smallest_pivot < NEAR_TIE:
                return SWEEP_NONE
            return SWEEP_KINKS
        # While many coordinates change sides, a sweep is cheaper than updating the factor.
        if flips > 8 + self.factor.size // 8 and self.rounds < 12:
            self.remaining = INFINITY
            return SWEEP_ALL
        if flips == 0 and self.remaining <= self.tolerance:
            return FINISHED
        update_factor(self)
        if not self.is_precise_enough():  # The matrix may not even be convex: leave the rest.
            self.remaining = INFINITY
            return FINISHED
        cdef double earlier = self.last_gain
        self.last_gain = gain + newton_step(self)
        self.gain += self.last_gain - gain
        self.remaining = max(self.last_gain, 0.0) * self.factor_error**2
        # Two rounds without gain: what still flips is rounding.
        return FINISHED if max(earlier, self.last_gain) <= 1e-3 * self.tolerance else SWEEP_KINKS

    cdef bint prune(self) noexcept nogil:
        """At a minimum, drop the dependent columns that it can do without. Says if any went."""
        cdef Py_ssize_t blocker, size = self.factor.size, row = size - 1
        while row >= 0 and self.factor.smallest_pivot < RELIABLE_PIVOT:
            blocker = hand_over(self, row)
            if blocker >= 0:
                drop_member(self, blocker)
                self.has_ties = True
            row -= blocker <= row
        return self.factor.size < size


cdef int add_rows(GramModel self) except -1 nogil:
    cdef Py_ssize_t i, j, first, step = self.step, n_rows = self.likelihood.loss.n_rows
    if self.size > step:
        step = (self.size + (self.size // 2 if self.step else 0) + 7) // 16 * 16 + 8
        self.matrix = <double*>resized(self.matrix, step * step * sizeof(double))
        for i in range(self.n_known - 1, 0, -1):
            memmove(self.matrix + i * step, self.matrix + i * self.step, self.n_known * 8)
        self.members = <Py_ssize_t*>resized(self.members, step * sizeof(Py_ssize_t))
        self.factored_ridge = <double*>resized(self.factored_ridge, step * sizeof(double))
        self.work = <double*>resized(self.work, 5 * step * sizeof(double))
        self.step = step
    if self.n_known == 0:
        # A quadratic loss's Gram gives its solutions outright: keep it exact unless it takes far
        # longer than they do.
        self.is_rough = self.may_be_rough and (
            not self.likelihood.loss.quadratic
            or self.size >= 64 and n_rows >= max(30 * self.size, 1e9 / self.size / self.size)
        )
    cdef Derivatives rows = self.frozen
    if self.likelihood.loss.quadratic:
        rows.curvature = <double*>self.likelihood.loss.weights
    self.likelihood.hessian(
        rows, self.coordinates, self.n_known, self.size, self.matrix, step, self.is_rough
    )
    for first from self.n_known <= first < self.size by 16:
        for j in range(min(first + 16, self.size)):
            for i in range(max(first, j + 1), min(first + 16, self.size)):
                self.matrix[j * step + i] = self.matrix[i * step + j]
    for i in range(self.n_known, self.size):
        self.factored_ridge[i] = -1
    self.n_known = self.size
    return 0


cdef inline bint is_free(GramModel self, Py_ssize_t i) noexcept nogil:
    return self.diagonal[i] > 0 and is_smooth_at(&self.penalties[i], self.coef[i])


cdef void drop_member(GramModel self, Py_ssize_t row) noexcept nogil:
    self.factored_ridge[self.members[row]] = -1
    self.factor.remove(row, self.work + 3 * self.step)
    memmove(self.members + row, self.members + row + 1, (self.factor.size - row) * 8)


cdef Py_ssize_t rows_to_keep(GramModel self) noexcept nogil:
    """How many leading rows of the factor are worth updating rather than computing again."""
    cdef Py_ssize_t row, i, size = self.factor.size, first_gone = size
    cdef double ridge, rotations = 0, error = 0
    for row in range(size - 1, -1, -1):
        i = self.members[row]
        ridge = self.penalties[i].l2 / self.scale
        if not is_free(self, i):
            first_gone = row
            rotations += <double>(size - row) * (size - row / 2)
        elif ridge != self.factored_ridge[i]:
            error = max(error, fabs(ridge / self.factored_ridge[i] - 1))
    # A factor with another lambda's ridge still converges, at the price of more steps.
    self.inexact_steps += error > 0
    if error > 0.6 or error > 0 and self.inexact_steps > size / 20.0:
        self.factor_error = self.inexact_steps = 0
        return 0
    self.factor_error = error
    return first_gone if 20 * rotations > <double>size**3 - <double>first_gone**3 else size


cdef int update_factor(GramModel self) except -1 nogil:
    """Make the factor's rows those of the free coordinates."""
    cdef Py_ssize_t row, i, j, size, kept = rows_to_keep(self)
    cdef double* values
    for row in range(kept, self.factor.size):
        self.factored_ridge[self.members[row]] = -1
    self.factor.size = kept
    for row in range(kept - 1, -1, -1):
        if not is_free(self, self.members[row]):
            drop_member(self, row)
    size = self.factor.size
    for i in range(self.size):
        if self.factored_ridge[i] < 0 and is_free(self, i):
            self.members[size], self.factored_ridge[i] = i, self.penalties[i].l2 / self.scale
            size += 1
    self.factor.reserve(size)
    for row in range(self.factor.size, size):
        i, values = self.members[row], self.factor.values + row * self.factor.step
        for j in range(row + 1):
            values[j] = self.matrix[i * self.step + self.members[j]]
        values[row] += self.factored_ridge[i]
    self.factor.extend(size, LEAST_PIVOT, True)
    if self.factor.smallest_pivot < RELIABLE_PIVOT:
        self.factor_error = 1
    return 0


cdef double newton_step(GramModel self) noexcept nogil:
    """Move the free coordinates to their optimum, dropping each that meets a kink on the way."""
    cdef double* pull = self.work
    cdef double* step = self.work + self.step
    cdef double* start = self.work + 2 * self.step
    cdef Py_ssize_t row, i, blocker
    cdef double fraction, size = 0
    for row in range(self.factor.size):
        i = self.members[row]
        pull[row] = -(self.slopes[i] + penalty_slope(&self.penalties[i], self.coef[i])) / self.scale
        size += pull[row] * pull[row] / self.diagonal[i]
    if size * self.scale**2 <= 1e-4 * self.tolerance * self.factor.smallest_pivot:
        return 0
    memcpy(start, self.coef, self.size * sizeof(double))
    while True:
        memcpy(step, pull, self.factor.size * sizeof(double))
        self.factor.solve(step)
        fraction = advance(self, step, &blocker)
        for row in range(self.factor.size):
            pull[row] *= 1 - fraction
        if blocker < 0:
            return settle(self, start)
        drop_member(self, blocker)
        memmove(pull + blocker, pull + blocker + 1, (self.factor.size - blocker) * sizeof(double))


cdef double advance(GramModel self, const double* step, Py_ssize_t* blocker) noexcept nogil:
    """Take `step` until a row, the `blocker` (or -1), meets a kink. Returns the share taken."""
    cdef Py_ssize_t row, i
    cdef double target, stop, fraction = 1
    blocker[0] = -1
    for row in range(self.factor.size):
        i = self.members[row]
        target = self.coef[i] + step[row]
        stop = stop_at_kink(&self.penalties[i], self.coef[i], target)
        if stop != target and (stop - self.coef[i]) / step[row] <= fraction:
            fraction, blocker[0] = (stop - self.coef[i]) / step[row], row
    for row in range(self.factor.size):
        i = self.members[row]
        self.coef[i] = stop_at_kink(
            &self.penalties[i], self.coef[i],
            self.coef[i] + (1 if row == blocker[0] else fraction) * step[row],
        )
    return fraction


cdef Py_ssize_t hand_over(GramModel self, Py_ssize_t row) noexcept nogil:
    """If it costs nothing, empty a dependent row's coefficient into the rows that it depends on.

    Returns the row that met a kink first, or -1 if nothing moved.
    """
    cdef double* step = self.work + self.step
    cdef double* start = self.work + 2 * self.step
    cdef double* moved = self.work + 3 * self.step
    cdef Py_ssize_t k, j, blocker, giver = -1, i = self.members[row]
    cdef double length, share, most = 1e-8 * self.diagonal[i]
    cdef double inflation = self.factor.inverse[row] ** 2 * self.matrix[i * self.step + i]
    if 10 * LEAST_PIVOT * inflation < 1 or self.penalties[i].l2 > 0:
        return -1
    for k in range(self.factor.size):
        step[k] = k == row
    self.factor.solve(step)
    for k in range(row + 1):  # If the row is not penalised, the one that it needs most gives way.
        j = self.members[k]
        share = self.diagonal[j] * (step[k] / step[row]) ** 2
        if self.penalties[j].l1 > 0 and (share > most or k == row):
            giver, most = k, share
    if giver < 0:
        return -1
    i = self.members[giver]
    cdef double b = fabs(self.coef[i])
    length = -2 * self.coef[i] / step[giver]
    for k in range(self.factor.size):
        step[k] *= length
    memcpy(start, self.coef, self.size * sizeof(double))
    advance(self, step, &blocker)
    if -settle(self, start) <= 1e-13 * self.diagonal[i] * b * b + TIE * self.penalties[i].l1 * b:
        return blocker
    memcpy(moved, self.coef, self.size * sizeof(double))
    memcpy(self.coef, start, self.size * sizeof(double))
    settle(self, moved)
    return -1


cdef double settle(GramModel self, const double* start) noexcept nogil:
    """Bring the slopes up to date with the move from `start`, and return its gain."""
    cdef double* change = self.work
    cdef const double** rows = <const double**>(self.work + self.step)
    cdef double gain = 0
    cdef Py_ssize_t i
    for i in range(self.size):
        change[i], rows[i] = self.scale * (self.coef[i] - start[i]), self.matrix + i * self.step
        gain -= 0.5 * self.slopes[i] * (self.coef[i] - start[i])
        gain -= penalty_change(&self.penalties[i], start[i], self.coef[i])
    add_combinations(Panel(rows, self.size), self.size, Grid(change, 0, 1), 1, self.slopes, 0)
    for i in range(self.size):
        gain -= 0.5 * self.slopes[i] * (self.coef[i] - start[i])
    return gain
