"""Work for test_process.py, in a module that other processes can import."""

import os
import resource
import sys
import threading
import time
from functools import cache

import numpy as np
from cases import simulate

import oddsmith as om

CALLS = {
    "glm": lambda X, y, **threads: ((fit := om.glm(X, y, **threads)).coef, fit.se),
    "path": lambda X, y, **threads: (om.path(X, y, n_lam=6, **threads).coef.toarray(),),
    "cv_path": lambda X, y, **threads: (om.cv_path(X, y, n_lam=5, folds=3, **threads).mean,),
    "ridge": lambda X, y, **threads: (
        om.path(X, y, family="gaussian", l1_ratio=0, n_lam=6, **threads).coef.toarray(),
    ),
    "scan": lambda X, y, **threads: ((scan := om.scan(X, y, **threads)).coef, scan.se),
    "roc": lambda X, y, **threads: ((roc := om.roc(y, X[:, 0], **threads)).tpr, roc.auc),
    "auc": lambda X, y, **threads: (om.auc(y, X, **threads),),
}


@cache
def data_for(name):
    """Data that is large enough to be shared out among threads."""
    return simulate("binomial", *((600_000, 2) if name in ("roc", "auc") else (30_000, 24)))


def answer(name, n_threads=2):
    parts = CALLS[name](*data_for(name), n_threads=n_threads)
    return b"".join(np.asarray(part).tobytes() for part in parts)


def answers(n_threads=2):
    return {name: answer(name, n_threads) for name in CALLS}


def pool_size():
    return sum(thread.name == "oddsmith" for thread in threading.enumerate())


def time_on_other_threads():
    """Return, for each call at n_threads=1, the share of its CPU time that other threads used."""
    answers(1)
    # Making the data woke BLAS's threads, which spin for a while.
    before = -1
    while (others := time.process_time() - time.thread_time()) > before + 1e-3:
        before = others
        time.sleep(0.2)
    shares = {}
    for name in CALLS:
        process, thread = time.process_time(), time.thread_time()
        answer(name, 1)
        shares[name] = 1 - (time.thread_time() - thread) / (time.process_time() - process)
    return shares, pool_size()


def memory(field):
    """Return the process's "size" or "resident" bytes."""
    with open("/proc/self/statm") as file:
        return int(file.read().split()[field == "resident"]) * os.sysconf("SC_PAGE_SIZE")


def under_memory_limits(name):
    """Allow more and more memory until the call succeeds. Return the failures and the verdict."""
    expected, failures = answer(name, 1), 0
    unlimited = resource.getrlimit(resource.RLIMIT_AS)
    for spare in np.geomspace(2**14, 2**30, 60):
        resource.setrlimit(resource.RLIMIT_AS, (memory("size") + int(spare), unlimited[1]))
        try:
            found = answer(name)
        except MemoryError:
            failures += 1
        else:
            break
        finally:
            resource.setrlimit(resource.RLIMIT_AS, unlimited)
    return failures, found == expected == answer(name)


if __name__ == "__main__":
    print(repr(globals()[sys.argv[1]](*sys.argv[2:])))
