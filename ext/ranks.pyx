"""Sweeps that need to know which row is which. A NaN score raises FloatingPointError."""

from oddsmith._kernels.buckets import partition, sample_of

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, copysign, fabs
from libc.stdint cimport uint8_t

from oddsmith._kernels.arrays cimport data_of, doubles, indices
from oddsmith._kernels.products cimport weighted_square
from oddsmith._kernels.radix cimport Item
from oddsmith._kernels.runs cimport ONE_RUN_ROWS, Runs, run_with_scratch, sort_rows
from oddsmith._kernels.scored_rows cimport new_vector, part_of, rows_of
from oddsmith._kernels.simd cimport LANES, load, store_some

cnp.import_array()

cdef enum:
    BLOCK = 1024

cdef double[4] FIRST_ROWS = [1, 2, 3, 4]

cdef struct Sorting:
    Runs runs
    double* scores
    double* tags


cdef int sort_task(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Sorting* job = <Sorting*>context
    cdef Py_ssize_t i, start = job.runs.bounds[index], stop = job.runs.bounds[index + 1]
    cdef Py_ssize_t n = sort_rows(part_of(job.runs.rows, start, stop), job.runs.scratch + slot)
    cdef const Item* items = job.runs.scratch[slot].items + n
    for i in range(n):
        job.scores[start + i], job.tags[start + i] = items[i].score, items[i].mass
    return 0


@cython.final
cdef class Ranking:
    """The scores in descending order, each with a tag.

    A tag is the row's number plus 1, negated for a negative row. It is sorted as a weight would be.
    """

    cdef Py_ssize_t n
    cdef double* scores
    cdef double* tags
    cdef tuple owners  # Of the two, each with one spare value in front.
    cdef object spare  # Like those, and free to use: fresh memory costs a fault for every page.

    def __cinit__(self, labels, scores, int n_threads):
        cdef Sorting job
        cdef Py_ssize_t i, n = len(scores)
        cdef Py_ssize_t[2] whole = [0, n]
        first, second, numbered = new_vector(n + 1), new_vector(n + 1), new_vector(n + 1)
        cdef double* numbers = doubles(numbered, n + 1) + 1
        for i from 0 <= i < n by LANES:
            store_some(numbers + i, load(FIRST_ROWS) + <double>i, n - i)
        self.n, self.owners, self.spare = n, (first, second), numbered
        self.scores = job.scores = doubles(first, n + 1) + 1
        self.tags = job.tags = doubles(second, n + 1) + 1
        job.runs = Runs(rows_of(labels, scores, None), &whole[0], 1, NULL)
        job.runs.rows.weights = numbers
        if n > ONE_RUN_ROWS:
            in_order, tags = first[1:], second[1:]
            labels, bounds = partition(
                labels, scores, numbered[1:], sample_of(scores), in_order, tags, n_threads
            )
            job.runs.rows = rows_of(labels, in_order, tags)
            job.runs.bounds, job.runs.n_runs = indices(bounds, len(bounds)), len(bounds) - 1
        run_with_scratch(sort_task, &job.runs, job.runs.n_runs, n_threads)


cdef inline Py_ssize_t row_of(double tag) noexcept nogil:
    return <Py_ssize_t>fabs(tag) - 1


def placements(labels, scores, weights, int n_threads):
    """Return the doubled area, the positives' and the negatives' total weights, and for each row
    twice the weight of the other class that outscores it, with ties counting half."""
    cdef Ranking ranking = Ranking(labels, scores, n_threads)
    cdef Py_ssize_t i, stop, start = 0, n = ranking.n
    cdef const double* counts = doubles(weights, n)
    cdef const double* tags = ranking.tags
    result = ranking.spare[1:]
    cdef double* out = doubles(result, n)
    cdef double[2] above
    cdef double count, gain, tp = 0, fp = 0, area = 0, fp_before
    with nogil:
        while start < n:
            above[0], above[1], fp_before, stop = tp, fp, fp, start
            while stop < n and ranking.scores[stop] == ranking.scores[start]:
                count = counts[row_of(tags[stop])] if counts else 1
                gain = count * (tags[stop] > 0)
                tp, fp, stop = tp + gain, fp + (count - gain), stop + 1
            above[0] += tp
            above[1] += fp
            area += (fp - fp_before) * above[0]
            for i in range(start, stop):
                out[row_of(tags[i])] = above[tags[i] > 0]
            start = stop
    return area, tp, fp, result


def paired_squares(labels, first, second, weights, scales, centres):
    """For the negatives and the positives, sum (scale * (first - second) - centre)^2."""
    cdef Py_ssize_t i, start, count, n = len(labels)
    cdef const uint8_t* is_positive = <uint8_t*>data_of(labels, cnp.NPY_BOOL, n)
    cdef const double* a = doubles(first, n)
    cdef const double* b = doubles(second, n)
    cdef const double* counts = doubles(weights, n)
    cdef double[2] scale = scales, centre = centres, sums = [0, 0]
    cdef double[BLOCK] gaps
    cdef int side
    with nogil:
        for start from 0 <= start < n by BLOCK:
            count = min(n - start, <Py_ssize_t>BLOCK)
            for side in range(2):
                for i in range(count):
                    gaps[i] = ((is_positive[start + i] != 0) == side) * (
                        scale[side] * (a[start + i] - b[start + i]) - centre[side]
                    )
                sums[side] += weighted_square(gaps, counts + start if counts else NULL, count)
    return sums[0], sums[1]


# A row's gain or cost in one outcome is `values[row * step]`.
cdef struct Amount:
    const double* values
    Py_ssize_t step


cdef inline Amount amount_of(given, Py_ssize_t n, double* single) except *:
    if isinstance(given, float):
        single[0] = given
        return Amount(single, 0)
    return Amount(doubles(given, n), 1)


cdef inline double amount_at(Amount amount, Py_ssize_t row) noexcept nogil:
    return amount.values[row * amount.step]


def profits(labels, scores, weights, list given_stakes, int n_threads):
    """Return the thresholds, and the total at each.

    The stakes are cost_fp, cost_fn, gain_tp and gain_tn: each a float, or a value for each row.
    """
    cdef Ranking ranking = Ranking(labels, scores, n_threads)
    cdef Py_ssize_t i, row, side, count, last = 0, n = ranking.n
    cdef const double* row_weights = doubles(weights, n)
    cdef Amount[4] amounts
    cdef double[4] singles
    cost_fp, cost_fn, gain_tp, gain_tn = given_stakes
    for i, given in enumerate((cost_fp, gain_tp, gain_tn, cost_fn)):
        amounts[i] = amount_of(given, n, singles + i)
    # The points take the place of the rows that they come from.
    cdef double* edges = ranking.scores - 1
    cdef double* totals = ranking.tags - 1
    cdef double* cleared = doubles(ranking.spare, n + 1)
    cdef double weight, edge = NAN, total = 0
    with nogil:
        # Summing from each end leaves no difference of large totals.
        for i in range(n, 0, -1):
            row, side = row_of(totals[i]), totals[i] > 0
            weight = copysign(row_weights[row] if row_weights else 1, totals[i])
            cleared[i], totals[i] = total, weight * amount_at(amounts[side], row)
            total -= weight * amount_at(amounts[2 + side], row)
            if weight == 0:
                edges[i] = NAN
        edges[0], totals[0], total = INFINITY, total, 0
        for i in range(1, n + 1):
            if edges[i] == edges[i]:
                last, edge, total = last + (edges[i] != edge), edges[i], total + totals[i]
                edges[last], totals[last] = edge, total + cleared[i]
    count = last + 1
    cdef cnp.PyArray_Dims shape = cnp.PyArray_Dims(<cnp.npy_intp*>&count, 1)
    for array in ranking.owners:
        cnp.PyArray_Resize(array, &shape, False, cnp.NPY_CORDER)
    return ranking.owners
