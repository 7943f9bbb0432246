from oddsmith._kernels.design cimport Design, Selection

# Works on rows `start` to `stop` of the sweep's values; may add to `summary[0]` and raise
# `summary[1]`.
ctypedef void (*Visit)(
    void* context, Py_ssize_t start, Py_ssize_t stop, double* summary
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
    double total, peak  # The visits' summary.

cdef Sweep new_sweep(Selection columns, Py_ssize_t n_outputs, double* values) noexcept nogil
cdef int sweep(Design design, Sweep* request) except -1 nogil
