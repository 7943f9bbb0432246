"""Sweeps that need to know which row is which. A NaN score raises FloatingPointError."""

import numpy as np

from oddsmith._kernels.buckets import partition, sample_of

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, copysign, fabs
from libc.stdint cimport uint8_t

from oddsmith._kernels.arrays cimport data_of, doubles, indices
from oddsmith._kernels.products cimport weighted_square
from oddsmith._kernels.radix cimport Item
from oddsmith._kernels.runs cimport ONE_RUN_ROWS, Runs, run_with_scratch, sort_rows
from oddsmith._kernels.scored_rows cimport part_of, rows_of

cnp.import_array()

cdef enum:
    BLOCK = 1024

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

    def __init__(self, labels, scores, int n_threads):
        cdef Sorting job
        self.n = len(scores)
        cdef Py_ssize_t[2] whole = [0, self.n]
        job.runs.bounds, job.runs.n_runs = whole, 1
        numbers = np.arange(self.n + 1.0)
        first, second = np.empty(self.n + 1), np.empty(self.n + 1)
        self.owners, self.spare = (first, numbers), second
        if self.n > ONE_RUN_ROWS:
            self.owners, self.spare = (first, second), numbers
        in_order, tags = self.owners[0][1:], self.owners[1][1:]
        if self.n > ONE_RUN_ROWS:
            labels, bounds = partition(
                labels, scores, numbers[1:], sample_of(scores), in_order, tags, n_threads
            )
            scores = in_order
            job.runs.bounds, job.runs.n_runs = indices(bounds, len(bounds)), len(bounds) - 1
        self.scores = job.scores = doubles(in_order, self.n)
        self.tags = job.tags = doubles(tags, self.n)
        job.runs.rows = rows_of(labels, scores, tags)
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


# What a row earns when it is flagged, and when it is cleared, and whether it counts at all.
cdef struct Stakes:
    double[BLOCK] flagged, cleared
    uint8_t[BLOCK] counts

# A row's gain or cost in one outcome is `values[row * step]`.
cdef struct Amount:
    const double* values
    Py_ssize_t step


cdef inline Amount amount_of(given, Py_ssize_t n, double* single) except *:
    if isinstance(given, float):
        single[0] = given
        return Amount(single, 0)
    return Amount(doubles(given, n), 1)


cdef void read_stakes(
    const double* tags, Py_ssize_t n, const Amount* amounts, const double* weights, Stakes* out
) noexcept nogil:
    """`amounts` holds cost_fp, gain_tp, gain_tn and cost_fn. Nothing here waits for a load."""
    cdef Py_ssize_t i, row, side
    cdef double weight
    for i in range(n):
        row, side = row_of(tags[i]), tags[i] > 0
        weight = copysign(weights[row] if weights else 1, tags[i])
        out.flagged[i] = weight * amounts[side].values[row * amounts[side].step]
        out.cleared[i] = -weight * amounts[2 + side].values[row * amounts[2 + side].step]
        out.counts[i] = weight != 0


def profits(labels, scores, weights, list given_stakes, int n_threads):
    """Return the thresholds, and the total at each.

    The stakes are cost_fp, cost_fn, gain_tp and gain_tn: each a float, or a value for each row.
    """
    cdef Ranking ranking = Ranking(labels, scores, n_threads)
    cdef Py_ssize_t i, start, count, last = 0, n = ranking.n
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
    cdef const double* in_order = ranking.scores
    cdef Stakes stakes
    cdef double edge = NAN, flagged = 0, tied = 0
    with nogil:
        for start from 0 <= start < n by BLOCK:
            count = min(n - start, <Py_ssize_t>BLOCK)
            read_stakes(totals + 1 + start, count, amounts, row_weights, &stakes)
            for i in range(count):
                if stakes.counts[i]:
                    if in_order[start + i] != edge:
                        last, edge, tied = last + 1, in_order[start + i], 0
                    flagged += stakes.flagged[i]
                    tied += stakes.cleared[i]
                    edges[last], totals[last], cleared[last] = edge, flagged, tied
        # Summing from each end leaves no difference of large totals.
        edges[0], totals[0], tied = INFINITY, 0, 0
        for i in range(last, 0, -1):
            tied += cleared[i]
            totals[i - 1] += tied
    count = last + 1
    cdef cnp.PyArray_Dims shape = cnp.PyArray_Dims(<cnp.npy_intp*>&count, 1)
    for array in ranking.owners:
        cnp.PyArray_Resize(array, &shape, False, cnp.NPY_CORDER)
    return ranking.owners
