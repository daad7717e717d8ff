import numpy as np
import pytest

from toolkit import engine, layers

ONES = np.ones((200, 100), "float32")


@pytest.mark.parametrize(
    ("layer", "mean", "variance"),
    [
        (layers.Dropout(0.2, seed=0), 1, 0.25),
        (layers.GaussianDropout(0.2, seed=0), 1, 0.25),
        (layers.GaussianNoise(3.0, seed=0), 1, 9),
    ],
    ids=["Dropout", "GaussianDropout", "GaussianNoise"],
)
def test_moments_in_training(layer, mean, variance):
    outputs = layer(ONES, training=True).numpy()
    np.testing.assert_allclose([outputs.mean(), outputs.var()], [mean, variance], rtol=0.06)


def test_alpha_dropout_keeps_zero_mean_and_unit_variance():
    x = np.random.default_rng(0).standard_normal(ONES.shape)
    outputs = layers.AlphaDropout(0.3, seed=0)(x, training=True).numpy()
    np.testing.assert_allclose(
        [outputs.mean(), outputs.var(), (outputs == np.median(outputs[outputs < -1])).mean()], [0, 1, 0.3], atol=0.03
    )


@pytest.mark.parametrize(
    ("layer", "shared"),
    [
        (layers.Dropout(0.5, (None, 1, 6), seed=0), (1,)),
        (layers.SpatialDropout1D(0.5, seed=0), (1,)),
        (layers.SpatialDropout2D(0.5, seed=0), (1, 2)),
        (layers.SpatialDropout2D(0.5, "channels_first", seed=0), (2, 3)),
        (layers.SpatialDropout3D(0.5, seed=0), (1, 2, 3)),
    ],
)
def test_one_draw_is_shared_along_some_axes_and_no_others(layer, shared):
    outputs = layer(np.ones((6,) * (len(shared) + 2)), training=True).numpy()
    assert tuple(axis for axis in range(outputs.ndim) if not np.ptp(outputs, axis).any()) == shared


def test_rates_of_zero_and_one():
    np.testing.assert_array_equal(layers.Dropout(0.0)(ONES, training=True), ONES)
    np.testing.assert_array_equal(layers.Dropout(1.0)(ONES, training=True), 0 * ONES)


def test_a_changed_rate_reaches_compiled_code():
    layer = layers.Dropout(0.0, seed=0)
    run = engine.function(lambda x: layer(x, training=True))
    assert run(ONES).numpy().min() == 1
    layer.rate = 0.5
    assert set(run(ONES).numpy().flat) == {0, 2}
