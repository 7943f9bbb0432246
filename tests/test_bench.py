import json
import subprocess
import sys
import time
from dataclasses import asdict, replace

import numpy as np
import pytest
from reference import descent, irls
from scipy import sparse
from scipy.special import expit
from toy_contestants import broken, echo, hog, sleeper

from bench import ROOT, chart, contest, report, store
from bench.contest import Row
from bench.spec import Contestant, Data, Judge, Workload
from bench.sweep import forms, jobs
from bench.sweep import run as sweep
from bench.sweep.spec import Job
from bench.workloads import discover, glm, path

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark runs on Linux")


WORKLOADS = [
    Workload(
        "toy",
        lambda value: Data(value=value),
        (1000,),
        (0,),
        Judge("error", 2e-4, lambda data, ask: data.value, lambda _, truth, got: abs(got - truth)),
        [(Contestant("hog", "numpy", hog), 2)],
        [
            Contestant("echo", "numpy", echo, 1e-2),
            Contestant("sleeper", "numpy", sleeper),
            Contestant("broken", "numpy", broken),
            Contestant("absent", "no_such_package", echo),
        ],
    )
]


def test_every_outcome_is_reported(tmp_path):
    tolerances = {}
    result = contest.run(WORKLOADS[0], contest.Settings(budget=0, cache=tmp_path), tolerances)
    rows = {row.contestant: row for row in result.rows}
    assert {name: row.status for name, row in rows.items()} == {
        "hog": "ok",
        "echo": "ok",
        "sleeper": "cut off",
        "broken": "failed",
    }
    assert tolerances == {"echo": 1e-4}
    assert 75e6 < rows["hog"].memory < 100e6
    assert rows["hog"].ratio == rows["echo"].seconds / rows["hog"].seconds
    assert "no such solver" in report.table(result)
    assert "Not installed: no_such_package" in report.summary([result])


def test_command_line(tmp_path):
    output = tmp_path / "results.json"
    options = ["--quick", "--only", "oddsmith|reference", "--json", output, "--cache", tmp_path]
    subprocess.run([sys.executable, "-m", "bench", "auc-small", *options], cwd=ROOT, check=True)
    (result,) = json.loads(output.read_text())
    assert [(row["contestant"], row["status"]) for row in result["rows"]] == [
        ("oddsmith", "ok"),
        ("reference", "ok"),
    ]


@pytest.mark.parametrize(
    ("start", "trusted", "found"),
    [(1e-2, False, 1e-6), (1e-9, False, 1e-6), (1e-2, True, 1e-6), (1e-9, True, 1e-9)],
)
def test_tolerance_search(start, trusted, found):
    def attempt(tol):
        return Row("peer", "peer", 1, "ok" if tol < 2e-6 else "inaccurate", error=tol, tol=tol)

    assert contest.loosest(attempt, start, trusted).tol == found


def test_a_slow_peer_gets_a_looser_tolerance():
    def attempt(tol):
        status = "cut off" if tol < 5e-8 else "ok" if tol < 2e-7 else "inaccurate"
        return Row("peer", "peer", 1, status, tol=tol)

    row = contest.loosest(attempt, 1e-9, trusted=False)
    assert (row.status, row.tol) == ("ok", 1e-7)


def test_only_qualifying_peers_set_the_pace():
    rows = [
        Row("ours", "ours", 2, seconds=0.1),
        Row("reference", "reference", 2, seconds=0.2),
        Row("sloppy", "peer", 2, "inaccurate", seconds=0.3),
        Row("slow", "peer", 2, "cut off", seconds=0.4),
        Row("threaded", "peer", 2, seconds=1.0),
        Row("threaded", "peer", 1, seconds=2.0),
    ]
    assert [contest.fastest_peer(rows, cores) for cores in (2, 1)] == [1.0, 2.0]
    assert contest.fastest_peer([*rows, Row("serial", "peer", 1, seconds=0.5)], 2) == 0.5


def test_names_are_unique():
    workloads = discover()
    assert len({each.name for each in workloads}) == len(workloads)
    for each in workloads:
        assert len({contestant.name for _, contestant in each.roles()}) == len(each.roles())


def test_data_survives_the_store(tmp_path):
    X = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    data = Data(X=X, S=sparse.csr_array(X), family="gaussian")
    store.save(tmp_path / "data", data)
    loaded = store.load(tmp_path / "data")
    assert loaded.X.flags.f_contiguous
    assert loaded.family == "gaussian"
    np.testing.assert_array_equal(loaded.S.toarray(), X)
    assert store.fingerprint(data) != store.fingerprint(Data(**vars(data) | {"X": X + 1}))


def test_judges_refuse_wrong_answers():
    data = path.problem(50, 5)
    coef, minimum = descent.path(data.X, data.y, data.lam), path.JUDGE.truth(data, None)
    assert path.JUDGE.error(data, minimum, coef) < 1e-12
    assert path.JUDGE.error(data, minimum, coef[:-1]) == np.inf
    coef[40, 1] += 0.01
    assert path.JUDGE.error(data, minimum, coef) > path.JUDGE.bar

    truth = glm.JUDGE.truth(data, None)
    assert glm.JUDGE.error(data, truth, truth[:6]) == 0
    assert glm.JUDGE.error(data, truth, truth[:5]) == np.inf
    assert glm.JUDGE.error(data, truth, np.r_[truth[:6], truth[6:] * 1.001]) > glm.JUDGE.bar


def test_references_match_r():
    random = np.random.RandomState(0)
    X = random.randn(200, 3)
    y = random.rand(200) < expit(0.3 + X @ [1, -1, 0.5])
    fit = irls.fit(X, y)
    assert fit.coef == pytest.approx([0.200001, 1.077394, -0.853523, 0.368664], abs=1e-6)
    assert fit.se[0] == pytest.approx(0.171098, abs=1e-6)
    (lasso,) = descent.path(X, y, [0.02], standardize=False)
    assert lasso == pytest.approx([0.171071, 0.893012, -0.669967, 0.232650], abs=1e-6)
    assert descent.kkt_residual(X, y, lasso, 0.02, standardize=False) < 1e-10
    assert descent.kkt_residual(X, y, fit.coef, 0.02) == pytest.approx(0.02)


def test_the_sweep_poses_one_problem_in_every_form():
    job = next(each for each in jobs.discover() if each.name == "glm-logit")
    job = replace(
        job, shapes=[(2_000, 3)], kinds=["whole", "sparse"], real=["Mroz"], peers=[glm.NEWTON]
    )
    cells = list(sweep.run(job, sweep.Settings(peer=lambda name: "sklearn" in name, budget=0)))
    assert {cell.form for cell in cells} == set(forms.FORMS)
    assert {(cell.ours.status, cell.ours.note) for cell in cells} == {("ok", "")}
    assert all(cell.ratio for cell in cells if cell.form != "formula" and "whole" in cell.sample)


def test_the_sweep_reports_a_form_that_changes_the_answer():
    job = Job(
        "toy",
        lambda data: (lambda: data.X.flags.c_contiguous, float),
        [Contestant("slow", "numpy", lambda data, tol: (lambda: time.sleep(9), float))],
        shapes=[(9, 2)],
        forms=["C", "Fortran"],
        kinds=["whole"],
        real=[],
    )
    first, second = sweep.run(job, sweep.Settings(limit=0.2))
    assert (first.ours.status, second.ours.status) == ("ok", "inaccurate")
    assert (first.fastest.status, second.ratio) == ("cut off", None)


def test_the_sweep_times_a_floor_on_each_form():
    seen = set()
    job = Job(
        "toy",
        lambda data: (lambda: 0, float),
        floor=lambda data: lambda: seen.add(data.X.dtype.name),
        shapes=[(9, 2)],
        forms=["C", "float32"],
        kinds=["whole"],
        real=[],
    )
    assert all(cell.floor for cell in sweep.run(job, sweep.Settings(budget=0)))
    assert seen == {"float64", "float32"}


def test_the_chart_shows_the_measured_ratio():
    rows = [Row("oddsmith", "ours", 2, ratio=7.25, target=8), Row("oddsmith", "ours", 1, ratio=3.0)]
    results = [asdict(contest.Result("glm-tall", (1_000, 50), 0, "error", 1e-7, rows))]
    labels = [text.get_text() for text in chart.draw(results).axes[0].texts]
    assert labels == ["7.2x"]
