import json
import subprocess
import sys

import numpy as np
import pytest

import toolkit as keras

SUITE = """
import os
import numpy as np, pytest, toolkit as keras

@pytest.fixture
def model():
    units = int(os.environ.get("UNITS", 3))
    return keras.Sequential([keras.Input((2,)), keras.layers.Dense(units), keras.layers.Dense(1)])

@pytest.mark.parametrize("optimizer", ["sgd", "SGD"])
def test_fit(model, loss_regression, optimizer):
    x = np.random.rand(8, 2) * float(os.environ.get("SCALE", 1))
    model.compile(optimizer, "mse")
    loss_regression.check(model.fit(x, np.ones(8), epochs=2, verbose=0))

class TestNumbers:
    @pytest.mark.parametrize("label", ["a/b", "a:b"])
    def test_twice(self, loss_regression, label):
        loss_regression.check([ord(label[1])])
        loss_regression.check({"mae": 2.0})
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "test_user.py").write_text(SUITE)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("TOOLKIT_BACKEND", "numpy")

    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "toolkit.testing.plugin", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    return run


def test_record_check_and_explain(run, tmp_path, monkeypatch):
    output = run("-k", "twice")
    assert "2 failed" in output and "pytest --update-losses" in output
    assert "4 passed" in run("--update-losses")
    files = sorted((tmp_path / "test_user_losses").iterdir())
    assert len({file.name.lower() for file in files}) == 6
    assert len(json.loads((tmp_path / "test_user_losses/test_fit[sgd].json").read_text())["values"]["loss"]) == 2
    assert "4 passed" in run("-p", "xdist.plugin", "-n", "2")
    monkeypatch.setenv("UNITS", "5")
    monkeypatch.setenv("SCALE", "2")
    output = run("-k", "fit")
    assert "'loss' first differs at epoch 1" in output
    assert "model[0]: Dense(units=3) -> Dense(units=5)" in output
    assert "data.x: float64[8, 2] sha256:" in output and "data.y" not in output


def test_the_plugin_imports_nothing_when_unused(run, tmp_path):
    (tmp_path / "test_user.py").write_text(
        "import sys\ndef test_light(tmp_path): assert not {'numpy', 'toolkit.engine'} & set(sys.modules)"
    )
    assert "1 passed" in run()


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_small_network_keeps_its_losses(loss_regression, optimizer):
    if keras.config.backend() != "native":
        pytest.skip("only the native backend promises the same bits")
    x = keras.random.normal((64, 6)).numpy()
    layers = [keras.layers.Dense(8, activation="tanh"), keras.layers.Dropout(0.2), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((6,)), *layers])
    model.compile(optimizer, "mse", metrics=["mae"])
    steps = keras.testing.StepLosses()
    loss_regression.check(model.fit(x, np.abs(x[:, :1]), batch_size=16, epochs=3, verbose=0, callbacks=[steps]))
    loss_regression.check(steps, name="steps")
