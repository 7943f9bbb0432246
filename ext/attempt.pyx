"""One run of Newton's method from the intercepts alone, which can be resumed."""

cimport cython
cimport numpy as cnp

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
    """`start` is the intercept, or one for each output. `root` and `inflation` are as Newton's
    `covariance_root` returns them."""

    cdef readonly cnp.ndarray coef, root
    cdef readonly Likelihood likelihood
    cdef readonly Newton newton
    cdef readonly int status
    cdef readonly double inflation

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
        self.newton = Newton(self.likelihood, self.coef, frozen)
        self.newton.from_null = design.intercept and frozen is None and not loss.quadratic

    def run(self, bint want_root, Py_ssize_t every=1):
        """Return whether it converged."""
        with nogil:
            self.status = self.newton.solve(every, want_root)
        if self.status == CONVERGED and want_root:
            self.root, self.inflation = self.newton.covariance_root()
            if self.newton.rough and self.inflation > MAX_ROUGH_INFLATION:
                self.newton.rough = self.newton.from_null = False
                return self.run(want_root)
        return self.status == CONVERGED
