import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from streaming.batches import assert_same_fit, make_frame

import oddsmith as om

FRAME = make_frame(3000)
FORMULA = "binomial ~ poly(a, 2) + g + flag"
X, Y = FRAME[["a", "b", "c"]].to_numpy(), (FRAME.binomial == "yes").to_numpy()


def test_arrays_with_other_chunks():
    weights, offset = FRAME.w.to_numpy(), FRAME.o.to_numpy()
    fit = om.glm(
        da.from_array(X, (250, 2)), da.from_array(Y, 1000), weights=weights,
        offset=da.from_array(offset),
    )  # fmt: skip
    assert_same_fit(fit, om.glm(X, Y, weights=weights, offset=offset))


def test_arrays_of_unknown_sizes():
    data, y = da.from_array(X, (1000, 3)), da.from_array(Y, 1000)
    some = X[:, 1] > 0
    assert_same_fit(om.glm(data[data[:, 1] > 0], y[data[:, 1] > 0]), om.glm(X[some], Y[some]))
    with pytest.raises(TypeError, match="y must be a Dask collection"):
        om.glm(data[data[:, 1] > 0], Y[some])


def test_frames():
    frame = dd.from_pandas(FRAME, npartitions=4)
    fit = om.glm(FORMULA, frame[frame.g != "r"], weights="w")
    assert_same_fit(fit, om.glm(FORMULA, FRAME[FRAME.g != "r"], weights="w"))
    fit = om.glm(frame[["a", "g"]], frame.binomial)
    assert_same_fit(fit, om.glm(FRAME[["a", "g"]], FRAME.binomial))
    assert fit.recipe.response == "binomial"


def test_mismatches():
    with pytest.raises(ValueError, match="y has 2,999 rows, but 3,000"):
        om.glm(da.from_array(X, 1000), da.from_array(Y[1:]))
    with pytest.raises(ValueError, match="y has 2 partitions, but the data has 3"):
        om.glm(dd.from_pandas(FRAME[["a"]], npartitions=3), dd.from_pandas(FRAME.k, npartitions=2))


def test_unseeded_randomness_is_noticed():
    noisy = da.from_array(X, 1000).map_blocks(lambda x: x + np.random.default_rng().random(x.shape))
    with pytest.raises(ValueError, match="changed between passes"):
        om.glm(noisy, Y)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):  # fmt: skip
        yield client


def test_two_worker_processes(client):
    frame = dd.from_pandas(FRAME, npartitions=4).persist()
    assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2
    assert_same_fit(om.glm(FORMULA, frame), om.glm(FORMULA, FRAME))
    found = om.elastic_net(da.from_array(X, 1000), Y, lam=0.01)
    assert_allclose(found.coef, om.elastic_net(X, Y, lam=0.01).coef, atol=1e-8)


def test_a_worker_is_lost_in_the_third_pass(client, tmp_path):
    def read(block, block_id=None):
        if block_id[0] == 5:
            with (tmp_path / "reads").open("a") as log:
                log.write(f"{os.getpid()}\n")
            if len((tmp_path / "reads").read_text().split()) == 3:
                os._exit(1)
        return block

    intact = da.from_array(X, (400, 3))
    fit = om.glm(intact.map_blocks(read, meta=X[:0]), Y)
    readers = (tmp_path / "reads").read_text().split()
    assert len(readers) > 3 and readers[2] not in readers[3:]
    assert (fit.coef == om.glm(intact, Y).coef).all()
    assert_same_fit(fit, om.glm(X, Y))
    client.wait_for_workers(2)  # Closing waits long for a worker that is still restarting.
