"""The exact ROC sweep: cumulative class weights at each distinct score, and the area under them.

Areas are doubled and not yet divided by the class totals. A NaN score raises FloatingPointError.
"""

from itertools import product

import numpy as np

from oddsmith._kernels.buckets import partition, sample_of
from oddsmith._kernels.pool import parallel_map

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint8_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove

from oddsmith._kernels.arrays cimport doubles, indices, resized
from oddsmith._kernels.pool cimport run
from oddsmith._kernels.radix cimport Item
from oddsmith._kernels.runs cimport ONE_RUN_ROWS, Runs, Scratch, run_with_scratch, sort_rows
from oddsmith._kernels.scored_rows cimport (
    Rows,
    backwards,
    load_items,
    new_vector,
    part_of,
    read_scores,
    rows_of,
    score_at,
)
from oddsmith._kernels.tally cimport TALLY_ROWS, tally
from oddsmith._kernels.trapezoid cimport doubled_area

cnp.import_array()

cdef enum:
    BLOCK = 256
    TASK_ROWS = 16384
    SAMPLE_STEP = 257
    FEW_ROWS = 512  # are sorted too quickly for a look at their ties to pay
    ADJACENT_COLUMNS = 8  # share cache lines in a row-major matrix

cdef uint8_t[TALLY_ROWS] ALTERNATING
for _ in range(TALLY_ROWS):
    ALTERNATING[_] = _ % 2

cdef struct Points:
    double* thresholds
    double* tp
    double* fp

# The sweep of one run of rows. Its last point is open: tied rows may still join it.
cdef struct Piece:
    double area, tp, fp
    double threshold, closed_tp, closed_fp
    Py_ssize_t n_points


cdef void sweep_block(Piece* piece, const Item* items, Py_ssize_t n, Points out) noexcept nogil:
    """Add from 1 to BLOCK descending items to a piece, and to `out` unless that is NULL."""
    cdef double[BLOCK + 2] thresholds, tps, fps
    if piece.n_points == 0:
        piece.n_points, piece.threshold = 1, items[0].score
    cdef double gain, tp = piece.tp, fp = piece.fp, threshold = piece.threshold
    cdef Py_ssize_t i, last = 1, offset = piece.n_points - 1
    tps[0], fps[0] = piece.closed_tp, piece.closed_fp
    thresholds[1], tps[1], fps[1] = threshold, tp, fp
    for i in range(n):
        last += items[i].score < threshold
        threshold = items[i].score
        gain = max(0.0, items[i].mass)
        tp += gain
        fp += gain - items[i].mass
        thresholds[last], tps[last], fps[last] = threshold, tp, fp
    piece.area += doubled_area(fps, tps, last)
    piece.threshold, piece.tp, piece.fp = threshold, tp, fp
    piece.closed_tp, piece.closed_fp = tps[last - 1], fps[last - 1]
    piece.n_points += last - 1
    if out.thresholds:
        memcpy(out.thresholds + offset, thresholds + 1, last * sizeof(double))
        memcpy(out.tp + offset, tps + 1, last * sizeof(double))
        memcpy(out.fp + offset, fps + 1, last * sizeof(double))


cdef int sweep_rows(
    Rows rows, bint descending, Scratch* scratch, Points out, Piece* result
) except -1 nogil:
    """Sweep one run of rows, which `out` may overwrite."""
    cdef Piece piece = Piece(0, 0, 0, 0, 0, 0, 0)
    cdef Item[BLOCK] block
    cdef double[TALLY_ROWS] distinct, totals
    cdef Item* in_order
    cdef Py_ssize_t n, start = 0
    if descending:
        while start < rows.n:
            n = load_items(part_of(rows, start, start + BLOCK), block)
            if n:
                sweep_block(&piece, block, n, out)
            start += BLOCK
    else:
        if rows.n > FEW_ROWS:
            n = tally(rows, distinct, totals)
            if n > 0:
                rows = Rows(<char*>&distinct[0], 8, False, &ALTERNATING[0], &totals[0], 1, n)
        n = sort_rows(rows, scratch)
        in_order = scratch.items + n
        while start < n:
            sweep_block(&piece, in_order + start, min(n - start, <Py_ssize_t>BLOCK), out)
            start += BLOCK
    piece.area += (piece.fp - piece.closed_fp) * (piece.tp + piece.closed_tp)
    result[0] = piece
    return 0


cdef bint is_descending(Rows rows) noexcept nogil:
    cdef double[BLOCK + 1] scores
    cdef Py_ssize_t i, n_falls, start = 0, step = 4
    cdef Rows part
    while start < rows.n - 1:
        part, n_falls = part_of(rows, start, start + step + 1), 0
        read_scores(part, scores)
        for i in range(1, part.n):
            n_falls += scores[i - 1] >= scores[i]
        if n_falls < part.n - 1:
            return False
        start, step = start + step, BLOCK
    return True


cdef Points shifted(Points points, Py_ssize_t offset) noexcept nogil:
    if points.thresholds:
        return Points(points.thresholds + offset, points.tp + offset, points.fp + offset)
    return points


# One curve, from runs that hold disjoint, descending ranges of scores.
cdef struct Curve:
    Runs runs
    bint presorted  # a guess, which any run may withdraw
    bint withdrawn
    Points out
    Piece* pieces
    double area, tp, fp


cdef int piece_task(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Curve* job = <Curve*>context
    cdef Py_ssize_t start = job.runs.bounds[index], stop = job.runs.bounds[index + 1]
    cdef Rows rows = part_of(job.runs.rows, start, stop)
    cdef bint descending = is_descending(rows)
    if job.presorted and not descending:
        job.withdrawn = True
    if job.withdrawn:
        return 0
    return sweep_rows(
        rows, descending, job.runs.scratch + slot, shifted(job.out, start), job.pieces + index
    )


cdef int offset_task(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Curve* job = <Curve*>context
    cdef Points points = shifted(job.out, job.runs.bounds[index])
    cdef Piece piece = job.pieces[index]
    cdef Py_ssize_t i
    for i in range(piece.n_points):
        points.tp[i] += piece.tp
        points.fp[i] += piece.fp
    return 0


cdef void total_pieces(Curve* job) noexcept nogil:
    """Add up the pieces, and leave in each the class totals of those before it."""
    cdef Piece* piece
    cdef Py_ssize_t index
    job.area = job.tp = job.fp = 0
    for index in range(job.runs.n_runs):
        piece = job.pieces + index
        job.area += piece.area + 2 * job.tp * piece.fp
        piece.tp, job.tp = job.tp, job.tp + piece.tp
        piece.fp, job.fp = job.fp, job.fp + piece.fp


cdef Py_ssize_t join_points(Curve* job, int n_threads) except -1 nogil:
    """Make the pieces' counts cumulative, close the gaps left by ties, and count the points."""
    cdef Py_ssize_t index, n_bytes, n_points = 0
    cdef Points source, target
    run(offset_task, job, job.runs.n_runs, n_threads)
    for index in range(job.runs.n_runs):
        source, target = shifted(job.out, job.runs.bounds[index]), shifted(job.out, n_points)
        if source.tp != target.tp:
            n_bytes = job.pieces[index].n_points * sizeof(double)
            memmove(target.thresholds, source.thresholds, n_bytes)
            memmove(target.tp, source.tp, n_bytes)
            memmove(target.fp, source.fp, n_bytes)
        n_points += job.pieces[index].n_points
    return n_points


cdef Py_ssize_t sweep_runs(
    Curve* job, const Py_ssize_t* bounds, Py_ssize_t n_runs, int n_threads
) except -2:
    """Return the number of points written, or -1 if rows guessed to be sorted are not."""
    job.runs.bounds, job.runs.n_runs, job.withdrawn = bounds, n_runs, False
    job.pieces = <Piece*>resized(NULL, n_runs * sizeof(Piece))
    try:
        run_with_scratch(piece_task, &job.runs, n_runs, n_threads)
        if job.withdrawn:
            return -1
        total_pieces(job)
        if not job.out.thresholds:
            return 0
        with nogil:
            return join_points(job, n_threads)
    finally:
        free(job.pieces)


cdef bint looks_sorted(Rows rows) noexcept nogil:
    rows.stride, rows.n = rows.stride * SAMPLE_STEP, rows.n // SAMPLE_STEP
    return is_descending(rows) or is_descending(backwards(rows))


cdef Py_ssize_t sweep_presorted(Curve* job, Rows rows, int n_threads) except -2:
    """Sweep rows that look sorted where they lie, cutting them only where the score falls."""
    if score_at(rows, 0) < score_at(rows, rows.n - 1):
        rows = backwards(rows)
    cdef Py_ssize_t run_rows = min(rows.n // 4 + 1, <Py_ssize_t>TASK_ROWS)
    cdef cnp.ndarray array = np.zeros(rows.n // run_rows + 2, np.intp)
    cdef Py_ssize_t* bounds = indices(array, len(array))
    cdef Py_ssize_t low, high, middle, n_runs = 0
    while bounds[n_runs] < rows.n:
        low, high = min(bounds[n_runs] + run_rows, rows.n) - 1, rows.n
        while high - low > 1:
            middle = (low + high) // 2
            if score_at(rows, middle) < score_at(rows, low):
                high = middle
            elif score_at(rows, middle) == score_at(rows, low):
                low = middle
            else:
                return -1
        n_runs += 1
        bounds[n_runs] = high
    job.runs.rows, job.presorted = rows, True
    return sweep_runs(job, bounds, n_runs, n_threads)


cdef struct Tallies:
    Rows rows
    double* scores
    double* weights
    bint failed


cdef int tally_task(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Tallies* job = <Tallies*>context
    cdef Py_ssize_t at = index * TALLY_ROWS, start = index * TASK_ROWS
    cdef Rows rows = part_of(job.rows, start, start + TASK_ROWS)
    if not job.failed and tally(rows, job.scores + at, job.weights + at) < 0:
        job.failed = True
    return 0


cdef tuple tallied(Rows rows, int n_threads):
    """Return far fewer labels, scores and weights with the same curve, or else None."""
    cdef Py_ssize_t n_tasks = (rows.n + TASK_ROWS - 1) // TASK_ROWS, size = n_tasks * TALLY_ROWS
    scores, weights = np.zeros((2, size))
    cdef Tallies job = Tallies(rows, doubles(scores, size), doubles(weights, size), False)
    with nogil:
        run(tally_task, &job, n_tasks, n_threads)
    return None if job.failed else (np.tile([False, True], size // 2), scores, weights)


cdef Py_ssize_t sweep_large(Curve* job, labels, scores, weights, points, int n_threads) except -2:
    cdef Py_ssize_t n = len(scores)
    sample = sample_of(scores)
    cdef Rows sampled = rows_of(labels[:len(sample)], sample, None)
    cdef double[TALLY_ROWS] distinct, totals
    if tally(sampled, distinct, totals) > 0:
        fewer = tallied(job.runs.rows, n_threads)
        if fewer is not None:
            return sweep_all(job, fewer[0], fewer[1], fewer[2], points, n_threads)
    # The points take the place of the rows they come from.
    new_scores = np.empty(n) if points is None else points[0][1:n + 1]
    new_weights = None
    if weights is not None:
        new_weights = np.empty(n) if points is None else points[1][1:n + 1]
    labels, bounds = partition(labels, scores, weights, sample, new_scores, new_weights, n_threads)
    job.runs.rows, job.presorted = rows_of(labels, new_scores, new_weights), False
    return sweep_runs(job, indices(bounds, len(bounds)), len(bounds) - 1, n_threads)


cdef Py_ssize_t sweep_all(Curve* job, labels, scores, weights, points, int n_threads) except -2:
    cdef Rows rows = rows_of(labels, scores, weights)
    cdef Py_ssize_t n_points
    if rows.n > TASK_ROWS // 2 and looks_sorted(rows):
        n_points = sweep_presorted(job, rows, n_threads)
        if n_points >= 0:
            return n_points
    if rows.n > ONE_RUN_ROWS:
        job.runs.rows = rows
        return sweep_large(job, labels, scores, weights, points, n_threads)
    cdef Scratch scratch = Scratch(NULL, 0)
    cdef Piece piece
    try:
        with nogil:
            if is_descending(backwards(rows)):
                sweep_rows(backwards(rows), True, &scratch, job.out, &piece)
            else:
                sweep_rows(rows, is_descending(rows), &scratch, job.out, &piece)
    finally:
        free(scratch.items)
    job.area, job.tp, job.fp = piece.area, piece.tp, piece.fp
    return piece.n_points


def area(labels, scores, weights, int n_threads):
    """Return the doubled area, and the total weights of the positives and the negatives."""
    cdef Curve job
    job.out = Points(NULL, NULL, NULL)
    sweep_all(&job, labels, scores, weights, None, n_threads)
    return job.area, job.tp, job.fp


def curve(labels, scores, weights, int n_threads):
    """Return what `area` does, and then thresholds, tp and fp, which begin with inf, 0 and 0."""
    cdef Curve job
    cdef Py_ssize_t size = len(scores) + 1
    points = thresholds, tp, fp = new_vector(size), new_vector(size), new_vector(size)
    job.out = Points(doubles(thresholds, size), doubles(tp, size), doubles(fp, size))
    job.out.thresholds[0], job.out.tp[0], job.out.fp[0] = INFINITY, 0, 0
    job.out = shifted(job.out, 1)
    size = 1 + sweep_all(&job, labels, scores, weights, points, n_threads)
    cdef cnp.PyArray_Dims shape = cnp.PyArray_Dims(<cnp.npy_intp*>&size, 1)
    for array in points:
        cnp.PyArray_Resize(array, &shape, False, cnp.NPY_CORDER)
    return job.area, job.tp, job.fp, thresholds, tp, fp


# A separate area for each column of each run.
cdef struct Table:
    Runs runs
    Py_ssize_t n_columns, column_stride, runs_per_task, columns_per_task, n_column_tasks
    double* totals


cdef int table_task(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Table* job = <Table*>context
    cdef Py_ssize_t first_run = index // job.n_column_tasks * job.runs_per_task
    cdef Py_ssize_t first_column = index % job.n_column_tasks * job.columns_per_task
    cdef Py_ssize_t group, column
    cdef double* totals
    cdef Rows rows
    cdef Piece piece
    for group in range(first_run, min(first_run + job.runs_per_task, job.runs.n_runs)):
        for column in range(first_column, min(first_column + job.columns_per_task, job.n_columns)):
            rows = part_of(job.runs.rows, job.runs.bounds[group], job.runs.bounds[group + 1])
            if rows.n <= ONE_RUN_ROWS:
                rows.scores += column * job.column_stride
                sweep_rows(rows, False, job.runs.scratch + slot, Points(NULL, NULL, NULL), &piece)
                totals = job.totals + 3 * (group * job.n_columns + column)
                totals[0], totals[1], totals[2] = piece.area, piece.tp, piece.fp
    return 0


def areas(labels, cnp.ndarray scores, weights, bounds, int n_threads):
    """Return what `area` gives, as an array of (run of rows, column of `scores`, 3)."""
    cdef Table job
    cdef Py_ssize_t n_runs = len(bounds) - 1
    job.runs = Runs(rows_of(labels, scores, weights), indices(bounds, n_runs + 1), n_runs, NULL)
    job.n_columns, job.column_stride = (<object>scores).shape[1], (<object>scores).strides[1]
    job.columns_per_task = max(
        min(job.n_columns // 16, <Py_ssize_t>ADJACENT_COLUMNS),
        1 + TASK_ROWS * n_runs // (2 * job.runs.rows.n + 1),
    )
    job.n_column_tasks = (job.n_columns + job.columns_per_task - 1) // job.columns_per_task
    job.runs_per_task = 1 + TASK_ROWS * n_runs // (1 + (<object>scores).size)
    totals = np.empty((n_runs, job.n_columns, 3))
    job.totals = doubles(totals, totals.size)
    cdef Py_ssize_t n_run_tasks = (n_runs + job.runs_per_task - 1) // job.runs_per_task
    run_with_scratch(table_task, &job.runs, n_run_tasks * job.n_column_tasks, n_threads)
    if job.runs.rows.n <= ONE_RUN_ROWS:
        return totals

    def fill_large(cell):
        rows = slice(bounds[cell[0]], bounds[cell[0] + 1])
        part = None if weights is None else weights[rows]
        totals[cell] = area(labels[rows], scores[rows, cell[1]], part, n_threads)

    large = np.flatnonzero(np.diff(bounds) > ONE_RUN_ROWS)
    # A few long columns share the threads better, and need less memory, one after another.
    outer_threads = n_threads if len(large) * job.n_columns >= 2 * n_threads else 1
    parallel_map(fill_large, product(large, range(job.n_columns)), outer_threads)
    return totals
