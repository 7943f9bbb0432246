"""A maximum of the likelihood, and the way from it to the numbers that a user sees.

This is compiled because, in Python, it would take a third of a small fit's time.
"""

cimport cython
cimport numpy as cnp
from cpython.type cimport PyType_GenericNew
from libc.math cimport NAN, isnan, sqrt
from libc.string cimport memcpy

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.attempt cimport Attempt
from oddsmith._kernels.design cimport Design
from oddsmith._kernels.frozen cimport read_only
from oddsmith._kernels.loss cimport Loss

from oddsmith._errors import ConvergenceError, require_memory
from oddsmith._kernels.elementwise import row_lengths
from oddsmith._kernels.pool import thread_count

cnp.import_array()

cdef extern from "Python.h":
    int PyObject_GenericSetDict(object, object, void*) except -1

MAX_INFLATION = 1e6  # Beyond this, normal equations cost standard errors their eighth digit.


@cython.final
cdef class Basis:
    """The columns that a fit is solved in. `transform` takes their coefficients to the user's.

    None is the identity. The last `n_computed` columns are residuals: unlike the user's, their
    zeros are not exact.
    """

    cdef readonly object matrix, transform, aliased
    cdef readonly Design design
    cdef readonly Py_ssize_t n_computed

    def __cinit__(
        self, matrix, Design design not None, transform=None, aliased=None, Py_ssize_t n_computed=0
    ):
        self.matrix, self.design, self.transform = matrix, design, transform
        self.aliased, self.n_computed = aliased, n_computed

    def to_user(self, coef):
        """Convert, and perhaps overwrite, coefficients that lie along the second last axis."""
        coef = self.design.unshift(coef, coef.shape[coef.ndim - 1])
        return coef if self.transform is None else self.transform @ coef

    cpdef cnp.ndarray user_coefficients(self, cnp.ndarray coef):
        """Convert a copy of coefficients that have a row for each output."""
        cdef Py_ssize_t size = cnp.PyArray_SIZE(<cnp.ndarray?>coef)
        cdef const double* given = doubles(coef, size)
        cdef cnp.ndarray copy = cnp.PyArray_SimpleNew(coef.ndim, coef.shape, cnp.NPY_FLOAT64)
        memcpy(doubles(copy, size), given, size * sizeof(double))
        if self.design.shifted:
            self.design.unshift(copy, 1)
        return copy if self.transform is None else copy @ self.transform.T


@cython.final
cdef class Estimate:
    """An optimum in the coordinates of `basis.design`.

    `coef` has a row for each output. `root` has a row for each entry of `coef`, and
    `root @ root.T` is the inverse of the information. `loss` leaves out separated outcomes.
    """

    cdef readonly Basis basis
    cdef readonly Loss loss
    cdef readonly cnp.ndarray coef, root
    cdef readonly double value, null_value
    cdef readonly int iterations
    cdef readonly object separation
    cdef readonly bint is_regular  # Every coefficient is finite.

    def __cinit__(
        self, Basis basis not None, Loss loss not None, cnp.ndarray coef not None,
        cnp.ndarray root, double value, double null_value, int iterations, separation=None,
    ):
        self.basis, self.loss, self.coef, self.root = basis, loss, coef, root
        self.value, self.null_value, self.iterations = value, null_value, iterations
        self.separation, self.is_regular = separation, separation is None and basis.aliased is None

    cpdef root_for_user(self, root):
        """Convert, and perhaps overwrite, a root of the covariance of `coef`."""
        if self.basis.transform is not None:
            root = self.basis.to_user(root.reshape(*(<object>self.coef).shape, -1))
            return root.reshape(root.shape[0] * root.shape[1], -1)
        return self.basis.design.unshift(root, root.shape[1]) if self.basis.design.shifted else root

    cpdef cnp.ndarray coefficients(self, double level):
        """Return a Model's finite coefficients. `level` belongs to the intercept."""
        cdef cnp.ndarray coef = self.basis.user_coefficients(self.coef)
        if level:
            doubles(coef, cnp.PyArray_SIZE(coef))[0] += level
        return read_only(coef.T if self.loss.coupled else cnp.PyArray_Ravel(coef, cnp.NPY_CORDER))

    def fields(
        self, problem, family, double level, double floor, n_obs, other_root=None, double scale=1
    ):
        """Return the fields of a Fit that follow from this estimate, whose root it uses up.

        `floor` is the loss of a perfect fit, and `scale` multiplies the weights. `other_root`
        replaces the root, and includes the dispersion.
        """
        cdef Py_ssize_t rank = cnp.PyArray_SIZE(self.coef)
        cdef double value = scale * max(self.value, floor), spare = <double>n_obs - rank
        cdef double dispersion = 1
        if self.loss.quadratic:
            dispersion = 2 * value / spare if spare > 0 else NAN
        root = self.root if other_root is None else other_root
        if root is not None:
            root = self.root_for_user(root)
            if dispersion != 1 and other_root is None:
                root *= sqrt(dispersion)
        cdef dict fields = BLANK.copy()
        fields["coef"], fields["_root"] = self.coefficients(level), root
        fields["deviance"] = 2 * (value - scale * floor)
        fields["null_deviance"] = 2 * scale * max(self.null_value - floor, 0)
        fields["n_obs"], fields["rank"], fields["dispersion"] = n_obs, rank, dispersion
        fields["iterations"], fields["firth"] = self.iterations, False
        fields["recipe"], fields["_family"] = problem.recipe, family
        fields["n_dropped"] = problem.n_dropped
        if self.is_regular and not (root is None or self.loss.coupled or isnan(dispersion)):
            fields["se"] = read_only(row_lengths(root))
        return fields


# A copy of this is quicker to fill than a dictionary that has to grow.
cdef dict BLANK = dict.fromkeys([
    "coef", "recipe", "_family", "deviance", "null_deviance", "loglik", "n_obs", "rank",
    "dispersion", "iterations", "firth", "_root", "n_dropped",
])


def with_fields(type kind not None, dict fields not None):
    """Make an object that takes over `fields`. A frozen dataclass's constructor is slow."""
    result = PyType_GenericNew(kind, (), None)
    PyObject_GenericSetDict(result, fields, NULL)
    return result


cpdef null_intercepts(target):
    """Fit the intercepts alone. Without an offset, the target's start is that fit already."""
    cdef Loss loss = <Loss?>target.loss
    if loss.row_offset is None:
        return target.start
    cdef Attempt attempt = Attempt(Design(((), loss.n_rows, 0), True, 1), loss, target.start)
    attempt.newton.watch_divergence = False
    if not attempt.run(False):
        raise ConvergenceError("the offset is too extreme: even the intercept cannot be fitted")
    return attempt.coef[:, 0]


def first_estimate(
    problem, target, bint firth, bint want_root, n_threads, bint whole, bint as_bread
):
    """Run at full speed. Also return the Attempt, if its estimate cannot be trusted.

    `whole` is as for a Design. `as_bread` says that the root is for a sandwich.
    """
    cdef Loss loss = <Loss?>target.loss
    matrix, intercept = problem.matrix, problem.recipe.intercept
    cdef Py_ssize_t size = (<Py_ssize_t>matrix.n_columns + <bint>intercept) * loss.n_outputs
    if size > 1000:
        require_memory(
            48.0 * size * size, f"an unpenalised fit of {size:,} coefficients",
            "; om.path and om.elastic_net need no such matrix",
        )
    # Threads would not help a fit this small, and asking the system for its cores costs it 2%.
    if n_threads is None and not firth and <double>loss.n_rows * (size + 20) * max(size, 4) < 48e4:
        n_threads = 1
    else:
        n_threads = thread_count(n_threads)
    design = Design(matrix, intercept, n_threads, True, loss.row_weights, whole)
    cdef Attempt first = Attempt(design, loss, null_intercepts(target) if intercept else 0.0, firth)
    if as_bread:  # A sandwich doubles the root's error.
        first.newton.certified_move /= 2
    cdef bint is_sound = first.run(want_root, target.informative)
    found = Estimate.__new__(
        Estimate, Basis.__new__(Basis, matrix, design), loss, first.coef, first.root, first.value,
        first.null_value, first.iterations,
    )
    return found, None if is_sound and first.inflation <= <double>MAX_INFLATION else first
