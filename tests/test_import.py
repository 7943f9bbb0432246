import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from cases import logit_case

import oddsmith as om
from oddsmith._cpu import instruction_sets

FIT = """
import sys, numpy as np, oddsmith as om
data = np.load(sys.argv[1])
fit = om.glm(data["X"], data["y"])
files = [str(vars(m).get("__file__")) for name, m in sys.modules.items() if "._kernels." in name]
folders = {file.split("/")[-2] for file in files if file.endswith(".so")}
print(om.instruction_set, ",".join(folders), *fit.coef)
"""


def python(code, *arguments, choice=""):
    environment = os.environ | {"ODDSMITH_INSTRUCTION_SET": choice}
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def is_built(choice):
    return choice == om.instruction_set or bool(
        find_spec(f"oddsmith._kernels.{choice}") and find_spec(f"oddsmith._kernels.{choice}.pool")
    )


@pytest.mark.parametrize("choice", ["", *instruction_sets()])
def test_every_kernel_comes_from_the_chosen_build(choice, tmp_path):
    if choice and not is_built(choice):
        pytest.skip(f"this installation was built without {choice}")
    X, y = logit_case()
    np.savez(tmp_path / "data.npz", X=X, y=y)
    reported, folder, *coef = python(FIT, tmp_path / "data.npz", choice=choice).stdout.split()
    assert reported == folder == (choice or instruction_sets()[0])
    right = [0.200001, 1.077394, -0.853523, 0.368664]
    np.testing.assert_allclose(np.array(coef, float), right, atol=1e-6)


def test_an_instruction_set_that_cannot_run_is_refused():
    message = python("import oddsmith", choice="avx1024").stderr
    assert "ImportError: ODDSMITH_INSTRUCTION_SET is 'avx1024'" in message and "baseline" in message


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/cpuinfo")
def test_the_choice_agrees_with_the_processors_flags():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    assert ("x86_64_v3" in instruction_sets()) == ({"avx2", "fma", "bmi1", "bmi2"} <= flags)


def test_scoring_a_saved_model_loads_no_library_but_numpy():
    code = """
import sys, oddsmith as om
model, row = om.load(sys.argv[1]), {"a": 1, "b": 2, "total": 3, "rare": 0, "g": "red"}
model.predict_one(row), model.predict(row)
print(*sys.modules)
"""
    loaded = set(python(code, Path(__file__).parent / "saving/version1.json").stdout.split())
    assert "numpy" in loaded
    assert not loaded & {"scipy", "narwhals", "pandas", "polars", "sklearn", "matplotlib"}


def test_the_package_is_marked_as_typed():
    assert Path(om.__file__).with_name("py.typed").exists()
