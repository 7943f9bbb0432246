"""Penalised fits along a run of lambdas, on a given set of candidate columns.

Each lambda starts from the straight-line continuation of the last two, and is corrected by
proximal Newton steps until a bound on what is left to gain meets the tolerance.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.design cimport Plan, Selection, selection_of
from oddsmith._kernels.gram cimport ROUGH_PIVOT
from oddsmith._kernels.gram_model cimport GramModel
from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.penalty cimport Penalty, penalty_value, pull_from_zero, stop_at_kink
from oddsmith._kernels.products cimport sum_of
from oddsmith._kernels.quadratic cimport Quadratic
from oddsmith._kernels.residual_model cimport ResidualModel

cnp.import_array()

cdef int MAX_ITERATIONS = 300
cdef Py_ssize_t MAX_GRAM = 6000, MAX_ROUNDS = 200000
# A coordinate this close to entering brings in all that are nearly so: the Gram grows in batches.
cdef double IMMINENT = 0.99, NEAR = 0.94
# What a step leaves to gain is put between these multiples of what it gained.
cdef double LEAST_LEFTOVER = 0.03, MOST_LEFTOVER = 30

cdef struct Point:
    double lam, tolerance, loss, excess

cdef struct Batch:
    Py_ssize_t count
    Point* points
    double* coef
    double* gradient
    double* residuals


@cython.final
cdef class Descent:
    """`penalties` has a row (l1, l2, lower, upper) for each column, at lambda = 1.

    The likelihood must have been evaluated near the starting point.
    """

    cdef readonly Likelihood likelihood
    cdef readonly long evaluations, hessians, rounds
    cdef const Penalty* penalties
    cdef GramModel gram
    cdef ResidualModel residual
    cdef void* model
    cdef bint insists_on_gram, eager, unverified
    cdef bint crowded  # Some violators had to wait.
    cdef double wasted_passes, first_value
    # The current run. Its arrays have a slot for each output and candidate.
    cdef Selection columns
    cdef Py_ssize_t n_slots
    cdef double lam, objective, slack
    cdef double* coef
    cdef double* gradient
    cdef double* safe  # The best point evaluated so far.
    cdef char* admitted
    cdef object owner

    def __init__(self, Likelihood likelihood not None, cnp.ndarray penalties not None):
        self.likelihood, self.owner = likelihood, penalties
        self.penalties = <Penalty*>doubles(penalties, 4 * likelihood.design.n_columns)
        self.gram, self.residual = GramModel(likelihood), ResidualModel(likelihood)
        self.model = <void*>self.gram
        self.gram.freeze()
        self.first_value = likelihood.value

    def working_columns(self):
        """The columns that the next run's candidates must include."""
        cdef Quadratic model = <Quadratic>self.model
        cdef Py_ssize_t i
        result = np.empty(model.size, np.intp)
        cdef Py_ssize_t* out = <Py_ssize_t*>cnp.PyArray_DATA(result)
        for i in range(model.size):
            out[i] = model.coordinates[i] % self.likelihood.design.n_columns
        return result

    def run(
        self, cnp.ndarray columns not None, cnp.ndarray table not None, cnp.ndarray coef not None,
        cnp.ndarray gradient not None, cnp.ndarray residuals, bint eager,
    ):
        """Solve every row of `table` but the first two, which describe the path so far.

        A row holds lambda and a relative tolerance, and receives the loss and the excess reached.
        Fills the same rows of `coef` and `gradient` and, unless it is None, `residuals` with the
        data rows' slopes. `columns` must be sorted; `eager` admits them all at once. Returns how
        many lambdas were solved.
        """
        cdef Py_ssize_t solved, count = len(table), n_outputs = self.likelihood.loss.n_outputs
        self.columns = selection_of(self.likelihood.design, columns)
        self.n_slots, self.eager = n_outputs * self.columns.count, eager
        cdef Batch batch = Batch(
            count,
            <Point*>doubles(table, 4 * count),
            doubles(coef, count * self.n_slots),
            doubles(gradient, count * self.n_slots),
            doubles(residuals, (count - 2) * n_outputs * self.likelihood.loss.n_rows),
        )
        work = np.zeros(3 * self.n_slots + 1)
        self.safe = doubles(work, len(work))
        self.admitted = <char*>(self.safe + 2 * self.n_slots)
        if self.columns.count < self.likelihood.design.n_columns:
            self.likelihood.design.cache(self.columns)
        find_slots(self)
        with nogil:
            self.unverified = False
            solved = solve_batch(self, batch)
            if self.unverified and not (solved == count - 2 and verify(self, &batch.points[count - 1])):
                self.gram.may_be_rough = False
                refresh(self)
                solved = solve_batch(self, batch)
        return solved


cdef Py_ssize_t solve_batch(Descent self, Batch batch) except -1 nogil:
    cdef Py_ssize_t t, height = self.likelihood.loss.n_outputs * self.likelihood.loss.n_rows
    for t in range(2, batch.count):
        self.coef, self.gradient = batch.coef + t * self.n_slots, batch.gradient + t * self.n_slots
        if not solve(self, batch.points + t, batch.residuals != NULL):
            return t - 2
        if batch.residuals:
            memcpy(batch.residuals + (t - 2) * height, self.likelihood.rows.slope, height * 8)
    return batch.count - 2


cdef int verify(Descent self, const Point* last) except -1 nogil:
    """Test solutions that came from a rough Gram alone against the data. Their error grows with
    the coefficients, so the last one speaks for the rest."""
    cdef double* gradient = self.safe + self.n_slots
    cdef double allowed = last.tolerance * self.objective
    self.likelihood.evaluate(self.columns, self.coef, gradient)
    if fabs(self.likelihood.value - last.loss) > allowed or not is_precise_enough(self):
        return False
    self.gram.anchor(self.coef, gradient)
    return self.gram.minimise(1e-4 * allowed, 100) and self.gram.gain <= 1e-3 * allowed


cdef inline bint is_precise_enough(Descent self) noexcept nogil:
    return not self.gram.is_rough or self.gram.factor.smallest_pivot > ROUGH_PIVOT


cdef int find_slots(Descent self) except -1:
    cdef Quadratic model = <Quadratic>self.model
    cdef Py_ssize_t i, low, high, column, n_columns = self.likelihood.design.n_columns
    for i in range(model.size):
        low, high, column = 0, self.columns.count - 1, model.coordinates[i] % n_columns
        while low < high:
            if self.columns.ids[(low + high) // 2] < column:
                low = (low + high) // 2 + 1
            else:
                high = (low + high) // 2
        if high < 0 or self.columns.ids[low] != column:
            raise ValueError("the candidates must include the working columns")
        model.slots[i] = model.coordinates[i] // n_columns * self.columns.count + low
        self.admitted[model.slots[i]] = True
    return 0


cdef inline Penalty penalty_of(Descent self, Py_ssize_t column) noexcept nogil:
    cdef const Penalty* unit = &self.penalties[column]
    return Penalty(self.lam * unit.l1, self.lam * unit.l2, unit.lower, unit.upper)


cdef double total_penalty(Descent self, const double* coef) noexcept nogil:
    cdef Py_ssize_t k, j
    cdef double result = 0
    for k from 0 <= k < self.n_slots by self.columns.count:
        for j in range(self.columns.count):
            if coef[k + j] != 0:
                result += penalty_value(&self.penalties[self.columns.ids[j]], coef[k + j])
    return self.lam * result


cdef Py_ssize_t admit(Descent self, double closeness, bint only_count) except -1 nogil:
    """Admit the coordinates that are not zero, or whose pull is this close to their threshold."""
    cdef Py_ssize_t k, j, slot, count = 0
    cdef const Penalty* unit
    for k in range(self.likelihood.loss.n_outputs):
        for j in range(self.columns.count):
            slot, unit = k * self.columns.count + j, &self.penalties[self.columns.ids[j]]
            if self.admitted[slot] or not (
                self.eager or self.coef[slot] != 0
                or pull_from_zero(unit, self.gradient[slot]) >= closeness * self.lam * unit.l1
            ):
                continue
            # Adding one number to every class's intercept changes nothing, so the first is fixed.
            if slot == 0 and self.likelihood.loss.coupled and self.likelihood.design.intercept:
                continue
            count += 1
            if not only_count:
                self.admitted[slot] = True
                (<Quadratic>self.model).admit(
                    k * self.likelihood.design.n_columns + self.columns.ids[j], slot
                )
    return count


cdef int restart(Descent self, void* model) except -1 nogil:
    """Empty the working set, which sheds the coordinates that have moved away."""
    self.model = model
    (<Quadratic>model).clear()
    memset(self.admitted, 0, self.n_slots)
    return admit(self, NEAR, False) > 0


cdef double entries_per_column(Descent self) except -1 nogil:
    cdef Plan plan
    self.likelihood.design.plan(self.columns, 1, &plan)
    free(plan.columns)
    return plan.entries / max(plan.count, 1)


cdef int grow(Descent self) except -1 nogil:
    """Bring the working set up to date, and store its Hessian for as long as that pays."""
    cdef Py_ssize_t i, size = (<Quadratic>self.model).size
    cdef double closeness = NEAR
    self.crowded = False
    if self.model == <void*>self.residual:
        admit(self, NEAR, False)
    elif admit(self, IMMINENT, True):
        # Far from the optimum most violators never enter, so the strongest go first.
        while not self.eager and closeness < 100 and admit(self, closeness, True) > 64 + size // 4:
            closeness *= 1.05
        admit(self, closeness, False)
        self.crowded = closeness > IMMINENT and admit(self, IMMINENT, True)
    size = (<Quadratic>self.model).size
    if self.model == <void*>self.gram and size > self.gram.n_known and size > 200 and (
        size > MAX_GRAM or not self.insists_on_gram and size > 4 * entries_per_column(self)
    ):
        restart(self, <void*>self.residual)
    cdef Penalty* penalties = (<Quadratic>self.model).penalties
    for i in range((<Quadratic>self.model).size):
        penalties[i] = penalty_of(
            self, (<Quadratic>self.model).coordinates[i] % self.likelihood.design.n_columns
        )
    return 0


cdef int refresh(Descent self) except -1 nogil:
    self.gram.freeze()
    self.hessians += 1
    self.wasted_passes = 0
    return restart(self, <void*>self.gram)


cdef int descend(Descent self, double tolerance) except -1 nogil:
    """Minimise the anchored model, and return whether that succeeded."""
    cdef Py_ssize_t size = (<Quadratic>self.model).size, budget = MAX_ROUNDS
    if self.model == <void*>self.gram:
        budget = 100 + 2 * size
    elif size <= MAX_GRAM // 2:  # As many sweeps as would pay for a factor.
        budget = 100 + <Py_ssize_t>(size * size / (100 * (entries_per_column(self) + 10)))
    cdef bint finished = (<Quadratic>self.model).minimise(tolerance, budget)
    self.rounds += (<Quadratic>self.model).rounds
    if finished or self.model == <void*>self.gram:
        (<Quadratic>self.model).report(self.coef, self.gradient)
    return finished


cdef int predict(Descent self, const Point* point, double tolerance) except -1 nogil:
    """Continue the path in a straight line and, with a Gram, mend the kinks that this passes."""
    cdef const double* last = self.coef - self.n_slots
    cdef const double* last_gradient = self.gradient - self.n_slots
    cdef const double* earlier = last - self.n_slots
    cdef const double* earlier_gradient = last_gradient - self.n_slots
    cdef double target, reach = 0, gap = (point - 2).lam - (point - 1).lam
    cdef Py_ssize_t i, slot
    cdef Penalty penalty
    if gap > 0:
        reach = min(((point - 1).lam - point.lam) / gap, 2.0)
    for i in range(self.n_slots):
        self.coef[i] = last[i] + reach * (last[i] - earlier[i])
        self.gradient[i] = last_gradient[i] + reach * (last_gradient[i] - earlier_gradient[i])
    if self.model == <void*>self.residual:
        restart(self, self.model)
    grow(self)
    if self.model == <void*>self.gram:
        self.gram.anchor(self.coef, self.gradient)
    for i in range((<Quadratic>self.model).size):
        slot, penalty = (<Quadratic>self.model).slots[i], (<Quadratic>self.model).penalties[i]
        target = stop_at_kink(&penalty, last[slot], self.coef[slot])
        if target != self.coef[slot] and self.model == <void*>self.gram:
            self.gram.move(i, target)
        self.coef[slot] = target
    return self.model == <void*>self.gram and descend(self, tolerance)


cdef bint model_suffices(Descent self, Point* point) noexcept nogil:
    """Set a quadratic loss's value from its Gram, and return whether rounding leaves it sound."""
    cdef const double* last = self.coef - self.n_slots
    cdef const double* last_gradient = self.gradient - self.n_slots
    cdef double extent = 0
    cdef Py_ssize_t i
    point.loss = (point - 1).loss
    for i in range(self.n_slots):
        point.loss += 0.5 * (self.gradient[i] + last_gradient[i]) * (self.coef[i] - last[i])
    for i in range(self.gram.size):
        extent += fabs(self.gram.coef[i]) * sqrt(self.gram.diagonal[i])
    self.objective = point.loss + total_penalty(self, self.coef)
    self.unverified |= self.gram.is_rough
    point.excess = 1e-15 * extent * extent / fabs(self.objective) if extent else 0
    if 100 * point.excess > point.tolerance:
        return False
    point.excess += 1e-3 * point.tolerance * self.gram.is_rough
    return True


cdef int evaluate_downhill(Descent self) except -1 nogil:
    """Evaluate at `coef`, backing off towards `safe` until it is no worse. Returns the retreats."""
    cdef double objective, fraction
    cdef Py_ssize_t i
    cdef int retreats = 0
    while True:
        pool.check_interrupt()
        self.likelihood.evaluate(self.columns, self.coef, self.gradient)
        self.evaluations += 1
        objective = self.likelihood.value + total_penalty(self, self.coef)
        if objective <= self.objective + self.slack or retreats == 60:
            break
        fraction = 0.5 if objective < 2 * self.objective else 0.1
        for i in range(self.n_slots):
            self.coef[i] = self.safe[i] + fraction * (self.coef[i] - self.safe[i])
        retreats += 1
    self.objective = objective
    memcpy(self.safe, self.coef, self.n_slots * sizeof(double))
    return retreats


cdef double size_of_loss(Descent self) noexcept nogil:
    """What the rounding in the loss scales with. Rounding is all that an exact fit leaves."""
    if self.likelihood.loss.quadratic:
        return self.first_value
    return sum_of(self.likelihood.rows.curvature, self.likelihood.loss.n_rows)


cdef int solve(Descent self, Point* point, bint needs_residual) except -1 nogil:
    """Solve one lambda, and return whether that succeeded. The earlier points lie before it."""
    cdef bint quadratic = self.likelihood.loss.quadratic, stale = False
    cdef double tolerance = point.tolerance, gain, allowed, left, least, mismatch, previous = INFINITY
    cdef int iteration
    self.lam = point.lam
    memcpy(self.safe, self.coef - self.n_slots, self.n_slots * sizeof(double))
    cdef double start = (point - 1).loss + total_penalty(self, self.safe)
    cdef double noise, size = size_of_loss(self)
    cdef bint predicted = predict(self, point, (1e-3 if quadratic else 1) * tolerance * start)
    if (predicted and quadratic and not needs_residual and self.gram.size == self.n_slots
            and model_suffices(self, point)):
        return True
    self.objective, self.slack = start, max(2 * tolerance, 1e-6) * start + 1e-13 * size
    for iteration in range(MAX_ITERATIONS):
        stale |= evaluate_downhill(self) > 0
        if not isfinite(self.objective):
            return False
        size = size_of_loss(self)
        noise = 1e-24 * size
        allowed, mismatch = 0.5 * tolerance * fabs(self.objective) + noise, 0
        if self.model == <void*>self.gram and not is_precise_enough(self):
            self.gram.may_be_rough = False
            refresh(self)
        elif self.model == <void*>self.gram and not quadratic:
            mismatch = self.gram.rescale()
            if stale or mismatch > LEAST_LEFTOVER and self.wasted_passes > (
                self.likelihood.passes_per_hessian(self.columns, self.gram.size)
                * (<double>self.gram.size / self.n_slots) ** 2
            ):
                refresh(self)
                mismatch, previous, stale = 0, INFINITY, False
        grow(self)
        (<Quadratic>self.model).anchor(self.coef, self.gradient)
        if not descend(self, (1e-3 if quadratic and self.model == <void*>self.gram else 0.2 if self.model == <void*>self.gram else 0.6) * allowed):
            if self.model == <void*>self.residual:
                if self.residual.size > MAX_GRAM // 2:
                    return False
                self.insists_on_gram = True
                refresh(self)
            continue
        gain = max((<Quadratic>self.model).gain, 0.0)
        least = LEAST_LEFTOVER
        if self.model == <void*>self.residual:
            least, mismatch = 1e-3, 0 if quadratic else self.residual.leftover_share()
        if previous < INFINITY:
            mismatch = min(mismatch, 10 * gain / previous)
        left = gain * min(max(mismatch, least), MOST_LEFTOVER)
        left += (<Quadratic>self.model).remaining
        if self.crowded:
            continue
        if left <= allowed and (self.model != <void*>self.gram or is_precise_enough(self)):
            point.loss = self.objective - gain - total_penalty(self, self.coef)
            point.excess = left / self.objective if left > noise else 0
            return True
        self.wasted_passes += gain * LEAST_LEFTOVER <= allowed or previous < INFINITY
        stale = gain > 0.3 * previous
        previous = gain
        self.slack = 1e-12 * self.objective + 1e-13 * size
    return False
