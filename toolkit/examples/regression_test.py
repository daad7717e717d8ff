"""Pins a model's losses to the last bit, and shows the report that a small change brings.

To use it as a test, copy it to test_model.py, run `pytest --update-losses` once, and commit the file that appears.
"""

import tempfile
from pathlib import Path
from typing import Any

import toolkit as keras
from toolkit import layers
from toolkit.testing import LossRegression, check_losses


def train(dropout: float = 0.1) -> Any:
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    x = keras.random.normal((256, 4)).numpy()  # Unlike NumPy's, these numbers are the same everywhere.
    model = keras.Sequential([keras.Input((4,)), layers.Dense(16, "relu"), layers.Dropout(dropout), layers.Dense(1)])
    model.compile("adam", "mse")
    return model.fit(x, x[:, 0] * x[:, 1], epochs=3, verbose=0)


def test_losses_are_unchanged(loss_regression: LossRegression) -> None:
    loss_regression.check(train())


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        baseline = Path(folder, "losses.json")
        check_losses(train(), baseline, update=True)
        check_losses(train(), baseline)
        print("A second run gave the same losses. Now with a little more dropout:\n")
        try:
            check_losses(train(dropout=0.11), baseline)
        except AssertionError as report:
            print(report)


if __name__ == "__main__":
    main()
