"""Normal means under the horseshoe prior, for each of some global scales.

The integrands are smooth in the log of a mean's prior sd, where the trapezoid rule excels. Far
below the grid's inner points the likelihood is constant, and far above it falls as the sd rises,
so the rule's points in each tail are summed into one.
"""

import numpy as np

cimport numpy as cnp
from libc cimport math
from libc.string cimport memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport aligned, doubles
from oddsmith._kernels.panels cimport panel_of
from oddsmith._kernels.products cimport LEFT_PANEL, Grid, Panel, add_inner_products, dot, sum_of
from oddsmith._kernels.simd cimport LANES, load, store
from oddsmith._kernels.vecmath cimport exp_negative, log

cnp.import_array()

cdef double STEP = 0.25
cdef double REACH = 14  # Of the inner points, below a size of 1 and above the largest size.

# `prior` has a row of inner points for each scale, and then those rows times the share of a
# size that the point keeps. `n_points` and `n_scales` are multiples of any vector's length.
cdef struct Rule:
    Py_ssize_t n_points, n_scales
    double* precision
    double* root
    double* prior


cdef inline Py_ssize_t padded(double count) noexcept nogil:
    return 4 * <Py_ssize_t>math.ceil(count / 4)


cdef int fill_rule(Rule rule, const double* log_scales, Py_ssize_t count) except -1:
    """Rows past `count` repeat the last scale."""
    cdef Py_ssize_t g, s, n = rule.n_points
    cdef Py_ssize_t below = padded((10 - min(log_scales[0], -REACH)) / STEP)
    cdef Py_ssize_t above = padded((24 + max(log_scales[count - 1] + REACH - n * STEP, 0)) / STEP)
    cdef Py_ssize_t width = below + n + above
    work = np.empty(2 * width + above)
    cdef double* sd = doubles(work, len(work))
    cdef double* density = sd + width
    cdef double* fall = density + width
    cdef double* row
    cdef double ratio, inverse
    for g in range(width):
        sd[g] = (g - below) * STEP - REACH
    for g from 0 <= g < width by LANES:
        store(sd + g, exp_negative(load(sd + g)))
    for g in range(above):
        fall[g] = sd[below + n - 1] / sd[below + n + g]
    for g in range(n):
        rule.precision[g] = 1 / (1 + sd[below + g] * sd[below + g])
        rule.root[g] = math.sqrt(rule.precision[g])
    for s in range(rule.n_scales):
        row, inverse = rule.prior + s * n, math.exp(-log_scales[min(s, count - 1)])
        for g in range(width):  # Of the log of a half-Cauchy variable, up to a factor.
            ratio = sd[g] * inverse
            density[g] = ratio / (1 + ratio * ratio)
        density[below] += sum_of(density, below)
        density[below + n - 1] += dot(density + below + n, fall, above)
        for g in range(n):
            row[g] = density[below + g] * rule.root[g]
            row[rule.n_scales * n + g] = row[g] * (sd[below + g] * rule.root[g]) ** 2
    return 0


cdef void integrate(
    Rule rule, const double* sizes, Py_ssize_t count, Panel prior, double* scratch, double* out
) noexcept nogil:
    """Write the integral against each row of `prior`, for at most a panel of sizes."""
    cdef const double* rows[LEFT_PANEL]
    cdef Py_ssize_t i, g, n = rule.n_points
    cdef double exponent
    for i in range(count):
        exponent = -0.5 * sizes[i] * sizes[i]
        for g from 0 <= g < n by LANES:
            store(scratch + i * n + g, exp_negative(exponent * load(rule.precision + g)))
    memset(out, 0, count * prior.count * sizeof(double))
    add_inner_products(
        panel_of(scratch, count, n, rows), prior, n, NULL, 1, prior.count, Grid(out, prior.count, 1)
    )


def weigh_scales(
    cnp.ndarray sizes not None, cnp.ndarray counts not None, double top,
    cnp.ndarray log_scales not None, bint want_shares,
):
    """Return the posterior probability of each of the rising, evenly spaced log scales and, if
    wanted, the share of each size that each scale keeps. No size is far above exp(`top`)."""
    cdef Py_ssize_t i, s, first, count, n_sizes = len(sizes), n_given = len(log_scales)
    cdef Py_ssize_t n = padded((top + 2 * REACH) / STEP), m = padded(n_given)
    work = np.empty(8 + (2 + 2 * m + LEFT_PANEL) * n + (2 * LEFT_PANEL + 3) * m)
    mass, shares = np.empty(n_given), np.empty((n_sizes * want_shares, n_given))
    cdef const double* z = doubles(sizes, n_sizes)
    cdef const double* repeats = doubles(counts, n_sizes)
    cdef const double* logs = doubles(log_scales, n_given)
    cdef double* at = aligned(doubles(work, len(work)))
    cdef Rule rule = Rule(n, m, at, at + n, at + 2 * n)
    cdef double* scratch = rule.prior + 2 * m * n
    cdef double* sums = scratch + LEFT_PANEL * n
    cdef double* density = sums + 2 * LEFT_PANEL * m
    cdef Panel prior = panel_of(rule.prior, m + m * want_shares, n, <const double**>(density + m))
    cdef double* kept = doubles(shares, shares.size)
    cdef double* chance = doubles(mass, n_given)
    cdef double peak = -math.INFINITY
    if not n_given:
        raise ValueError("there are no scales to weigh")
    fill_rule(rule, logs, n_given)
    with nogil:
        memset(density, 0, m * sizeof(double))
        for first from 0 <= first < n_sizes by LEFT_PANEL:
            pool.check_interrupt()
            count = min(n_sizes - first, <Py_ssize_t>LEFT_PANEL)
            integrate(rule, z + first, count, prior, scratch, sums)
            for i in range(first, first + count):
                at = sums + (i - first) * prior.count
                for s from 0 <= s < m by LANES:
                    store(density + s, load(density + s) + repeats[i] * log(load(at + s)))
                for s in range(n_given * want_shares):
                    kept[i * n_given + s] = at[m + s] / at[s]
        for s in range(n_given):
            density[s] -= math.log(math.cosh(logs[s]))
            peak = max(peak, density[s])
        for s in range(n_given):
            chance[s] = math.exp(density[s] - peak)
    mass /= sum_of(chance, n_given)
    return mass, shares
