from oddsmith._kernels.design cimport Design, Selection

cdef struct Summary:
    double value, curvature, bend  # Added up over the visits.
    double move  # The largest.

# Works on rows `start` to `stop` of the sweep's values, at most MAX_TILE of them.
ctypedef void (*Visit)(
    void* context, Py_ssize_t start, Py_ssize_t stop, Summary* summary
) noexcept nogil

# Up to three stages. Each is skipped when its pointer is NULL.
cdef struct Sweep:
    Selection columns
    Py_ssize_t n_outputs
    Py_ssize_t every  # Read each this-many-th band of rows; 1 unless all columns are dense.
    double* values  # A row of `n_rows` for each output.
    const double* coef  # values = coef X'
    Visit visit
    void* context
    double* products  # products = values X
    double* squares  # With products: squares = values[0] (X * X)
    Summary summary

cdef Sweep new_sweep(Selection columns, Py_ssize_t n_outputs, double* values) noexcept nogil
cdef int sweep(Design design, Sweep* request) except -1 nogil
