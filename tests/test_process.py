"""How the library behaves inside a larger program: threads, processes, signals and memory."""

import ast
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np
import process_jobs
import pytest
from cases import logit_case
from joblib import Parallel, delayed, parallel_config
from numpy.lib.stride_tricks import sliding_window_view
from process_jobs import CALLS, answer, answers, memory, pool_size

import oddsmith as om

own_allocator = pytest.mark.skipif(
    sys.platform != "linux" or "asan" in os.environ.get("LD_PRELOAD", ""),
    reason="needs Linux's /proc and its usual allocator",
)


@pytest.fixture(scope="module")
def expected():
    return answers(1)


def in_new_process(*call, **environment):
    command = [sys.executable, process_jobs.__file__, *call]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return ast.literal_eval(done.stdout)


@pytest.mark.parametrize("n_threads", [2, 3, 7, None])
def test_results_are_identical_at_any_thread_count(expected, n_threads):
    assert answers(n_threads) == expected


def test_calls_from_many_threads_at_once(expected):
    names = [*CALLS] * 3
    with ThreadPoolExecutor(12) as executor:
        found = list(executor.map(answer, names, cycle([1, 2, 3, 4, 2])))
    assert found == [expected[name] for name in names]


def test_threads_share_one_model():
    X, y = logit_case()
    fit = om.glm(X, y)
    rows = [dict(zip(fit.names[1:], row, strict=True)) for row in X]
    with ThreadPoolExecutor(8) as executor:
        np.testing.assert_allclose(list(executor.map(fit.predict_one, rows)), fit.predict(X))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_in_the_middle_of_a_solve_finishes(expected):
    def keep_solving():
        while not forked.is_set():
            assert answer("glm") == expected["glm"]
            solving.set()

    solving, forked = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as executor:
        background = executor.submit(keep_solving)
        assert solving.wait(300)
        with multiprocessing.get_context("fork").Pool(1) as child:
            forked.set()
            assert child.apply_async(answers).get(300) == expected
            assert child.apply(pool_size) == 1
        background.result()


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblib(expected, backend):
    with parallel_config(backend):
        assert Parallel(2)(map(delayed(answer), CALLS)) == list(expected.values())


def test_one_thread_means_one_core():
    shares, workers = in_new_process("time_on_other_threads")
    assert workers == 0 and max(shares.values()) < 0.02, shares


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize(
    ("name", "n_rows", "n_columns"),
    [
        ("glm", 100_000, 3_000),
        ("path", 20_000, 20_000),
        ("cv_path", 20_000, 20_000),
        ("ridge", 5_000, 5_000),
        ("scan", 200_000, 50_000),
        ("auc", 1_000_000, 2_000),
    ],
)
def test_ctrl_c_stops_a_long_solve(expected, name, n_rows, n_columns, n_threads):
    # Overlapping columns make a job of minutes that takes no memory.
    rng = np.random.default_rng(0)
    X = sliding_window_view(rng.standard_normal(n_rows + n_columns - 1), n_rows).T
    y = X[:, 0] > rng.logistic(size=n_rows)
    # The clock is the processor time used, which a busy machine does not stretch.
    handler = signal.signal(signal.SIGPROF, signal.default_int_handler)
    start = time.process_time()
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_PROF, 0.3)
            CALLS[name](X, y, n_threads=n_threads)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
    assert time.process_time() - start < 0.3 + 1
    assert answer(name) == expected[name]


@own_allocator
def test_100_000_small_fits_do_not_grow_the_process():
    X, y = (part[:30] for part in logit_case())

    def after(count):
        for _ in range(count):
            CALLS["glm"](X, y)
        return memory("resident")

    # A leak grows in every stretch; the allocator may take one more arena in some of them.
    sizes = [after(count) for count in (1_000, 25_000, 25_000, 25_000, 25_000)]
    assert np.median(np.diff(sizes)) < 2**17


@pytest.mark.parametrize("name", CALLS)
def test_neither_results_nor_errors_leak(name):
    X, y = logit_case()
    bad = np.where(X > 2, np.inf if name == "scan" else np.nan, X)

    def after(count):
        for _ in range(count):
            CALLS[name](X.copy(), y.copy())
            with pytest.raises(ValueError):
                CALLS[name](bad.copy(), y.copy())
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    after(20)
    tracemalloc.start()
    try:
        # A leak grows in every stretch; another thread's allocation shows in only one.
        sizes = [after(count) for count in (20, 50, 50)]
        assert np.diff(sizes).min() < 50 * 100
    finally:
        tracemalloc.stop()


@own_allocator
@pytest.mark.parametrize("name", CALLS)
def test_allocation_failure_raises_memory_error(name):
    # Freed memory must go back to the system, or the call would reuse it within any limit.
    returning = {"MALLOC_MMAP_THRESHOLD_": "4096", "MALLOC_TRIM_THRESHOLD_": "0"}
    failures, is_right_afterwards = in_new_process("under_memory_limits", name, **returning)
    assert failures > 0 and is_right_afterwards
