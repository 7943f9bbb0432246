# The penalty on one coefficient b: l1 |b| + l2 b^2 / 2, within bounds that include 0.
from libc.math cimport copysign, fabs

cdef struct Penalty:
    double l1, l2, lower, upper


cdef inline double penalty_value(const Penalty* penalty, double b) noexcept nogil:
    return penalty.l1 * fabs(b) + 0.5 * penalty.l2 * b * b


cdef inline double penalty_change(const Penalty* penalty, double old, double new) noexcept nogil:
    return penalty.l1 * (fabs(new) - fabs(old)) + 0.5 * penalty.l2 * (new - old) * (new + old)


cdef inline double penalty_slope(const Penalty* penalty, double b) noexcept nogil:
    return copysign(penalty.l1, b) + penalty.l2 * b


cdef inline double proximal_step(
    const Penalty* penalty, double b, double slope, double curvature
) noexcept nogil:
    """Minimise the penalty plus a parabola with this slope and curvature at b."""
    cdef double pull = curvature * b - slope
    cdef double best = copysign(max(fabs(pull) - penalty.l1, 0.0), pull) / (curvature + penalty.l2)
    return min(max(best, penalty.lower), penalty.upper)


cdef inline double pull_from_zero(const Penalty* penalty, double slope) noexcept nogil:
    """How hard a loss with this slope pulls b away from 0. Beyond l1, 0 is not optimal."""
    return max(-slope if penalty.upper > 0 else 0.0, slope if penalty.lower < 0 else 0.0)


cdef inline bint is_smooth_at(const Penalty* penalty, double b) noexcept nogil:
    return (b != 0 or penalty.l1 == 0) and penalty.lower < b < penalty.upper


cdef inline double stop_at_kink(const Penalty* penalty, double b, double target) noexcept nogil:
    """Go from b towards `target` as far as the penalty stays smooth."""
    if penalty.l1 > 0 and not (b > 0 and target > 0 or b < 0 and target < 0):
        return 0
    return min(max(target, penalty.lower), penalty.upper)
