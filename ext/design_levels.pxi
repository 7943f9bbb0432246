# Part of design.pyx: a factor of few levels, as one pass over its codes for each level. Sorting
# the rows would be several times slower, since each row waits for the last one of its level.

cdef enum:
    FEW_LEVELS = 6


cdef Py_ssize_t add_few_levels(
    Design design, const int32_t* codes, Py_ssize_t first, Py_ssize_t count, double densest
) except -1:
    cdef Py_ssize_t i, size, n_rows = design.n_rows
    cdef Py_ssize_t[2] starts = [0, 0]
    cdef int32_t level, found, low = -1, high = -1
    cdef int32_t* rows
    cdef double* marks
    cdef Column* column
    check_sparse_rows(design)
    with nogil:
        for i in range(n_rows):
            low, high = min(low, codes[i]), max(high, codes[i])
    if low < -1 or high >= count:
        raise ValueError(f"code {low if low < -1 else high} is out of range")
    for level in range(count):
        found = 0
        with nogil:
            for i in range(n_rows):
                found += codes[i] == level
        if found > densest * n_rows:
            marks = <double*>design.allocate(n_rows * sizeof(double))
            with nogil:
                for i in range(n_rows):
                    marks[i] = codes[i] == level
            column = &design.columns[first + level]
            column.values, column.stride, column.ready = marks, 1, True
            continue
        rows, size = <int32_t*>design.allocate((found + 1) * sizeof(int32_t)), 0
        with nogil:
            for i in range(n_rows):
                rows[size] = i
                size += codes[i] == level
        starts[1] = size
        add_sparse(design, first + level, 1, starts, rows, NULL, densest)
    return count
