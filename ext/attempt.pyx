"""One run of Newton's method from the intercepts alone, which can be resumed."""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN, isnan

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.design cimport Design
from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.loss cimport Loss
from oddsmith._kernels.newton cimport CONVERGED, Newton

from oddsmith._kernels.firth import Firth

cnp.import_array()

# Beyond this variance inflation, single precision costs standard errors their seventh digit.
cdef double MAX_ROUGH_INFLATION = 30


@cython.final
cdef class Attempt:
    """`start` is the intercept, or one for each output.

    `root` and `inflation` are as Newton's `covariance_root` returns them. `null_value` is the loss
    at the start, and `value` the last; neither includes Firth's penalty.
    """

    def __init__(
        self, Design design not None, Loss loss not None, start, bint firth=False, frozen=None
    ):
        cdef cnp.npy_intp[2] shape = [loss.n_outputs, design.n_columns]
        self.coef = cnp.PyArray_ZEROS(2, shape, cnp.NPY_FLOAT64, 0)
        cdef double* coef = doubles(self.coef, shape[0] * shape[1])
        cdef Py_ssize_t k
        for k in range(shape[0] if design.intercept else 0):
            coef[k * shape[1]] = start[k] if isinstance(start, cnp.ndarray) else start
        self.likelihood = Firth(design, loss) if firth else Likelihood(design, loss)
        self.loss, self.start, self.null_value = loss, start, NAN
        self.newton = Newton(self.likelihood, self.coef, frozen)
        self.newton.from_null = design.intercept and frozen is None and not loss.quadratic

    cpdef bint run(self, bint want_root, double informative=0) except -1:
        """Return whether it converged. `informative` is a Target's; with it, a tall problem starts
        from a sample."""
        cdef Likelihood likelihood = self.likelihood
        cdef Py_ssize_t every = sample_spacing(likelihood, informative)
        cdef bint intercept = likelihood.design.intercept, penalised = not likelihood.exact_hessian
        if isnan(self.null_value) and (every > 1 or penalised):
            self.null_value = likelihood.value_at(
                self.coef[:, :intercept].copy(), cnp.PyArray_Arange(0, intercept, 1, cnp.NPY_INTP)
            )
        with nogil:
            self.status = self.newton.solve(every, want_root)
        if isnan(self.null_value):
            self.null_value = self.newton.start_value
        self.value = self.newton.value
        self.iterations += self.newton.iterations + 1
        if self.status != CONVERGED:
            return False
        if want_root:
            self.root, self.inflation = self.newton.covariance_root()
            if self.newton.rough and self.inflation > MAX_ROUGH_INFLATION:
                self.newton.rough = self.newton.from_null = False
                return self.run(want_root)
        if penalised:
            self.value = likelihood.value_at(self.coef)
        return True


cdef Py_ssize_t sample_spacing(Likelihood likelihood, double informative):
    """Start from 1 row in this many: at best 30 informative rows for each column, at least 12."""
    if likelihood.design.n_rows < 16_000 or likelihood.loss.quadratic or not informative:
        return 1
    cdef double rows = max(30 * likelihood.design.n_columns / informative, 2000)
    cdef Py_ssize_t every = <Py_ssize_t>min(likelihood.design.n_rows / rows, 32)
    if every >= 4:
        return every
    return 4 if likelihood.design.n_rows >= 4 * 0.4 * rows else 1
