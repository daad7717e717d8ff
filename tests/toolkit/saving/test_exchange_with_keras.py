"""Files go both ways between real Keras and this project, for every family of layers, with the optimizer's state."""

import os
import pickle
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import toolkit

SCRIPT = Path(__file__).with_name("families.py")
families = runpy.run_path(str(SCRIPT))
pytestmark = [pytest.mark.peer, pytest.mark.parametrize(("name", "suffix"), families["CASES"])]


@pytest.fixture(scope="module")
def exchange(tmp_path_factory):
    if not (python := os.environ.get("TOOLKIT_PEER_PYTHON")):
        pytest.skip("TOOLKIT_PEER_PYTHON does not name a Python that has Keras")
    folder = tmp_path_factory.mktemp("exchange")
    ours = {case: families["save"](toolkit, case[0], folder / f"toolkit_{''.join(case)}") for case in families["CASES"]}
    subprocess.run([python, SCRIPT, folder], check=True, env=os.environ | {"KERAS_BACKEND": "tensorflow"})
    return folder, ours, pickle.loads((folder / "results.pickle").read_bytes())


def test_keras_loads_our_file(exchange, name, suffix):
    _, ours, theirs = exchange
    got, compared = theirs["loaded", name, suffix], 1 if suffix == ".h5" else 2
    assert not isinstance(got, str), got
    np.testing.assert_allclose(got[:compared], ours[name, suffix][:compared], rtol=1e-3, atol=1e-4)


@pytest.mark.filterwarnings("error:Skipp")
def test_we_load_the_file_of_keras(exchange, name, suffix):
    folder, _, theirs = exchange
    got = families["load"](toolkit, name, folder / f"keras_{name}{suffix}")
    np.testing.assert_allclose(got, theirs["saved", name, suffix], rtol=1e-3, atol=1e-4)
