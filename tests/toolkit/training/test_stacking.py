"""Prefetched batches that run in one call behave as they would one by one."""

import threading

import numpy as np
import pytest

import toolkit as keras
from toolkit.data import Dataset
from toolkit.training.sources.datasets import DatasetSource

RNG = np.random.default_rng(0)
ROWS = [4, 4, 4, 4, 3, 3, 4, 1, 1, 1, 1, 1, 4]
BATCHES = [tuple(RNG.standard_normal((rows, width), "float32") for width in (3, 1)) for rows in ROWS]


def model_after(batches):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dropout(0.2), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    for x, y in batches:
        model.train_on_batch(x, y)
    return model


def weights(model):
    return [weight.tolist() for weight in model.get_weights()]


def prefetched(batches, error=None):
    """A dataset, and a function that waits until all of it is ready."""
    done = threading.Event()

    def generate():
        yield from batches
        done.set()
        if error:
            raise error

    return Dataset.from_generator(generate).prefetch(16), lambda *_: done.wait(10)


def fit(model, dataset, wait):
    model.fit(dataset, verbose=0, callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=wait)])


def test_batches_of_one_shape_are_stacked_and_only_those_used_count_in_the_position():
    dataset, wait = prefetched(BATCHES)
    source, counts, seen = DatasetSource(dataset), [], []
    source.restart()
    while (batches := source.peek()) is not None:
        assert wait() and source.position()["iterator"]["consumed"] == len(seen)
        counts.append(len(batches))
        seen.append(batches.batch())
        source.advance(1)
    assert counts[4:] == [2, 1, 1, 5, 4, 3, 2, 1, 1]
    np.testing.assert_equal(seen, [list(batch) for batch in BATCHES])


def test_training_ends_on_the_same_bits():
    model = model_after([])
    model.fit(prefetched(BATCHES)[0], verbose=0)
    assert weights(model) == weights(model_after(BATCHES))


def test_the_steps_before_an_error_in_the_pipeline_are_taken():
    model = model_after([])
    with pytest.raises(KeyError, match="lost"):
        fit(model, *prefetched(BATCHES, KeyError("lost")))
    assert weights(model) == weights(model_after(BATCHES))


def test_a_bad_number_is_placed_within_its_own_batch():
    x, y = BATCHES[2][0].copy(), BATCHES[2][1]
    x[1, :], model = np.inf, model_after([])
    with pytest.raises(FloatingPointError, match=r"step 3 of epoch 1.* In this batch, x\[1, 0\] is inf"):
        fit(model, *prefetched([*BATCHES[:2], (x, y), BATCHES[3]]))
    assert weights(model) == weights(model_after(BATCHES[:2]))
