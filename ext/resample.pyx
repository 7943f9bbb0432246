"""Stratified bootstrap replicates of a curve. Rows are known only by their rank in their class,
so a replicate needs no sort: it counts the draws of each rank and adds them up."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

from oddsmith._kernels.arrays cimport data_of, doubles, indices
from oddsmith._kernels.draws cimport count_draws
from oddsmith._kernels.pool cimport run
from oddsmith._kernels.trapezoid cimport doubled_area

cnp.import_array()

cdef enum:
    BLOCK = 256

# A class's number of rows at or above each point of the curve.
cdef struct Stratum:
    const Py_ssize_t* ranks
    Py_ssize_t size

cdef struct Job:
    Stratum positives, negatives
    Py_ssize_t n_points
    const uint64_t* seeds
    uint32_t* scratch
    double* areas


cdef void draw(uint64_t state, Py_ssize_t size, uint32_t* drawn) noexcept nogil:
    """Draw `size` of `size` rows; `drawn[r]` becomes the number of draws among the first r."""
    cdef Py_ssize_t i
    cdef uint32_t total = 0
    memset(drawn, 0, (size + 1) * sizeof(uint32_t))
    count_draws(state, size, drawn + 1)
    for i in range(size + 1):
        total += drawn[i]
        drawn[i] = total


cdef void read_points(
    const Py_ssize_t* ranks, const uint32_t* drawn, Py_ssize_t n, double* counts
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        counts[i] = drawn[ranks[i]]


cdef Stratum stratum_of(ranks) except *:
    cdef Py_ssize_t n = len(ranks)
    cdef const Py_ssize_t* data = indices(ranks, n)
    return Stratum(data, data[n - 1])


def replicate(ranks, uint64_t seed):
    """Return one class's cumulative counts in one replicate. `ranks` never decreases."""
    cdef Stratum stratum = stratum_of(ranks)
    cdef Py_ssize_t n = len(ranks)
    drawn, counts = np.empty(stratum.size + 1, np.uint32), np.empty(n)
    cdef uint32_t* drawn_data = <uint32_t*>cnp.PyArray_DATA(drawn)
    cdef double* count_data = doubles(counts, n)
    with nogil:
        draw(seed, stratum.size, drawn_data)
        read_points(stratum.ranks, drawn_data, n, count_data)
    return counts


cdef int area_task(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef uint32_t* positives = job.scratch + slot * (job.positives.size + job.negatives.size + 2)
    cdef uint32_t* negatives = positives + job.positives.size + 1
    cdef double[BLOCK + 1] tp, fp
    cdef double area = 0
    cdef Py_ssize_t n, start = 0
    draw(job.seeds[2 * index], job.positives.size, positives)
    draw(job.seeds[2 * index + 1], job.negatives.size, negatives)
    while start < job.n_points:
        n = min(job.n_points - start, BLOCK + 1)
        read_points(job.positives.ranks + start, positives, n, tp)
        read_points(job.negatives.ranks + start, negatives, n, fp)
        area += doubled_area(fp, tp, n)
        start += BLOCK
    job.areas[index] = area
    return 0


def replicate_areas(positive_ranks, negative_ranks, seeds, int n_threads):
    """Return a doubled area for each row of `seeds`, which holds a seed for each class."""
    cdef Job job
    cdef Py_ssize_t n = len(seeds)
    job.positives, job.negatives = stratum_of(positive_ranks), stratum_of(negative_ranks)
    job.n_points = min(len(positive_ranks), len(negative_ranks))
    job.seeds = <uint64_t*>data_of(seeds, cnp.NPY_UINT64, 2 * n)
    scratch = np.empty((n_threads, job.positives.size + job.negatives.size + 2), np.uint32)
    areas = np.empty(n)
    job.scratch, job.areas = <uint32_t*>cnp.PyArray_DATA(scratch), doubles(areas, n)
    with nogil:
        run(area_task, &job, n, n_threads)
    return areas
