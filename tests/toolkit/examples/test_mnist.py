"""The example, run as a user runs it."""

import re
import subprocess
import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from toolkit.examples.mnist import SAMPLE


def run(*args):
    return subprocess.run([sys.executable, "-m", "toolkit.examples.mnist", *args], capture_output=True, text=True)


def test_the_sample_has_every_digit():
    with np.load(SAMPLE) as sample:
        assert [sample[name].shape for name in ("x_train", "x_test")] == [(5000, 28, 28), (1000, 28, 28)]
        assert np.bincount(sample["y_train"]).min() > 400 and np.bincount(sample["y_test"]).min() > 80


def test_it_learns_logs_and_reloads(tmp_path):
    result = run("--log-dir", str(tmp_path))
    assert result.returncode == 0, result.stderr
    assert re.search(r"^Test loss: 0\.\d{4}$", result.stdout, re.MULTILINE)
    accuracy = re.findall(r"^Test accuracy: (0\.\d{4})$", result.stdout, re.MULTILINE)[0]
    assert float(accuracy) >= 0.93
    assert result.stdout.endswith(f"with accuracy {accuracy}\n")
    events = EventAccumulator(str(tmp_path / "validation")).Reload()
    assert "epoch_accuracy" in events.Tags()["scalars"] + events.Tags()["tensors"]


@pytest.mark.parametrize("content", [None, b"not an archive"])
def test_unreadable_data_gets_a_short_message(tmp_path, content):
    if content:
        (tmp_path / "mnist.npz").write_bytes(content)
    result = run("--data", str(tmp_path / "mnist.npz"))
    assert result.returncode == 2 and "cannot read MNIST" in result.stderr and "Traceback" not in result.stderr
