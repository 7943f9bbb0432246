"""The coordinate-descent loop: a penalised quadratic model of the loss on a working set."""

from libc.math cimport fabs
from libc.stdlib cimport free

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport resized
from oddsmith._kernels.penalty cimport is_smooth_at, penalty_change, penalty_value, proximal_step


cdef class Quadratic:
    """A subclass decides how slopes are kept up to date, and how to speed up between sweeps."""

    def __init__(self, Likelihood likelihood not None):
        self.likelihood = likelihood

    def __dealloc__(self):
        free(self.coordinates)
        free(self.slots)
        free(self.penalties)
        free(self.coef)
        free(self.diagonal)
        free(self.slopes)

    cdef int admit(self, Py_ssize_t coordinate, Py_ssize_t slot) except -1 nogil:
        """Add a coordinate. The caller sets its penalty, and calls `anchor` before going on."""
        cdef Py_ssize_t room = 2 * self.capacity + 64
        if self.size == self.capacity:
            self.coordinates = <Py_ssize_t*>resized(self.coordinates, room * sizeof(Py_ssize_t))
            self.slots = <Py_ssize_t*>resized(self.slots, room * sizeof(Py_ssize_t))
            self.penalties = <Penalty*>resized(self.penalties, room * sizeof(Penalty))
            self.coef = <double*>resized(self.coef, room * sizeof(double))
            self.diagonal = <double*>resized(self.diagonal, room * sizeof(double))
            self.slopes = <double*>resized(self.slopes, room * sizeof(double))
            self.capacity = room
        self.coordinates[self.size], self.slots[self.size] = coordinate, slot
        self.size += 1
        return 0

    cdef void clear(self) noexcept nogil:
        self.size = 0

    cdef int anchor(self, const double* coef, const double* gradient) except -1 nogil:
        """Centre the model on a point with this gradient."""
        cdef Py_ssize_t i
        for i in range(self.size):
            self.coef[i], self.slopes[i] = coef[self.slots[i]], gradient[self.slots[i]]
        self.gain = self.remaining = 0
        return 0

    cdef double slope(self, Py_ssize_t i) noexcept nogil:
        return self.slopes[i]

    cdef void move(self, Py_ssize_t i, double value) noexcept nogil:
        self.coef[i] = value

    cdef int accelerate(self, double gain, Py_ssize_t flips) except -1 nogil:
        """Follow up a sweep that gained this much, and return what comes Next."""
        return FINISHED

    cdef void report(self, double* coef, double* gradient) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            coef[self.slots[i]], gradient[self.slots[i]] = self.coef[i], self.slopes[i]

    cdef int minimise(self, double tolerance, Py_ssize_t max_rounds) except -1 nogil:
        """Descend until `tolerance` at most is left to gain; return whether that was reached."""
        cdef Py_ssize_t i, flips
        cdef double old, new, slope, gain
        cdef const Penalty* penalty
        self.tolerance, self.rounds = tolerance, 0
        cdef int following = self.accelerate(0, 0)
        while following != FINISHED and self.rounds < max_rounds:
            gain, flips = 0, 0
            for i in range(self.size if following != SWEEP_NONE else 0):
                old, penalty = self.coef[i], &self.penalties[i]
                if self.diagonal[i] > 0:
                    if following == SWEEP_KINKS and is_smooth_at(penalty, old):
                        continue
                    slope = self.slope(i)
                    if old == 0 and fabs(slope) <= (1 + TIE) * penalty.l1:
                        continue
                    new = proximal_step(penalty, old, slope, self.diagonal[i])
                else:  # So far out that the curvature has vanished, only the penalty pulls.
                    slope = self.slope(i) if old != 0 else 0
                    new = 0 if penalty_value(penalty, old) > fabs(slope * old) else old
                if new != old:
                    self.move(i, new)
                    gain -= (new - old) * (slope + 0.5 * self.diagonal[i] * (new - old))
                    gain -= penalty_change(penalty, old, new)
                    flips += not (is_smooth_at(penalty, old) and is_smooth_at(penalty, new))
            self.gain += gain
            self.rounds += 1
            following = self.accelerate(gain, flips)
            if self.size > 100:
                pool.check_interrupt()
        return following == FINISHED
