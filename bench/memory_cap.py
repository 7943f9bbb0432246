"""Fit a Parquet data set that is four times what the process may allocate. Linux only.

    python -m bench.memory_cap [cap in MB]

The kernel enforces the cap (RLIMIT_DATA), and it covers the interpreter and its libraries too.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

COLUMNS, FILE_ROWS, GROUP_ROWS = 30, 200_000, 50_000
EFFECTS = np.linspace(-0.5, 0.5, COLUMNS)


def write(folder: Path, n_bytes: int) -> None:
    rng = np.random.default_rng(0)
    for number in range(-(-n_bytes // (8 * COLUMNS * FILE_ROWS))):
        X = rng.uniform(-1, 1, (COLUMNS, FILE_ROWS))
        columns = {f"x{j}": column for j, column in enumerate(X)}
        columns["region"] = pa.repeat(f"r{number % 7}", FILE_ROWS)
        columns["y"] = rng.logistic(size=FILE_ROWS) < EFFECTS @ X
        options = {"row_group_size": GROUP_ROWS, "compression": None, "use_dictionary": ["region"]}
        pq.write_table(pa.table(columns), folder / f"{number:04}.parquet", **options)


def fit(folder: str, cap: int) -> None:
    import oddsmith as om

    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    data = ds.dataset(folder)
    size = sum(map(os.path.getsize, data.files))
    print(f"{data.count_rows():,} rows in {size / 1e6:,.0f} MB, under a cap of {cap / 1e6:,.0f} MB")
    try:
        np.ones(cap // 8)
    except MemoryError:
        print("an array the size of the cap raises MemoryError")
    else:
        sys.exit("the cap is not enforced")
    start = time.perf_counter()
    found = om.glm("y ~ .", data)
    errors = np.abs(found.coef[1 : COLUMNS + 1] - EFFECTS) / found.se[1 : COLUMNS + 1]
    print(f"glm: {time.perf_counter() - start:.1f} s, at most {errors.max():.1f} SE from the truth")
    start = time.perf_counter()
    lams = om.path("y ~ .", data, family="gaussian").lam
    print(f"Gaussian path of {len(lams)} lambdas: {time.perf_counter() - start:.1f} s")
    peak = next(line for line in Path("/proc/self/status").read_text().split("\n") if "HWM" in line)
    print(f"peak resident memory: {int(peak.split()[1]) * 1024 / 1e6:,.0f} MB")


def main(megabytes: str = "500", folder: str | None = None) -> None:
    cap = int(megabytes) * 10**6
    if folder is not None:
        fit(folder, cap)
        return
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), 4 * cap)
        # The cap counts memory that is only reserved, as by allocators and BLAS threads.
        settings = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
        settings["MALLOC_ARENA_MAX"] = "1"
        command = [sys.executable, "-m", "bench.memory_cap", megabytes, folder]
        subprocess.run(command, env=os.environ | settings, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
