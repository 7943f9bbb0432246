"""Single passes over columns of input: their range, their two labels, and how they lie."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, fabsf
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport labs
from libc.string cimport memcpy

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.integers cimport excess, small_to_double
from oddsmith._kernels.products cimport dot

cnp.import_array()

cdef extern from *:
    Py_ssize_t PyArray_CountNonzero(cnp.ndarray) except -1

ctypedef fused number:
    double
    float
    int64_t
    int32_t
    int8_t

ctypedef fused mark:
    uint8_t
    double

ctypedef fused real:
    double
    float

cdef enum:
    PIECE = 1024  # Summing in pieces keeps the rounding small.
    BAND = 8192  # Rows that one task scans.
    SHORT = 512  # Up to this many rows, a column costs less to copy than to keep apart.

cdef double[PIECE] ONES
for _ in range(PIECE):
    ONES[_] = 1

# Evenly spaced columns of one array. Strides are in bytes.
cdef struct Run:
    char* data
    cnp.npy_intp[2] shape
    cnp.npy_intp[2] strides
    int dtype
    double limit
    bint is_finite


def all_at_least(cnp.ndarray values not None, double floor):
    """Say whether every float64 value is finite and no less than `floor`."""
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(values), n_good = 0
    cdef const double* x = doubles(values, n)
    with nogil:
        for i in range(n):
            n_good += (x[i] >= floor) & (x[i] < INFINITY) & (x[i] > -INFINITY)
    return n_good == n


def weighted_sum(cnp.ndarray values not None, cnp.ndarray weights):
    """Add up float64 values, times `weights` unless that is None."""
    cdef Py_ssize_t start, n = cnp.PyArray_SIZE(values)
    cdef const double* x = doubles(values, n)
    cdef const double* w = doubles(weights, n)
    cdef double result = 0
    with nogil:
        for start from 0 <= start < n by PIECE:
            result += dot(x + start, w + start if w else <double*>ONES, min(n - start, <long>PIECE))
    return result


cdef bint mark_high(
    const number* y, Py_ssize_t n, number low, number high, mark* is_high
) noexcept nogil:
    """Say whether every value is one of the two. `is_high` may be NULL."""
    cdef Py_ssize_t i, n_known = 0
    cdef uint8_t is_other = 0
    if mark is uint8_t:
        for i in range(n):
            is_high[i] = y[i] == high
            is_other |= (y[i] != high) & (y[i] != low)
        return not is_other
    else:
        for i in range(n):
            if is_high:
                is_high[i] = 1.0 if y[i] == high else 0.0
            n_known += (y[i] == high) | (y[i] == low)
        return n_known == n


cdef object split(const number* y, cnp.ndarray given, bint as_floats):
    cdef cnp.npy_intp i, n = cnp.PyArray_SIZE(given)
    cdef number low = y[0], high = y[0]
    for i in range(n):
        if y[i] != low:
            low, high = min(low, y[i]), max(low, y[i])
            break
    if not -INFINITY < <double>low or not <double>high < INFINITY or low == high:
        return None
    cdef cnp.ndarray marks = given
    cdef void* out = NULL
    cdef bint has_two
    if not (as_floats and number is double and low == 0 and high == 1):
        marks = cnp.PyArray_EMPTY(1, &n, cnp.NPY_FLOAT64 if as_floats else cnp.NPY_BOOL, 0)
        out = cnp.PyArray_DATA(marks)
    with nogil:
        if as_floats:
            has_two = mark_high(y, n, low, high, <double*>out)
        else:
            has_two = mark_high(y, n, low, high, <uint8_t*>out)
    return (marks, (low, high)) if has_two else None


def split_two_values(cnp.ndarray y not None, bint as_floats=False):
    """Return (mask of the larger value, (smaller, larger)) if `y` has exactly two finite values.

    Otherwise, or for an unusual dtype, return None. With `as_floats` the mask is float64. It may
    be `y` itself.
    """
    cdef int dtype = cnp.PyArray_TYPE(y)
    if y.ndim != 1 or y.shape[0] == 0 or not cnp.PyArray_ISNOTSWAPPED(y):
        return None
    if not cnp.PyArray_ISCARRAY_RO(y):
        y = y.copy()
    cdef void* data = cnp.PyArray_DATA(y)
    if dtype == cnp.NPY_FLOAT64:
        return split(<double*>data, y, as_floats)
    if dtype == cnp.NPY_FLOAT32:
        return split(<float*>data, y, as_floats)
    if cnp.PyArray_EquivTypenums(dtype, cnp.NPY_INT64):
        return split(<int64_t*>data, y, as_floats)
    if dtype == cnp.NPY_INT32:
        return split(<int32_t*>data, y, as_floats)
    if dtype == cnp.NPY_INT8:
        return split(<int8_t*>data, y, as_floats)
    if dtype == cnp.NPY_BOOL and 0 < PyArray_CountNonzero(y) < y.shape[0]:
        return cnp.PyArray_Cast(y, cnp.NPY_FLOAT64) if as_floats else y, (False, True)
    return None


cpdef bint is_kernel_ready(cnp.ndarray array) except -1:
    """Say whether the kernels can read a dense array where it lies."""
    if array is None:
        raise TypeError("expected an array")
    return (cnp.PyArray_TYPE(array) in (cnp.NPY_FLOAT64, cnp.NPY_FLOAT32)
            and cnp.PyArray_ISBEHAVED_RO(array))


cdef bint is_int64(cnp.ndarray array) noexcept:
    return (cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), cnp.NPY_INT64)
            and cnp.PyArray_ISONESEGMENT(array) and cnp.PyArray_ISBEHAVED_RO(array))


cdef bint widen(cnp.ndarray whole, double* out) noexcept:
    """Convert contiguous int64, and say whether all are under 2**51."""
    cdef const int64_t* values = <int64_t*>cnp.PyArray_DATA(whole)
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(whole)
    cdef uint64_t spread = 0
    with nogil:
        for i in range(n):
            spread |= excess(values[i])
            out[i] = small_to_double(values[i])
    return not spread


def clean_response(cnp.ndarray X not None, cnp.ndarray y not None, family):
    """Return `y` as floats and its classes, if it and X's type and shape need no message."""
    if not (X.ndim == 2 and y.ndim == 1 and y.shape[0] == X.shape[0] and cnp.PyArray_SIZE(X)
            and is_kernel_ready(X)):
        return None
    if family == "binomial":
        return split_two_values(y, True)
    if family not in ("gaussian", "poisson"):
        return None
    if cnp.PyArray_TYPE(y) in (cnp.NPY_FLOAT64, cnp.NPY_FLOAT32, cnp.NPY_INT32):
        y = cnp.PyArray_FROM_OTF(y, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)
    else:
        y = exact_floats(y)
    if y is None or not all_at_least(y, 0.0 if family == "poisson" else -INFINITY):
        return None
    return y, None


def exact_floats(cnp.ndarray whole not None):
    """Convert contiguous int64 to float64. Return None for anything else, or from 2**51 on."""
    if not is_int64(whole):
        return None
    cdef bint is_fortran = not cnp.PyArray_ISCARRAY_RO(whole)
    result = cnp.PyArray_EMPTY(whole.ndim, whole.shape, cnp.NPY_FLOAT64, is_fortran)
    return result if widen(whole, <double*>cnp.PyArray_DATA(result)) else None


# Lines of contiguous integers, some bytes apart, and where they go.
cdef struct Lines:
    const char* data
    float* out
    Py_ssize_t count, length, gap, per_task
    bint is_exact


cdef int narrow_lines(void* context, Py_ssize_t task, int slot) except -1 nogil:
    cdef Lines lines = (<Lines*>context)[0]
    cdef Py_ssize_t i, line, first = task * lines.per_task, length = lines.length
    cdef Py_ssize_t count = min(lines.per_task, lines.count - first) * lines.is_exact
    cdef const int64_t* values
    cdef float* out
    cdef uint64_t spread = 0
    if lines.gap == 8 * length:
        count, length = 1, count * length
    for line in range(first, first + count):
        values = <const int64_t*>(lines.data + line * lines.gap)
        out = lines.out + line * lines.length
        for i in range(length):
            spread |= <uint64_t>values[i] + (1 << 24)
            out[i] = <int32_t>values[i]
    if spread >> 25:
        (<Lines*>context).is_exact = False
    return 0


def exact_singles(cnp.ndarray whole not None, int n_threads=1):
    """Convert a matrix of small integers to float32, which takes half the room of float64.

    Return None if that might round, or if it is of an unusual type or layout.
    """
    if whole.ndim != 2 or not (cnp.PyArray_ISINTEGER(whole) or cnp.PyArray_ISBOOL(whole)):
        return None
    if cnp.PyArray_ITEMSIZE(whole) <= 2:
        return whole.astype("f")
    cdef int along = whole.strides[0] != 8 or whole.shape[0] == 1
    if not (cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(whole), cnp.NPY_INT64)
            and cnp.PyArray_ISBEHAVED_RO(whole) and whole.strides[along] == 8):
        return None
    result = cnp.PyArray_EMPTY(2, whole.shape, cnp.NPY_FLOAT32, not along)
    cdef Lines lines = Lines(
        cnp.PyArray_BYTES(whole), <float*>cnp.PyArray_DATA(result), whole.shape[1 - along],
        whole.shape[along], whole.strides[1 - along], 8 * BAND // (whole.shape[along] + 1) + 1,
        True,
    )
    with nogil:
        pool.run(narrow_lines, &lines, (lines.count - 1) // lines.per_task + 1, n_threads)
    return result if lines.is_exact else None


cdef bint start_run(Run* run, object block) except -1:
    """Describe a float vector or matrix; return False for anything else."""
    if not (cnp.PyArray_Check(block) and is_kernel_ready(block)):
        return False
    cdef cnp.ndarray array = <cnp.ndarray>block
    if array.ndim not in (1, 2):
        return False
    run.data, run.dtype = cnp.PyArray_BYTES(array), cnp.PyArray_TYPE(array)
    run.shape[0], run.strides[0] = array.shape[0], array.strides[0]
    run.shape[1] = array.shape[1] if array.ndim == 2 else 1
    run.strides[1] = array.strides[1] if array.ndim == 2 else cnp.PyArray_ITEMSIZE(array)
    return True


cdef Py_ssize_t extend_run(Run* run, list blocks, Py_ssize_t first) except -1:
    """Take in the blocks that continue `blocks[first]`, and return the place after the last."""
    # A shared base keeps all of the memory alive through the first block.
    cdef void* base = cnp.PyArray_BASE(blocks[first])
    cdef Py_ssize_t step, at = first + 1
    cdef Run other
    while base and at < len(blocks) and start_run(&other, blocks[at]):
        step = other.data - run.data if run.shape[1] == 1 else run.strides[1]
        if not (
            cnp.PyArray_BASE(blocks[at]) == base and other.dtype == run.dtype
            and other.shape[0] == run.shape[0] and other.strides[0] == run.strides[0]
            and other.data - run.data == step * run.shape[1]
            and (other.shape[1] == 1 or other.strides[1] == step)
        ):
            break
        run.shape[1] += other.shape[1]
        run.strides[1] = step
        at += 1
    return at


cpdef tuple joined(list blocks):
    """Make float vectors 2-D, and merge neighbours that are evenly spaced columns of one array."""
    cdef list merged = []
    cdef Py_ssize_t at = 0
    cdef Run run
    while at < len(blocks):
        block = blocks[at]
        if not start_run(&run, block):
            merged.append(block)
            at += 1
            continue
        at = extend_run(&run, blocks, at)
        view = cnp.PyArray_New(
            cnp.ndarray, 2, run.shape, run.dtype, run.strides, run.data, 0, 0, None
        )
        cnp.set_array_base(view, block)
        merged.append(view)
    return tuple(merged)


cdef object stacked(list columns, Py_ssize_t n_rows):
    """Copy vectors into one float64 block, or return None if that might round."""
    cdef cnp.npy_intp[2] shape = [n_rows, len(columns)]
    cdef cnp.ndarray column, block = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, True)
    cdef double* out = <double*>cnp.PyArray_DATA(block)
    for column in columns:
        if cnp.PyArray_TYPE(column) == cnp.NPY_FLOAT64 and cnp.PyArray_ISCARRAY_RO(column):
            memcpy(out, cnp.PyArray_DATA(column), n_rows * sizeof(double))
        elif is_kernel_ready(column) or cnp.PyArray_ITEMSIZE(column) < 8:
            place = cnp.PyArray_SimpleNewFromData(1, shape, cnp.NPY_FLOAT64, out)
            cnp.PyArray_CopyInto(place, column)
        elif not (is_int64(column) and widen(column, out)):
            return None
        out += n_rows
    return block


def dense_blocks(list columns not None, Py_ssize_t n_rows):
    """Return vectors of integers or floats as the blocks of a matrix. Long floats are not copied.

    Return None if any is something else, or needs a closer look before it is converted.
    """
    for column in columns:
        if not (
            type(column) is cnp.ndarray and (<cnp.ndarray>column).ndim == 1
            and (<cnp.ndarray>column).shape[0] == n_rows
            and (cnp.PyArray_ISINTEGER(column) or cnp.PyArray_ISFLOAT(column))
        ):
            return None
    cdef Run run
    if not columns or start_run(&run, columns[0]) and extend_run(&run, columns, 0) == len(columns):
        return joined(columns)
    if n_rows <= SHORT:
        block = stacked(columns, n_rows)
        return None if block is None else (block,)
    cdef list blocks = [c if is_kernel_ready(c) else stacked([c], n_rows) for c in columns]
    return None if any([block is None for block in blocks]) else joined(blocks)


cdef inline bint is_under(real value, real limit) noexcept nogil:
    if real is double:
        return fabs(value) < limit
    else:
        return fabsf(value) < limit


cdef bint is_finite(const real* values, const Run* run) noexcept nogil:
    cdef bint by_rows = run.shape[1] > 1 and labs(run.strides[1]) < labs(run.strides[0])
    cdef Py_ssize_t i, count = run.shape[by_rows], n_lines = run.shape[not by_rows], n_good = 0
    cdef Py_ssize_t step = run.strides[by_rows] // <Py_ssize_t>sizeof(real)
    cdef Py_ssize_t gap = run.strides[not by_rows] // <Py_ssize_t>sizeof(real)
    if step == 1 and gap == count:
        count, n_lines = count * n_lines, 1
    cdef Py_ssize_t _
    cdef real limit = run.limit
    for _ in range(n_lines):
        if step == 1:
            for i in range(count):
                n_good += is_under(values[i], limit)
        else:
            for i in range(count):
                n_good += is_under(values[i * step], limit)
        values += gap
    return n_good == count * n_lines


cdef int scan_band(void* context, Py_ssize_t band, int slot) except -1 nogil:
    cdef Run part = (<Run*>context)[0]
    cdef char* data = part.data + band * BAND * part.strides[0]
    part.shape[0] = min(part.shape[0] - band * BAND, <Py_ssize_t>BAND)
    if not (
        is_finite(<double*>data, &part) if part.dtype == cnp.NPY_FLOAT64
        else is_finite(<float*>data, &part)
    ):
        (<Run*>context).is_finite = False
    return 0


cdef bint has_every_code(cnp.ndarray codes) except -1:
    if cnp.PyArray_TYPE(codes) != cnp.NPY_INT32 or not cnp.PyArray_ISCARRAY_RO(codes):
        return False
    cdef const int32_t* values = <int32_t*>cnp.PyArray_DATA(codes)
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(codes)
    cdef int32_t signs = 0
    with nogil:
        for i in range(n):
            signs |= values[i]
    return signs >= 0


def are_complete(list columns not None, int n_threads=1, double limit=INFINITY):
    """Say that no array or `Factor` has a missing value, or a float as large as `limit`.

    False may mean unknown.
    """
    cdef Py_ssize_t at = 0
    cdef bint is_clean = True
    cdef Run run
    while is_clean and at < len(columns):
        column = columns[at]
        if start_run(&run, column):
            at = extend_run(&run, columns, at)
            run.is_finite, run.limit = True, limit
            with nogil:
                pool.run(scan_band, &run, (run.shape[0] + BAND - 1) // BAND, n_threads)
            is_clean = run.is_finite
            continue
        if isinstance(column, tuple):
            is_clean = has_every_code(<cnp.ndarray?>column[0])
        else:
            is_clean = cnp.PyArray_ISINTEGER(<cnp.ndarray?>column) or cnp.PyArray_ISBOOL(column)
        at += 1
    return is_clean
