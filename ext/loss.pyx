"""Losses: half the deviance of a block of linear predictors, and its two derivatives."""

import numpy as np

cimport numpy as cnp

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.simd cimport (
    LANES,
    bits,
    choose,
    larger,
    less,
    load,
    load_some,
    magnitude,
    splat,
    store,
    store_some,
    total,
    vec,
)
from oddsmith._kernels.vecmath cimport (
    LOG_SQRT_2PI,
    exp,
    exp_negative,
    exp_remainder,
    log,
    log1p,
    log1p_unit,
    logistic,
    mills_ratio,
)

cnp.import_array()

cdef extern from "always_inline.h":
    pass

cdef enum:
    RUN = 1024  # Rows whose factors, each at most 2, cannot overflow a lane.

# The costly function of eta gets a loop of its own: short loops overlap better in the processor.
ctypedef vec (*FirstStage)(vec eta) noexcept nogil
ctypedef Terms (*SecondStage)(vec eta, vec first, vec y) noexcept nogil

cdef double[LANES] ONES
store(ONES, splat(1))


cdef class Loss:
    """A weighted sum over rows. A row of weight zero adds nothing, whatever it holds."""

    def __init__(self, cnp.ndarray y not None, cnp.ndarray weights=None, cnp.ndarray offset=None):
        describe(self, y, weights, offset, 1, 1)

    cdef double evaluate(
        self, Py_ssize_t start, Py_ssize_t stop, const double* eta, Derivatives out, bint expected
    ) noexcept nogil:
        """Fill `out` for these rows and return their loss. `eta` excludes the offset."""
        return 0

    cdef Terms terms(self, vec eta, vec y) noexcept nogil:
        """Rows at weight 1, with the expected curvature, for a loss with one output."""
        return gaussian_terms(eta, eta, y)

    cdef vec curvature_growth(self, vec eta) noexcept nogil:
        """The derivative of the log of the expected curvature, for a loss with one output."""
        return splat(0)

    def derivatives(self, cnp.ndarray eta not None, bint expected=False):
        """Return the loss at `eta`, and each row's weighted slope and curvature."""
        cdef Py_ssize_t size = self.n_rows * self.n_outputs
        slope, curvature, share = np.empty((3, *(<object>eta).shape))
        cdef const double* predictors = doubles(eta, size)
        cdef double value
        cdef Derivatives out = Derivatives(
            doubles(slope, size), doubles(curvature, size), doubles(share, size)
        )
        with nogil:
            value = self.evaluate(0, self.n_rows, predictors, out, expected)
        return value, slope, curvature


cdef int describe(
    Loss loss, y, weights, offset, Py_ssize_t n_outputs, Py_ssize_t n_offsets
) except -1:
    loss.n_rows, loss.n_outputs = len(y), n_outputs
    loss.response, loss.row_weights, loss.row_offset = y, weights, offset
    loss.y = doubles(y, loss.n_rows)
    loss.weights = doubles(weights, loss.n_rows)
    loss.offset = doubles(offset, loss.n_rows * n_offsets)
    loss.total_weight = loss.n_rows if weights is None else weights.sum()
    loss.quadratic = isinstance(loss, Gaussian)
    loss.of_classes = not isinstance(loss, (Gaussian, Poisson))
    loss.coupled = isinstance(loss, Multinomial)
    loss.canonical = not isinstance(loss, Probit)
    return 0


cdef inline vec with_offset(
    const double* offset, const double* eta, Py_ssize_t i, Py_ssize_t remaining
) noexcept nogil:
    if offset:
        return load_some(eta + i, remaining) + load_some(offset + i, remaining)
    return load_some(eta + i, remaining)


cdef inline vec weights_at(Loss loss, Py_ssize_t i, Py_ssize_t remaining) noexcept nogil:
    return load_some(loss.weights + i if loss.weights else <const double*>ONES, remaining)


cdef inline vec finish_rows(
    Loss loss, SecondStage second, bint odds, const double* eta, Derivatives out, Py_ssize_t i,
    Py_ssize_t remaining,
) noexcept nogil:
    cdef vec weight = weights_at(loss, i, remaining)
    cdef vec first = load_some(out.curvature + i, remaining)
    cdef bits counts = less(splat(0), weight)
    cdef Terms terms = second(
        with_offset(loss.offset, eta, i, remaining), first, load_some(loss.y + i, remaining)
    )
    if odds:
        terms.value = terms.value + log1p_unit(first)
    store_some(out.slope + i, choose(counts, weight * terms.slope, splat(0)), remaining)
    store_some(out.curvature + i, choose(counts, weight * terms.curvature, splat(0)), remaining)
    return choose(counts, weight * terms.value, splat(0))


cdef inline vec finish_unweighted(
    Loss loss, SecondStage second, bint odds, const double* eta, Derivatives out, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    """One log of the product of every 1 + odds serves all rows. Less 1, it keeps its digits."""
    cdef const double* y = loss.y
    cdef const double* offset = loss.offset
    cdef vec first, value = splat(0), excess = splat(0)
    cdef Terms terms
    cdef Py_ssize_t i
    for i from start <= i < stop by LANES:
        first = load(out.curvature + i)
        terms = second(with_offset(offset, eta, i, LANES), first, load(y + i))
        store(out.slope + i, terms.slope)
        store(out.curvature + i, terms.curvature)
        value, excess = value + terms.value, excess * (1.0 + first) + first
    return value + log1p(excess) if odds else value


cdef inline double each_row(
    Loss loss, FirstStage first, SecondStage second, Py_ssize_t start, Py_ssize_t stop,
    const double* eta, Derivatives out, bint odds,
) noexcept nogil:
    """With `odds`, the first stage lies between 0 and 1, and its log1p is part of the value."""
    cdef const double* offset = loss.offset
    cdef vec common, value = splat(0)
    cdef Py_ssize_t i, run, end, rest, whole = stop - (stop - start) % LANES
    for run from start <= run < whole by RUN:
        end = min(run + RUN, whole)
        if offset or not is_constant(eta + run, end - run):
            for i from run <= i < end by LANES:
                store(out.curvature + i, first(with_offset(offset, eta, i, LANES)))
        else:  # Every fit starts from the intercept alone.
            common = first(load(eta + run))
            for i from run <= i < end by LANES:
                store(out.curvature + i, common)
        if not loss.weights:
            value = value + finish_unweighted(loss, second, odds, eta, out, run, end)
            continue
        for i from run <= i < end by LANES:
            value = value + finish_rows(loss, second, odds, eta, out, i, LANES)
    if whole < stop:
        rest = stop - whole
        store_some(out.curvature + whole, first(with_offset(offset, eta, whole, rest)), rest)
        value = value + finish_rows(loss, second, odds, eta, out, whole, rest)
    return total(value)


cdef inline vec unchanged(vec eta) noexcept nogil:
    return eta


cdef inline Terms gaussian_terms(vec eta, vec mean, vec y) noexcept nogil:
    return Terms(0.5 * (mean - y) * (mean - y), mean - y, splat(1))


cdef class Gaussian(Loss):
    cdef double evaluate(
        self, Py_ssize_t start, Py_ssize_t stop, const double* eta, Derivatives out, bint expected
    ) noexcept nogil:
        return each_row(self, unchanged, gaussian_terms, start, stop, eta, out, False)


cdef inline vec smaller_odds(vec eta) noexcept nogil:
    return exp_negative(-magnitude(eta))


cdef inline Terms logit_terms(vec eta, vec odds, vec y) noexcept nogil:
    # Working from the unlikelier outcome keeps every digit in the tails.
    cdef bits rises = less(splat(0), eta)
    cdef vec unlikely_share = choose(rises, 1.0 - y, y)
    cdef vec likely = splat(1) / (1.0 + odds)
    cdef vec surprise = unlikely_share - odds * likely
    return Terms(
        unlikely_share * magnitude(eta),
        choose(rises, surprise, -surprise),
        odds * likely * likely,
    )


cdef class Logit(Loss):
    """For a `y` strictly between 0 and 1 the value includes its entropy, a constant."""

    cdef double evaluate(
        self, Py_ssize_t start, Py_ssize_t stop, const double* eta, Derivatives out, bint expected
    ) noexcept nogil:
        return each_row(self, smaller_odds, logit_terms, start, stop, eta, out, True)

    cdef Terms terms(self, vec eta, vec y) noexcept nogil:
        cdef vec odds = smaller_odds(eta)
        cdef Terms terms = logit_terms(eta, odds, y)
        return Terms(terms.value + log1p_unit(odds), terms.slope, terms.curvature)

    cdef vec curvature_growth(self, vec eta) noexcept nogil:
        return 1.0 - 2.0 * logistic(eta)


cdef inline vec tail_ratio(vec eta) noexcept nogil:
    return mills_ratio(magnitude(eta))


cdef inline Terms probit_either(vec eta, vec ratio, vec y, bint expected) noexcept nogil:
    cdef bits rises = less(splat(0), eta)
    cdef vec unlikely_share = choose(rises, 1.0 - y, y)
    cdef vec likely_share = choose(rises, y, 1.0 - y)
    cdef vec z = magnitude(eta)
    cdef vec log_density = -0.5 * z * z - LOG_SQRT_2PI
    cdef vec density = exp_negative(log_density)
    cdef vec hazard = splat(1) / ratio
    cdef vec pull = density / (1.0 - density * ratio)
    cdef vec surprise = unlikely_share * hazard - likely_share * pull
    # Far out, hazard - z cancels while the product tends to 1.
    cdef vec bend = choose(less(z, splat(1e4)), hazard * (hazard - z), splat(1))
    return Terms(
        likely_share * log1p_unit(pull * ratio) + unlikely_share * (log(hazard) - log_density),
        choose(rises, surprise, -surprise),
        pull * hazard if expected else unlikely_share * bend + likely_share * pull * (pull + z),
    )


cdef inline Terms probit_terms(vec eta, vec ratio, vec y) noexcept nogil:
    return probit_either(eta, ratio, y, False)


cdef inline Terms probit_information(vec eta, vec ratio, vec y) noexcept nogil:
    return probit_either(eta, ratio, y, True)


cdef class Probit(Loss):
    """For a `y` strictly between 0 and 1 the value includes its entropy, a constant."""

    cdef double evaluate(
        self, Py_ssize_t start, Py_ssize_t stop, const double* eta, Derivatives out, bint expected
    ) noexcept nogil:
        if expected:
            return each_row(self, tail_ratio, probit_information, start, stop, eta, out, False)
        return each_row(self, tail_ratio, probit_terms, start, stop, eta, out, False)

    cdef Terms terms(self, vec eta, vec y) noexcept nogil:
        return probit_information(eta, tail_ratio(eta), y)

    cdef vec curvature_growth(self, vec eta) noexcept nogil:
        # The slope at y = 1/2 is half the difference of the two hazards.
        return 2.0 * (probit_terms(eta, tail_ratio(eta), splat(0.5)).slope - eta)


cdef inline Terms poisson_terms(vec eta, vec mean, vec y) noexcept nogil:
    cdef vec gap = eta - log(larger(y, splat(1e-300)))
    # Near a perfect fit the plain formula cancels, by as much as the count is large.
    cdef bits near = less(magnitude(gap), splat(0.34))
    return Terms(choose(near, y * exp_remainder(gap), mean - y - y * gap), mean - y, mean)


cdef class Poisson(Loss):
    cdef double evaluate(
        self, Py_ssize_t start, Py_ssize_t stop, const double* eta, Derivatives out, bint expected
    ) noexcept nogil:
        return each_row(self, exp, poisson_terms, start, stop, eta, out, False)

    cdef Terms terms(self, vec eta, vec y) noexcept nogil:
        return poisson_terms(eta, exp(eta), y)

    cdef vec curvature_growth(self, vec eta) noexcept nogil:
        return splat(1)


cdef class Multinomial(Loss):
    """Softmax. `y` is a class index, and `offset` has a row for every class.

    With `baseline`, the first class has no output: its linear predictor is zero.
    """

    cdef Py_ssize_t n_classes

    def __init__(self, y, weights, offset, Py_ssize_t n_classes, bint baseline):
        self.n_classes = n_classes
        describe(self, y, weights, offset, n_classes - baseline, n_classes)

    cdef inline vec predictor(
        self, const double* eta, Py_ssize_t k, Py_ssize_t i, Py_ssize_t remaining
    ) noexcept nogil:
        cdef Py_ssize_t output = k - (self.n_classes - self.n_outputs)
        cdef vec result = splat(0)
        if output >= 0:
            result = load_some(eta + output * self.n_rows + i, remaining)
        if self.offset:
            result = result + load_some(self.offset + k * self.n_rows + i, remaining)
        return result

    cdef inline vec evaluate_lanes(
        self, const double* eta, Derivatives out, Py_ssize_t i, Py_ssize_t remaining
    ) noexcept nogil:
        cdef Py_ssize_t k, at, first = self.n_classes - self.n_outputs
        cdef vec y = load_some(self.y + i, remaining), weight = weights_at(self, i, remaining)
        cdef vec top = self.predictor(eta, 0, i, remaining)
        cdef vec winner = splat(0), others = splat(0), shortfall = splat(0)
        cdef vec predictor, odds, inverse, share, rest
        for k in range(1, self.n_classes):
            predictor = self.predictor(eta, k, i, remaining)
            winner = choose(less(top, predictor), splat(k), winner)
            top = larger(top, predictor)
        # Summing all but the likeliest class keeps the digits of 1 - p when p is near 1.
        for k in range(self.n_classes):
            predictor = self.predictor(eta, k, i, remaining) - top
            odds = exp_negative(predictor)
            others = others + choose(is_class(winner, k), splat(0), odds)
            shortfall = choose(is_class(y, k), -predictor, shortfall)
            if k >= first:
                store_some(out.share + (k - first) * self.n_rows + i, odds, remaining)
        inverse = splat(1) / (1.0 + others)
        for k in range(first, self.n_classes):
            at = (k - first) * self.n_rows + i
            share = load_some(out.share + at, remaining) * inverse
            rest = choose(is_class(winner, k), others * inverse, 1.0 - share)
            store_some(out.share + at, share, remaining)
            store_some(out.slope + at, weight * choose(is_class(y, k), -rest, share), remaining)
            store_some(out.curvature + at, weight * share * rest, remaining)
        return weight * (log1p(others) + shortfall)

    cdef double evaluate(
        self, Py_ssize_t start, Py_ssize_t stop, const double* eta, Derivatives out, bint expected
    ) noexcept nogil:
        cdef vec value = splat(0)
        cdef Py_ssize_t i, whole = stop - (stop - start) % LANES
        for i from start <= i < whole by LANES:
            value = value + self.evaluate_lanes(eta, out, i, LANES)
        if whole < stop:
            value = value + self.evaluate_lanes(eta, out, whole, stop - whole)
        return total(value)


cdef inline bits is_class(vec index, Py_ssize_t k) noexcept nogil:
    return less(magnitude(index - <double>k), splat(0.5))
