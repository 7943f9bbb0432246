import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

LIBRARIES = {
    "lists": lambda columns: {name: np.asarray(v).tolist() for name, v in columns.items()},
    "arrays": dict,
    "records": lambda columns: np.rec.fromarrays(list(columns.values()), names=list(columns)),
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns).astype(object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "polars as arrow": lambda columns: pl.DataFrame(columns).to_arrow(),
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
    "arrow chunks": lambda c: pa.concat_tables([pa.table(c).slice(0, 1), pa.table(c).slice(1)]),
}


@pytest.fixture(params=LIBRARIES)
def frame_of(request):
    return LIBRARIES[request.param]


@pytest.fixture(scope="session")
def data():
    i = np.arange(1, 37)
    columns = {
        "y": i % 2,
        "x": i * 7 % 11 / 10 + 0.1,
        "z.1": np.sin(i),
        "g": np.array(["c", "a", "b"])[i % 3],
        "h": np.array(["v", "u"])[i // 2 % 2],
        "b": i % 5 < 2,
        "k": i // 4 % 3 + 1,
    }
    for column in columns.values():
        column.flags.writeable = False
    return columns
