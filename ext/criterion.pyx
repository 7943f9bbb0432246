"""The information criterion, as `Fit` has it, of each model that a search visits."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, M_PI, exp, log

from oddsmith._kernels.arrays cimport doubles

cnp.import_array()


cdef cnp.ndarray as_vector(values):
    return cnp.PyArray_FROM_OT(values, cnp.NPY_FLOAT64)


@cython.final
cdef class Criterion:
    """For `n` observations, whose models have losses from `floor` up to about `null_loss`.

    `base` is the log likelihood at a loss of zero, or None for the Gaussian family.
    """

    cdef str name
    cdef double n, floor, least_loss, constant, price
    cdef bint is_gaussian, is_corrected

    def __init__(self, str name, double n, base, double floor, double null_loss):
        self.name, self.n, self.floor, self.is_gaussian = name, n, floor, base is None
        self.price, self.is_corrected = log(n) if name == "bic" else 2, name == "aicc"
        self.constant = n * (log(4 * M_PI / n) + 1) if base is None else -2 * base
        # Exact Gaussian fits tie, whatever rounding has left of their residuals.
        self.least_loss = max(1e-24 * null_loss, 1e-300)

    cpdef double score(self, double loss, double rank) noexcept:
        cdef double n = self.n, k = rank, misfit = 2 * loss
        if self.is_gaussian:
            k, misfit = rank + 1, n * log(max(loss, self.least_loss)) if rank < n else INFINITY
        if self.is_corrected:
            misfit += 2 * k * (k + 1) / (n - k - 1) if n - k > 1 else INFINITY
        return self.constant + misfit + self.price * k

    def charges(self, Py_ssize_t least_rank, Py_ssize_t most_rank):
        """For each rank, the factor on a Gaussian loss that orders models as the criterion does."""
        cdef double least = min(self.score(0, least_rank) / self.n, 1e300)
        cdef Py_ssize_t rank
        return [
            exp(min(self.score(0, rank) / self.n - least, 600.0))
            for rank in range(least_rank, most_rank + 1)
        ]

    def ranked(self, list models):
        """Turn each (terms, loss, rank) into (score, size, terms, loss, rank), and sort them."""
        return sorted([
            (self.score(loss, rank), terms.bit_count(), terms, loss, rank)
            for terms, loss, rank in models
        ])

    def columns(self, tuple losses, tuple ranks):
        """Return the columns of a table of models."""
        cdef Py_ssize_t i, count = len(losses)
        k, deviance, scores = as_vector(ranks), as_vector(losses), as_vector(losses)
        cdef const double* rank = doubles(k, count)
        cdef double* misfit = doubles(deviance, count)
        cdef double* score = doubles(scores, count)
        for i in range(count):
            score[i] = self.score(misfit[i], rank[i])
            misfit[i] = 2 * max(misfit[i] - self.floor, 0.0)
        return {"k": k, "deviance": deviance, self.name: scores}
