"""IRLS: Newton's method with step control, spending as few Hessians as it can.

Between Hessians, BFGS updates correct the last one with exact gradients. A large problem starts
from a fit to a sample of its rows and borrows that fit's Hessian; a wide one starts from the
diagonal. One whole Hessian at the end certifies the optimum and gives the covariance.
"""

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, ceil, fabs, isfinite, log, sqrt
from libc.string cimport memcpy

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport data_of, doubles
from oddsmith._kernels.gram cimport ROUGH_PIVOT
from oddsmith._kernels.passes cimport Sweep, new_sweep, sweep
from oddsmith._kernels.products cimport add_multiple, dot, sum_of

cnp.import_array()

cdef int MAX_ITERATIONS = 400
cdef double MAX_MOVE = 12  # A longer step can land where the curvature has vanished.
# A last step is taken unchecked. An exact Hessian squares its error; a borrowed one does not.
cdef double EXACT_TOLERANCE = 1e-7
cdef double BORROWED_TOLERANCE = 3e-9  # For a step that leaves half its length to go.
# The most that it may move any linear predictor, when standard errors rest on them and when not.
cdef double CERTIFIED_MOVE = 1e-7, LAST_MOVE = 1e-6
# How far the linear predictors may move before a Hessian, or a diagonal, is out of date.
cdef double TRUSTED_DRIFT = 6, DIAGONAL_DRIFT = 1
# Costs of a Hessian, in passes over the data, from which cheaper ones are used.
cdef double ROUGH_COST = 6, DIAGONAL_COST = 12


@cython.final
cdef class Newton:
    """Minimises a likelihood, updating `coef` in place. `frozen` coordinates keep their values."""

    def __init__(self, Likelihood likelihood not None, cnp.ndarray coef not None, frozen=None):
        cdef Py_ssize_t i, size = likelihood.design.n_columns * likelihood.loss.n_outputs
        cdef cnp.npy_intp length = (9 + 2 * MEMORY) * size
        work = cnp.PyArray_SimpleNew(1, &length, cnp.NPY_FLOAT64)
        self.owners = coef, frozen, work
        self.likelihood, self.size = likelihood, size
        self.pivot_tolerance, self.watch_divergence = 1e-7, True
        self.certified_move = CERTIFIED_MOVE
        self.coef = doubles(coef, size)
        self.frozen = <char*>data_of(frozen, cnp.NPY_BOOL, size)
        self.gradient = doubles(work, length)
        self.direction, self.trial = self.gradient + size, self.gradient + 2 * size
        self.trial_gradient, self.diagonal = self.gradient + 3 * size, self.gradient + 4 * size
        self.column_scale = self.gradient + 5 * size
        self.coordinates = <Py_ssize_t*>(self.gradient + 6 * size)
        self.start, self.means = self.gradient + 7 * size, self.gradient + 8 * size
        self.steps = self.gradient + 9 * size
        self.changes = self.steps + MEMORY * size
        for i in range(size):
            self.coordinates[i] = i
        self.factor = Cholesky(likelihood.design.n_threads)
        self.factor.reserve(size)
        self.hessian_cost = likelihood.passes_per_hessian(likelihood.design.everything, size)
        self.rough = (
            self.hessian_cost > ROUGH_COST and likelihood.exact_hessian
            and likelihood.design.n_columns - likelihood.design.n_sparse >= 16
            and not likelihood.loss.quadratic
        )

    def minimise(self, bint want_hessian):
        """Run on all the rows, and return the Status."""
        cdef int status
        with nogil:
            status = self.solve(1, want_hessian)
        return status

    cdef int solve(self, Py_ssize_t every, bint want_hessian) except -1 nogil:
        cdef int status
        cdef bint plain = self.likelihood.exact_hessian
        self.factor.size = self.n_pairs = self.iterations = self.hessians = 0
        if every > 1 and plain and not self.likelihood.design.n_sparse:
            start_from_sample(self, every)
        status = iterate(self, want_hessian and plain and self.likelihood.loss.canonical)
        if status != CONVERGED or not want_hessian or plain and self.likelihood.loss.canonical:
            return status
        # Standard errors come from the expected information, as in R.
        self.likelihood.expected = True
        evaluate(self, self.coef, self.gradient)
        self.likelihood.expected = not plain
        return CONVERGED if refresh(self) else SINGULAR

    def covariance_root(self):
        """Return W, with W W' the inverse Hessian, and the largest variance inflation factor."""
        cdef cnp.npy_intp[2] shape = [self.size, self.size]
        root = cnp.PyArray_SimpleNew(2, shape, cnp.NPY_FLOAT64)
        cdef double* out = doubles(root, self.size * self.size)
        cdef double inflation = 0
        cdef Py_ssize_t i
        with nogil:
            self.factor.inverse_root(out)
            for i in range(self.factor.size):
                inflation = max(inflation, self.diagonal[i] * dot(out, out, self.size - i))
                out += self.size + 1
        return root, inflation


cdef int evaluate(Newton self, const double* coef, double* gradient) except -1 nogil:
    """Return whether the loss and its gradient are finite at `coef`."""
    pool.check_interrupt()
    self.likelihood.evaluate(self.likelihood.design.everything, coef, gradient)
    return isfinite(self.likelihood.value + sum_of(gradient, self.size))


cdef int refresh(Newton self) except -1 nogil:
    """Factor the Hessian at the last evaluation, and return whether it has full rank."""
    cdef Py_ssize_t i
    cdef double* values = self.factor.values
    cdef bint sampling = self.likelihood.every > 1
    cdef double* entry
    cdef double shift, curvature = self.likelihood.curvature / self.likelihood.loss.n_outputs
    self.likelihood.hessian(
        self.likelihood.rows, self.coordinates, 0, self.size, values, self.factor.step,
        self.rough or sampling,
    )
    for i in range(self.size):
        entry = values + i * self.factor.step + i
        self.diagonal[i] = entry[0]
        if self.hessians == 0:
            self.column_scale[i] = sqrt(entry[0] / curvature)
            shift = self.likelihood.design.columns[i % self.likelihood.design.n_columns].shift
            if self.column_scale[i] < 2e-15 * fabs(shift):  # A constant, but for rounding.
                entry[0] = 0
        if self.frozen and self.frozen[i]:
            entry[0] = -1
    self.factor.size = 0
    self.factor.extend(self.size, self.pivot_tolerance, self.damp)
    if self.rough and not sampling and self.factor.smallest_pivot < 100 * ROUGH_PIVOT:
        self.rough = False
        return refresh(self)
    self.hessians += 1
    self.scaling, self.drift, self.factor_curvature = 1, 0, self.likelihood.curvature
    # Firth's information is not its Hessian, so there the corrections stay useful.
    if self.likelihood.exact_hessian:
        self.n_pairs = 0
    return isfinite(sum_of(self.diagonal, self.size)) and (
        self.factor.smallest_pivot > (ROUGH_PIVOT if sampling else self.pivot_tolerance)
    )


cdef int measure_diagonal(Newton self) except -1 nogil:
    """Measure each column's curvature about its mean; return whether they all have some."""
    cdef Py_ssize_t j, k, width = self.likelihood.design.n_columns
    cdef Sweep request
    cdef bint usable = True
    for k in range(self.likelihood.loss.n_outputs):
        request = new_sweep(
            self.likelihood.design.everything, 1,
            self.likelihood.rows.curvature + k * self.likelihood.loss.n_rows,
        )
        request.every = self.likelihood.every
        request.products, request.squares = self.means + k * width, self.diagonal + k * width
        sweep(self.likelihood.design, &request)
        for j in range(width - 1, -1, -1):
            request.products[j] /= request.products[0]
            if self.iterations == 0:
                self.column_scale[k * width + j] = sqrt(request.squares[j] / request.squares[0])
            if j:
                request.squares[j] -= request.products[j] ** 2 * request.squares[0]
            usable &= request.squares[j] > 1e-6 * request.products[j] ** 2 * request.squares[0]
    self.scaling, self.drift = 1, 0
    return usable


cdef void precondition(Newton self, double* x) noexcept nogil:
    """Solve with the factor or, until there is one, with the diagonal of the centred columns."""
    cdef Py_ssize_t j, first, width = self.likelihood.design.n_columns
    cdef double along_intercept
    if self.factor.size:
        self.factor.solve(x)
        return
    for first from 0 <= first < self.size by width:
        along_intercept = x[first]
        x[first] /= self.diagonal[first]
        for j in range(first + 1, first + width):
            x[j] = (x[j] - self.means[j] * along_intercept) / self.diagonal[j]
            x[first] -= self.means[j] * x[j]


cdef double find_direction(Newton self) noexcept nogil:
    """The two-loop recursion of L-BFGS around the factor. Returns the squared decrement."""
    cdef double[MEMORY] weights
    cdef double* direction = self.direction
    cdef Py_ssize_t i, size = self.size
    cdef int pair, slot, oldest = max(self.n_pairs - MEMORY, 0)
    for i in range(size):
        direction[i] = -self.gradient[i]
    for pair in range(self.n_pairs - 1, oldest - 1, -1):
        slot = pair % MEMORY
        weights[slot] = dot(self.steps + slot * size, direction, size) / self.bends[slot]
        add_multiple(direction, -weights[slot], self.changes + slot * size, size)
    precondition(self, direction)
    for i in range(size):
        direction[i] *= self.scaling
    for pair in range(oldest, self.n_pairs):
        slot = pair % MEMORY
        weights[slot] -= dot(self.changes + slot * size, direction, size) / self.bends[slot]
        add_multiple(direction, weights[slot], self.steps + slot * size, size)
    return max(-dot(self.gradient, direction, size), 0)


cdef int correct_direction(Newton self, double decrement) except -1:
    """Chebyshev's method: also cancel the gradient that Newton's step is expected to leave."""
    cdef cnp.npy_intp size = self.size
    step = cnp.PyArray_SimpleNew(1, &size, cnp.NPY_FLOAT64)
    memcpy(doubles(step, size), self.direction, size * sizeof(double))
    left = self.remainder(self.owners[0], step)
    memcpy(self.trial, doubles(left, size), size * sizeof(double))
    self.factor.solve(self.trial)
    # A long correction shows that the expansion, or its estimate, does not hold.
    if dot(self.trial, doubles(left, size), size) < 0.1 * decrement:
        add_multiple(self.direction, -1, self.trial, size)
    return 0


cdef void accept_trial(Newton self, bint direct) noexcept nogil:
    """`direct` says that the evaluation before this one was at the step's start."""
    cdef Py_ssize_t i, size = self.size
    cdef int slot = self.n_pairs % MEMORY
    cdef double* step = self.direction
    cdef double* change = self.gradient
    for i in range(size):
        step[i] = self.trial[i] - self.coef[i]
        change[i] = self.trial_gradient[i] - self.gradient[i]
    cdef double stretch = 1, bend = dot(step, change, size)
    cdef bint is_measured = self.likelihood.exact_hessian and self.likelihood.bend > 0
    if bend > 0 and not self.likelihood.loss.quadratic:
        # The change in the gradient shows the step's mean curvature. The next needs the last.
        if is_measured and direct:
            stretch = min(max(self.likelihood.bend / bend, 0.25), 4)
        for i in range(size):
            self.steps[slot * size + i] = step[i]
            self.changes[slot * size + i] = step[i] = stretch * change[i]
        self.bends[slot] = stretch * bend
        self.n_pairs += 1
        if is_measured and self.factor.size:
            self.scaling = self.factor_curvature / self.likelihood.curvature
        else:
            precondition(self, step)
            self.scaling = bend / dot(step, change, size)
    memcpy(self.coef, self.trial, size * sizeof(double))
    memcpy(self.gradient, self.trial_gradient, size * sizeof(double))
    self.value = self.likelihood.value


cdef double take_step(Newton self, double decrement, double fraction) except -1 nogil:
    """Search along the direction. Returns the multiple of it that was taken, or 0."""
    cdef double slope, move, full_move = 0
    cdef Py_ssize_t i
    cdef int attempt
    cdef bint finite
    for attempt in range(60):
        for i in range(self.size):
            self.trial[i] = self.coef[i] + fraction * self.direction[i]
        finite = evaluate(self, self.trial, self.trial_gradient)
        if attempt == 0 and not self.likelihood.loss.quadratic:
            full_move = self.likelihood.move / fraction
        move = fraction * full_move
        slope = dot(self.trial_gradient, self.direction, self.size)
        # Near the optimum the fall in value is lost in rounding, but the slope still shows it.
        if finite and move <= MAX_MOVE and (
            self.likelihood.value <= self.value - 1e-4 * fraction * decrement
            or move < 0.01 and slope <= 0.8 * decrement
        ):
            accept_trial(self, attempt == 0)
            self.likelihood.move = move
            self.drift += move
            return fraction
        if move > MAX_MOVE and isfinite(move):
            fraction *= 0.5 * MAX_MOVE / move
        elif finite and slope > 0:
            fraction *= min(max(decrement / (decrement + slope), 0.1), 0.5)
        else:
            fraction *= 0.25
    return 0


cdef double first_fraction(Newton self, double decrement) noexcept nogil:
    """From the null model, Newton's step is a least-squares fit of the classes. Dividing it by
    1 - R^2 gives the linear discriminant, which is much nearer the optimum."""
    if self.iterations or not (self.from_null and self.likelihood.loss.of_classes):
        return 1
    return 1 / max(0.4, 1 - decrement * self.likelihood.every / (
        self.likelihood.loss.total_weight * self.likelihood.loss.n_outputs
    ))


cdef double relative_step(Newton self, double response_scale) noexcept nogil:
    """The largest entry of the direction, on the standardised scale."""
    cdef double result = 0
    cdef Py_ssize_t i
    for i in range(self.size):
        if self.direction[i] != 0:
            result = max(result, fabs(self.direction[i]) * self.column_scale[i] / (
                response_scale + fabs(self.coef[i]) * self.column_scale[i]
            ))
    return result


cdef bint worth_refreshing(
    Newton self, int stale_steps, double progress, double step, double remaining
) noexcept nogil:
    """Whether a new Hessian costs less than the passes it saves in shrinking `step` by `remaining`.

    `progress` is the factor by which the last steps have shrunk the squared decrement.
    """
    if not self.likelihood.exact_hessian or stale_steps > 2 * self.hessian_cost + 8:
        return True
    if stale_steps < min(self.hessian_cost, 8):
        return False
    if self.drift > 2 * TRUSTED_DRIFT or progress >= 1:
        return True
    # The log of what each step gains. A new Hessian's error is in proportion to the step.
    cdef double gain = -log(progress) / (2 * max(stale_steps - 1, 1)), fresh_gain = -log(0.3 * step)
    if gain > 2 and fresh_gain < 1.5 * gain:
        return False  # It will be worth more a step later.
    remaining = log(remaining)
    return remaining / gain > self.hessian_cost + min(ceil(remaining / max(fresh_gain, 1)), 3)


cdef int iterate(Newton self, bint certify) except -1 nogil:
    cdef bint quadratic = self.likelihood.loss.quadratic, sampling = self.likelihood.every > 1
    cdef bint exact = self.likelihood.exact_hessian, fresh = False, stale = self.factor.size == 0
    cdef double unit = self.likelihood.loss.total_weight / self.likelihood.loss.n_rows
    cdef double decrement, step, fraction, tolerance, left, response_scale = 1
    cdef double move_per_norm = 0, first_decrement = INFINITY
    cdef double move_tolerance = (
        self.certified_move if certify or not self.likelihood.loss.canonical else LAST_MOVE
    )
    cdef double[2] earlier = [DBL_MIN, DBL_MIN]  # The last steps' decrements.
    cdef double diagonal_drift = 2 * TRUSTED_DRIFT if sampling else DIAGONAL_DRIFT
    cdef int stale_steps = 0
    cdef bint full_rank = True
    cdef bint finite = evaluate(self, self.coef, self.gradient)
    self.value = self.start_value = self.likelihood.value
    if not finite:
        return NOT_FINITE
    if quadratic:
        response_scale = sqrt(2 * self.value / self.likelihood.loss.total_weight)
    elif stale and exact and self.hessian_cost > DIAGONAL_COST and self.from_null:
        stale = not measure_diagonal(self)
    while self.iterations < MAX_ITERATIONS:
        if not (stale or self.factor.size) and self.drift > diagonal_drift:
            stale = not measure_diagonal(self)
        if stale:
            full_rank = refresh(self)
            if not (full_rank or self.damp):
                return SINGULAR
            fresh, stale, stale_steps = True, False, 0
        decrement = find_direction(self)
        if sampling and decrement < 0.05 * self.size * unit:
            return CONVERGED
        tolerance = EXACT_TOLERANCE
        if not (exact and (fresh or certify)):  # It leaves no more than the last two steps did.
            left = sqrt(max(decrement / earlier[0], earlier[0] / earlier[1]))
            tolerance = BORROWED_TOLERANCE * 0.5 / (min(max(left, 0.2), 0.5) if exact else 0.5)
        step = max(
            relative_step(self, response_scale),
            move_per_norm * sqrt(decrement) * (tolerance / move_tolerance if exact else 1),
        )
        if step <= tolerance:
            if fresh or not certify and self.factor.size and self.drift <= TRUSTED_DRIFT:
                add_multiple(self.coef, 1, self.direction, self.size)
                self.value = self.value - decrement / 2
                return CONVERGED if full_rank else SINGULAR
            stale = True
            continue
        if not fresh and worth_refreshing(
            self, stale_steps, decrement / first_decrement, step,
            sqrt(decrement / (0.05 * self.size * unit)) if sampling else step / tolerance,
        ):
            stale = True
            continue
        if fresh and self.remainder is not None:
            with gil:
                correct_direction(self, decrement)
        fraction = take_step(self, decrement, first_fraction(self, decrement))
        self.iterations += 1
        if fraction == 0:
            if fresh and self.n_pairs == 0:
                return STALLED
            evaluate(self, self.coef, self.gradient)
            stale, self.n_pairs = True, 0
            continue
        if (self.watch_divergence and exact and decrement < 1e-7 * unit
                and self.likelihood.move > 0.02):
            return DIVERGING
        move_per_norm = self.likelihood.move / (fraction * sqrt(decrement))
        earlier[0], earlier[1] = decrement, earlier[0]
        if stale_steps <= 1:  # The first step flatters the rate of those that follow.
            first_decrement = decrement
        fresh, stale_steps = quadratic, stale_steps + 1
    return STALLED


cdef int start_from_sample(Newton self, Py_ssize_t every) except -1 nogil:
    """Leave `coef` at a rough fit to the sample, with its Hessian, or unchanged if that fails."""
    memcpy(self.start, self.coef, self.size * sizeof(double))
    self.likelihood.every = every
    cdef bint fitted = iterate(self, False) == CONVERGED and refresh(self)
    self.likelihood.every = 1
    if fitted:
        self.factor.scale(every)
        self.factor_curvature *= every
    else:
        memcpy(self.coef, self.start, self.size * sizeof(double))
        self.factor.size = self.hessians = self.iterations = 0
    return 0
