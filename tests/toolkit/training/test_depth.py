"""A model with a thousand layers of weights meets no recursion limit, from tracing to saving."""

import numpy as np
import pytest

import toolkit as keras

DEPTH, RATE = 1000, 1e-5


@pytest.mark.slow
def test_it_takes_the_right_step_and_is_saved(tmp_path):
    chain = [keras.layers.Dense(2, kernel_initializer="identity") for _ in range(DEPTH)]
    model = keras.Sequential([keras.Input((2,)), *chain])
    model.compile(keras.optimizers.SGD(RATE), "mse")
    x = np.float32([[1, 2]])
    assert model.fit(x, 0 * x, verbose=0).history["loss"] == [2.5]

    # Each layer was the identity, so it saw x as its input and as the gradient of its output.
    model.save(tmp_path / "deep.keras")
    weights = keras.models.load_model(tmp_path / "deep.keras").get_weights()
    np.testing.assert_allclose(weights[::2], [np.eye(2) - RATE * x.T @ x] * DEPTH, rtol=1e-6)
    np.testing.assert_allclose(weights[1::2], [-RATE * x[0]] * DEPTH, rtol=1e-6)
