# Labelled, scored rows as the caller stores them, and their conversion to sortable items.
cimport numpy as cnp
from libc.stdint cimport uint8_t

from oddsmith._kernels.arrays cimport data_of, doubles
from oddsmith._kernels.radix cimport Item

cdef struct Rows:
    const char* scores
    Py_ssize_t stride  # of the scores, in bytes
    bint single  # float32 scores
    const uint8_t* labels
    const double* weights  # or NULL
    Py_ssize_t step  # of the labels and weights: 1, or -1 to read backwards
    Py_ssize_t n


cdef inline Rows rows_of(cnp.ndarray labels, cnp.ndarray scores, cnp.ndarray weights) except *:
    """View the first column of `scores`."""
    cdef int dtype = cnp.PyArray_TYPE(scores)
    if not (dtype in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64) and cnp.PyArray_ISBEHAVED_RO(scores)
            and cnp.PyArray_NDIM(scores) > 0):
        raise ValueError("a kernel expected aligned float32 or float64 scores")
    cdef Py_ssize_t n = cnp.PyArray_DIM(scores, 0)
    return Rows(
        cnp.PyArray_BYTES(scores), cnp.PyArray_STRIDE(scores, 0), dtype == cnp.NPY_FLOAT32,
        <uint8_t*>data_of(labels, cnp.NPY_BOOL, n), doubles(weights, n), 1, n,
    )


cdef inline cnp.ndarray new_vector(cnp.npy_intp size):
    return cnp.PyArray_EMPTY(1, &size, cnp.NPY_FLOAT64, 0)


cdef inline Rows part_of(Rows rows, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    rows.scores += start * rows.stride
    rows.labels += start * rows.step
    if rows.weights:
        rows.weights += start * rows.step
    rows.n = min(stop, rows.n) - start
    return rows


cdef inline Rows backwards(Rows rows) noexcept nogil:
    cdef Rows flipped = part_of(rows, rows.n - 1, rows.n)
    flipped.stride, flipped.step, flipped.n = -rows.stride, -rows.step, rows.n
    return flipped


cdef inline double score_at(Rows rows, Py_ssize_t i) noexcept nogil:
    # Adding zero turns -0.0 into 0.0, so that equal scores have equal bits.
    if rows.single:
        return (<const float*>(rows.scores + i * rows.stride))[0] + 0.0
    return (<const double*>(rows.scores + i * rows.stride))[0] + 0.0


cdef inline bint read_scores(Rows rows, double* out) noexcept nogil:
    """Copy the scores, and return whether any is NaN."""
    cdef Py_ssize_t i, n_nan = 0
    if rows.single and rows.stride == sizeof(float):
        for i in range(rows.n):
            out[i] = (<const float*>rows.scores)[i] + 0.0
    elif not rows.single and rows.stride == sizeof(double):
        for i in range(rows.n):
            out[i] = (<const double*>rows.scores)[i] + 0.0
    elif not rows.single and rows.stride == -<Py_ssize_t>sizeof(double):
        for i in range(rows.n):
            out[i] = (<const double*>rows.scores)[-i] + 0.0
    else:
        for i in range(rows.n):
            out[i] = score_at(rows, i)
    for i in range(rows.n):
        n_nan += out[i] != out[i]
    return n_nan > 0


cdef inline int refuse_nan(bint found) except -1 nogil:
    if found:
        with gil:
            raise FloatingPointError("a score is NaN")
    return 0


cdef inline bint read_masses(Rows rows, Py_ssize_t step, double* out) noexcept nogil:
    """Copy the weights, negated for the negative rows, and return whether any is zero."""
    cdef Py_ssize_t i, n_zero = 0
    for i in range(rows.n):
        out[i] = 2 * <int>(rows.labels[i * step] != 0) - 1
    for i in range(rows.n if rows.weights else 0):
        out[i] *= rows.weights[i * step]
        n_zero += out[i] == 0
    return n_zero > 0


cdef inline Py_ssize_t load_items(Rows rows, Item* items) except -1 nogil:
    """Copy the rows that have weight and return their number."""
    cdef double[256] scores, masses
    cdef Py_ssize_t i, start, n = 0
    cdef Rows part
    for start from 0 <= start < rows.n by 256:
        part = part_of(rows, start, start + 256)
        refuse_nan(read_scores(part, scores))
        if read_masses(part, 1, masses) if rows.step == 1 else read_masses(part, -1, masses):
            for i in range(part.n):
                items[n] = Item(scores[i], masses[i])
                n += masses[i] != 0
        else:
            for i in range(part.n):
                items[n + i].score, items[n + i].mass = scores[i], masses[i]
            n += part.n
    return n
