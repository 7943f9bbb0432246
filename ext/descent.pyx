"""Penalised fits along a run of lambdas, on a given set of candidate columns.

Each lambda starts from the straight-line continuation of the last two, and is corrected by
proximal Newton steps until a bound on what is left to gain meets the tolerance.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.string cimport memcpy

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport data_of, doubles
from oddsmith._kernels.design cimport Design, Selection, selection_of
from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.products cimport sum_of
from oddsmith._kernels.quadratic cimport Quadratic
from oddsmith._kernels.working_set cimport WorkingSet

from oddsmith._kernels.design import picked

cnp.import_array()

cdef int MAX_ITERATIONS = 300
# Up to this many values, a long path repays one tidy copy of all the columns.
cdef Py_ssize_t WORTH_COPYING = 1 << 19
# Without a Gram matrix, a finer tolerance than this is met only where that comes cheaply.
cdef double SUFFICIENT = 2e-8
# What a step leaves to gain is put between these multiples of what it gained.
cdef double LEAST_LEFTOVER = 0.03, MOST_LEFTOVER = 30
cdef double SLOW_RATE = 0.15
cdef double LONG_MOVE = 0.1  # Of a linear predictor, discounted as `Likelihood.move` is.

cdef struct Point:
    double lam, tolerance, loss, excess

cdef struct Batch:
    Py_ssize_t count
    Point* points
    double* coef
    double* gradient
    double* residuals


@cython.final
cdef class Descent(WorkingSet):
    """The likelihood must have been evaluated near the starting point."""

    cdef Design whole  # During a run, the likelihood may have only the candidates of it.
    cdef cnp.ndarray twins
    cdef double first_value, objective, slack, wasted_passes
    cdef double* safe  # The best point evaluated so far.
    cdef bint unverified  # Some solutions rest on a rough Gram matrix alone.
    cdef int n_exact  # How many of the last solutions know their whole gradient exactly.

    def __init__(self, Likelihood likelihood not None, cnp.ndarray penalties not None):
        super().__init__(likelihood, penalties)
        self.whole, self.first_value, self.n_exact = likelihood.design, likelihood.value, 2

    def beware(self, cnp.ndarray twins not None):
        """Take a mask of the columns that nearly equal another."""
        self.twins = twins

    def run(
        self, cnp.ndarray columns not None, cnp.ndarray lams not None,
        cnp.ndarray tolerances not None, tuple past not None, bint wants_slopes, bint eager,
    ):
        """Solve `lams` to relative `tolerances` on the sorted `columns`; `eager` admits them all.

        `past` holds the last two solutions, and is brought up to date: their lambdas and losses,
        and the coefficients and gradients of all columns. Returns the losses, excesses,
        coefficients and gradients, the rows' slopes if wanted, and how many lambdas were solved.
        """
        cdef Design design = self.whole
        cdef Selection chosen = selection_of(design, columns), local = chosen
        cdef Py_ssize_t n_values = design.n_rows * (design.n_columns - design.n_sparse)
        if chosen.count < design.n_columns:
            design.cache(chosen)
        elif len(lams) > 18 and n_values <= WORTH_COPYING and not self.likelihood.loss.quadratic:
            design.cache_room = n_values
            design.cache(chosen)
        twins = self.twins
        if design.n_sparse and 2 * chosen.count <= design.n_columns and not design.by_rows:
            design = picked(design, columns)
            local, twins = design.everything, None if twins is None else twins[columns]
        self.residual.twins = <char*>data_of(twins, cnp.NPY_BOOL, design.n_columns)
        self.likelihood.design = design
        try:
            self.choose_from(chosen, local, eager)
            return self.solve_all(lams, tolerances, past, wants_slopes)
        finally:
            self.likelihood.design = self.whole

    cdef tuple solve_all(
        self, cnp.ndarray lams, cnp.ndarray tolerances, tuple past, bint wants_slopes
    ):
        cdef Py_ssize_t t, solved, count = len(lams) + 2, n_outputs = self.likelihood.loss.n_outputs
        table = np.empty((count, 4))
        coef = np.empty((count, n_outputs, self.columns.count))
        gradient = np.empty((count, n_outputs, self.columns.count))
        slopes = np.empty((count - 2, n_outputs, self.likelihood.loss.n_rows * wants_slopes))
        cdef Batch batch = Batch(
            count,
            <Point*>doubles(table, 4 * count),
            doubles(coef, count * self.n_slots),
            doubles(gradient, count * self.n_slots),
            doubles(slopes if wants_slopes else None, slopes.size),
        )
        cdef const double* lam = doubles(lams, count - 2)
        cdef const double* tolerance = doubles(tolerances, count - 2)
        for t in range(2, count):
            batch.points[t] = Point(lam[t - 2], tolerance[t - 2], 0, 0)
        exchange(self, batch, past, 0, False)
        work = np.empty(2 * self.n_slots)
        self.safe, self.unverified = doubles(work, len(work)), False
        with nogil:
            solved = solve_batch(self, batch)
            if self.unverified and not (solved == count - 2 and verify(self, batch)):
                self.gram.may_be_rough = False
                self.refresh()
                solved = solve_batch(self, batch)
        if solved == count - 2:
            exchange(self, batch, past, count - 2, True)
        return table[2:, 2], table[2:, 3], coef[2:], gradient[2:], slopes, solved


cdef int exchange(Descent self, Batch batch, tuple past, Py_ssize_t first, bint keep) except -1:
    """Copy `past` into the batch's two solutions from `first` or, to `keep` them, the other way."""
    cdef Py_ssize_t t, j, at, width = self.whole.n_columns
    cdef Py_ssize_t n_rows = 2 * self.likelihood.loss.n_outputs
    cdef double* whole_coef = doubles(past[2], n_rows * width)
    cdef double* whole_gradient = doubles(past[3], n_rows * width)
    cdef double* coef = batch.coef + first * self.n_slots
    cdef double* gradient = batch.gradient + first * self.n_slots
    for t in range(2):
        if keep:
            past[0][t], past[1][t] = batch.points[first + t].lam, batch.points[first + t].loss
        else:
            batch.points[t].lam, batch.points[t].loss = past[0][t], past[1][t]
    for t in range(n_rows):
        for j in range(self.columns.count):
            at = t * width + self.chosen.ids[j]
            if keep:
                whole_coef[at], whole_gradient[at] = coef[j], gradient[j]
            else:
                coef[j], gradient[j] = whole_coef[at], whole_gradient[at]
        coef, gradient = coef + self.columns.count, gradient + self.columns.count
    return 0


cdef Py_ssize_t solve_batch(Descent self, Batch batch) except -1 nogil:
    cdef Py_ssize_t t, height = self.likelihood.loss.n_outputs * self.likelihood.loss.n_rows
    for t in range(2, batch.count):
        self.coef, self.gradient = batch.coef + t * self.n_slots, batch.gradient + t * self.n_slots
        if not solve(self, batch.points + t, batch.residuals != NULL):
            return t - 2
        if self.uses_gram and self.gram.prune():
            take_pruned(self, batch.points + t)
        if batch.residuals:
            memcpy(batch.residuals + (t - 2) * height, self.likelihood.rows.slope, height * 8)
        if t == 2 and batch.points[2].lam == batch.points[1].lam:
            forget_spoilt(self, batch)
    return batch.count - 2


cdef void forget_spoilt(Descent self, Batch batch) noexcept nogil:
    """Once a lambda is solved again, the path's line runs through the solution before it."""
    batch.points[1] = batch.points[0]
    memcpy(batch.coef + self.n_slots, batch.coef, self.n_slots * sizeof(double))
    memcpy(batch.gradient + self.n_slots, batch.gradient, self.n_slots * sizeof(double))


cdef int take_pruned(Descent self, Point* point) except -1 nogil:
    """The Gram matrix cannot see rows whose curvature has vanished, so the data must agree."""
    if self.likelihood.loss.quadratic:
        self.gram.report(self.coef, self.gradient)
        return 0
    memcpy(self.safe, self.coef, self.n_slots * sizeof(double))
    self.likelihood.evaluate(self.columns, self.coef, self.gradient)
    cdef double before = self.likelihood.value + self.total_penalty(self.coef)
    self.gram.report(self.coef, self.gradient)
    self.likelihood.evaluate(self.columns, self.coef, self.gradient)
    if not self.likelihood.value + self.total_penalty(self.coef) <= before + 1e-12 * fabs(before):
        memcpy(self.coef, self.safe, self.n_slots * sizeof(double))
        self.likelihood.evaluate(self.columns, self.coef, self.gradient)
    point.loss = self.likelihood.value
    return 0


cdef int verify(Descent self, Batch batch) except -1 nogil:
    """Test solutions that came from a rough Gram alone against the data. Their error grows with
    the coefficients, so the last one speaks for the rest."""
    cdef const Point* last = batch.points + batch.count - 1
    cdef double* gradient = self.safe + self.n_slots
    cdef double allowed = last.tolerance * self.objective
    self.likelihood.evaluate(self.columns, self.coef, gradient)
    if fabs(self.likelihood.value - last.loss) > allowed or not self.gram.is_precise_enough():
        return False
    self.gram.anchor(self.coef, gradient)
    return self.gram.minimise(1e-4 * allowed, 100) and self.gram.gain <= 1e-3 * allowed


cdef int predict(Descent self, const Point* point, double tolerance) except -1 nogil:
    """Continue the path in a straight line and, with a Gram, mend the kinks that this passes."""
    cdef const double* last = self.coef - self.n_slots
    cdef const double* last_gradient = self.gradient - self.n_slots
    cdef const double* earlier = last - self.n_slots
    cdef const double* earlier_gradient = last_gradient - self.n_slots
    cdef double reach = 0, gap = (point - 2).lam - (point - 1).lam
    cdef Py_ssize_t i
    if gap > 0:
        reach = min(max(((point - 1).lam - point.lam) / gap, -1.0), 2.0)
    for i in range(self.n_slots):
        self.coef[i] = last[i] + reach * (last[i] - earlier[i])
        self.gradient[i] = last_gradient[i] + reach * (last_gradient[i] - earlier_gradient[i])
    if not self.uses_gram:
        self.shed()
    self.grow()
    if self.uses_gram:
        self.gram.anchor(self.coef, self.gradient)
    self.stop_at_kinks(last)
    return self.uses_gram and self.descend(tolerance)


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
    self.objective = point.loss + self.total_penalty(self.coef)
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
        objective = self.likelihood.value + self.total_penalty(self.coef)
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


cdef double update_hessian(Descent self, bint stale) except -1 nogil:
    """Renew the Gram matrix once it has wasted as many passes as that costs.

    Returns a bound on what a step with it leaves to gain, as a multiple of what it gains.
    """
    cdef double cost, mismatch = 0
    if not self.gram.is_precise_enough():
        self.gram.may_be_rough = False
    elif self.likelihood.loss.quadratic:
        return 0
    elif not stale:
        mismatch = self.gram.rescale()
        cost = self.likelihood.passes_per_hessian(self.columns, self.gram.size)
        cost *= (<double>self.gram.size / self.n_slots) ** 2
        if mismatch <= LEAST_LEFTOVER or self.wasted_passes <= cost:
            return mismatch
    self.refresh()
    self.wasted_passes = self.n_exact = 0
    return 0


cdef double share_from_rate(Descent self, double share, double rate, bint wary) noexcept nogil:
    """Revise what a step leaves, as a share of its gain, by the ratio of the last two gains."""
    # A ridge term leaves no flat directions to be wary of.
    wary &= self.uses_gram and not self.likelihood.loss.quadratic and (
        self.units[self.columns.count - 1].l2 == 0
    )
    # With many rows for each coordinate, the row that matches worst says little.
    if not wary or self.likelihood.loss.n_rows > 5 * self.gram.size:
        share = min(share, max(10.0, min(share, 100.0)) * rate)
    if wary and (rate > SLOW_RATE or self.gram.has_ties):  # The least change can break a tie.
        return max(share, 10.0)
    # In a tail each Newton step moves a row by about 1, and leaves as much as it gains.
    return max(share, 1.0) if wary and self.likelihood.move > LONG_MOVE else share


cdef int correct(Descent self, Point* point) except -1 nogil:
    """Take proximal Newton steps from `coef`, and return whether they met the tolerance."""
    cdef bint quadratic = self.likelihood.loss.quadratic, stale = False, is_evaluated = False
    # A finer tolerance is its own margin, and a rough one needs none.
    cdef bint is_wary = 1e-9 < point.tolerance < 1e-5
    cdef double allowed, noise, share, left, previous_gain = INFINITY
    for _ in range(MAX_ITERATIONS):
        stale |= not is_evaluated and evaluate_downhill(self) > 0
        is_evaluated = False
        if not isfinite(self.objective):
            return False
        noise = 1e-24 * size_of_loss(self)
        allowed = 0.5 * point.tolerance * fabs(self.objective) + noise
        self.slack = 1e-12 * fabs(self.objective) + 1e11 * noise
        if not self.uses_gram and self.affords_gram(self.residual.size * 3 // 2):
            self.refresh()
        share = update_hessian(self, stale) if self.uses_gram else 0
        self.grow()
        (<Quadratic>self.model).anchor(self.coef, self.gradient)
        self.residual.acceptable = 0.6 * SUFFICIENT * fabs(self.objective)
        if not self.descend(allowed * (0.6 if not self.uses_gram else 1e-3 if quadratic else 0.2)):
            if not self.uses_gram:
                return False
            continue
        if self.crowded:
            continue
        if not (self.uses_gram or quadratic):
            share = self.residual.leftover_share()
        if not self.uses_gram and self.remaining > 0.6 * allowed:
            allowed = SUFFICIENT * fabs(self.objective)
        if previous_gain < INFINITY:
            share = share_from_rate(self, share, self.gain / previous_gain, is_wary)
        share = min(max(share, LEAST_LEFTOVER if self.uses_gram else 1e-3), MOST_LEFTOVER)
        left = share * self.gain + self.remaining
        if left <= allowed and not self.uses_gram and self.gain > allowed:
            # So long a step may have drawn in a column that was outside the set.
            is_evaluated = evaluate_downhill(self) > 0 or self.misses_any()
            if is_evaluated:
                continue
            self.gain = 0
        if left <= allowed:
            point.loss = self.objective - self.gain - self.total_penalty(self.coef)
            point.excess = left / self.objective if left > noise else 0
            return True
        self.wasted_passes += LEAST_LEFTOVER * self.gain <= allowed or previous_gain < INFINITY
        stale, previous_gain = self.gain > 0.3 * previous_gain, self.gain
    return False


cdef bint is_whole(Descent self, bint needs_residual) noexcept nogil:
    """Whether the Gram matrix covers every column that could ever enter."""
    return not needs_residual and self.uses_gram and self.gram.size == self.n_slots and (
        self.gram.is_precise_enough()
    )


cdef int solve(Descent self, Point* point, bint needs_residual) except -1 nogil:
    """Solve one lambda, and return whether that succeeded. The earlier points lie before it."""
    cdef bint quadratic = self.likelihood.loss.quadratic
    self.lam = point.lam
    memcpy(self.safe, self.coef - self.n_slots, self.n_slots * sizeof(double))
    cdef double start = (point - 1).loss + self.total_penalty(self.safe)
    cdef bint predicted = predict(self, point, (1e-3 if quadratic else 1) * point.tolerance * start)
    # Elsewhere the gradient is that of the point before the last step, so its line leads astray.
    if (predicted and quadratic and self.n_exact >= 2 and is_whole(self, needs_residual)
            and model_suffices(self, point)):
        return True
    self.objective = start
    self.slack = max(2 * point.tolerance, 1e-6) * start + 1e-13 * size_of_loss(self)
    cdef bint solved = correct(self, point)
    self.n_exact = self.n_exact + 1 if is_whole(self, needs_residual) else 0
    return solved
