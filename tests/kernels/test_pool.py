import os
import threading

import numpy as np
import pytest

from oddsmith._kernels.pool import parallel_map, thread_count


@pytest.mark.parametrize("n_threads", [1, 2, 5])
@pytest.mark.parametrize("count", [0, 1, 2, 1000])
def test_each_item_is_done_once_and_results_keep_their_order(count, n_threads):
    seen = []

    def square(item):
        seen.append(item)
        return item * item

    assert parallel_map(square, range(count), n_threads) == [i * i for i in range(count)]
    assert sorted(seen) == list(range(count))


@pytest.mark.parametrize("n_threads", [1, 2, 4])
def test_exactly_n_threads_work_at_once(n_threads):
    parallel_map(abs, range(8), 8)
    barrier = threading.Barrier(n_threads, timeout=120)

    def meet(_):
        barrier.wait()
        return threading.get_ident()

    workers = set(parallel_map(meet, range(5 * n_threads), n_threads))
    assert len(workers) == n_threads and threading.get_ident() in workers


def test_runs_nest():
    def row(i):
        return parallel_map(lambda j: i * j, range(20), 3)

    assert parallel_map(row, range(20), 3) == np.outer(range(20), range(20)).tolist()


def test_a_workers_error_reaches_the_caller_and_stops_the_rest():
    caller, failed, seen = threading.get_ident(), threading.Event(), []

    def task(item):
        seen.append(item)
        if threading.get_ident() != caller:
            failed.set()
            raise KeyError("from the worker")
        failed.wait(120)

    with pytest.raises(KeyError, match="from the worker") as caught:
        parallel_map(task, range(1_000_000), 2)
    assert caught.traceback[-1].name == "task" and len(seen) < 1_000_000
    assert parallel_map(abs, [-1, -2], 2) == [1, 2]


def test_the_first_error_wins_over_the_cancellations_it_causes():
    barrier = threading.Barrier(2, timeout=120)

    def task(item):
        barrier.wait()
        while item:
            parallel_map(abs, [1, 2], 1)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        parallel_map(task, [0, 1], 2)


def test_work_goes_on_when_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert parallel_map(abs, range(-300, 0), 256) == list(range(300, 0, -1))


def test_thread_count():
    assert (thread_count(3), thread_count(np.int64(2)), thread_count(10**30)) == (3, 2, 256)
    for bad, error in (0, ValueError), (-1, ValueError), (2.0, TypeError), (True, TypeError):
        with pytest.raises(error, match="n_threads must be a positive integer"):
            thread_count(bad)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux's affinity calls")
def test_the_default_follows_the_cores_that_the_process_may_use():
    allowed = os.sched_getaffinity(0)
    assert thread_count(None) == len(allowed)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert thread_count(None) == 1
    finally:
        os.sched_setaffinity(0, allowed)
