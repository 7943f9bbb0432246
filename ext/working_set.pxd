from oddsmith._kernels.conjugate cimport ConjugateModel
from oddsmith._kernels.design cimport Selection
from oddsmith._kernels.gram_model cimport GramModel
from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.penalty cimport Penalty


cdef class WorkingSet:
    cdef Likelihood likelihood
    cdef const Penalty* penalties  # Of each column, at lambda = 1.
    cdef GramModel gram
    cdef ConjugateModel residual
    cdef void* model  # One of those two; a plain reference could not change without the GIL.
    cdef bint uses_gram, insists_on_gram, eager
    cdef bint crowded  # Some violators had to wait.
    # The candidates. These arrays have a slot for each output and candidate.
    cdef Selection chosen  # Among all columns.
    cdef Selection columns  # In the likelihood's design, which may have no others.
    cdef Py_ssize_t n_slots
    cdef Penalty* units  # The candidates' own rows of `penalties`.
    cdef double entries_per_column
    cdef double* coef
    cdef double* gradient
    cdef char* admitted
    cdef double lam
    cdef double gain, remaining  # What the last descent gained, and what it left of the model's.
    cdef object owners

    cdef int choose_from(self, Selection chosen, Selection columns, bint eager) except -1
    cdef double total_penalty(self, const double* coef) noexcept nogil
    cdef int grow(self) except -1 nogil
    cdef int misses_any(self) except -1 nogil
    cdef int affords_gram(self, Py_ssize_t size) except -1 nogil
    cdef int shed(self) except -1 nogil
    cdef int refresh(self) except -1 nogil
    cdef void stop_at_kinks(self, const double* last) noexcept nogil
    cdef int descend(self, double tolerance) except -1 nogil
