"""A model that has already run can be used from `multiprocessing`'s children."""

import multiprocessing
import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing, sys
import numpy as np
import toolkit as keras

X = np.random.default_rng(0).standard_normal((512, 256)).astype("float32")

def trained(model):
    batches = keras.data.Dataset.from_tensor_slices((X, X)).batch(256).prefetch(1)
    model.fit(batches, shuffle=False, verbose=0)
    return model.predict(X, batch_size=512, verbose=0)

def inherited(_):
    return trained(model)

if __name__ == "__main__":
    keras.config.set_threads(2)
    model = keras.Sequential([keras.Input((256,)), keras.layers.Dense(256, "tanh")])
    model.compile("adam", "mse")
    before = trained(model)
    with multiprocessing.get_context(sys.argv[1]).Pool(2, maxtasksperchild=1) as pool:
        results = pool.map(trained, [model] * 2, chunksize=1)
        if sys.argv[1] == "fork":
            results += pool.map(inherited, [None])
    after = trained(model)
    assert not np.array_equal(before, after)
    for result in results:
        np.testing.assert_array_equal(result, after)
"""


@pytest.mark.slow
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_children_train_a_copy_to_the_bits_that_the_parent_gets(method, tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run([sys.executable, script, method], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
