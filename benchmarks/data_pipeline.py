"""Input pipelines: their rate against `tf.data`, their cost within `fit`, and how they scale when streaming.

    python benchmarks/data_pipeline.py --peer-python peers/bin/python

Each measurement runs in a process of its own. Without a peer, the two ratios to `tf.data` are left out.
"""

import argparse
import functools
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

ROUNDS = 5
FIT_ROUNDS = 40  # A few percent is less than the noise of one round.


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def rate(batches: Iterable[Any], rows: int) -> float:
    """Rows a second, in the best of several passes."""
    return rows / min(seconds(lambda: sum(1 for _ in batches)) for _ in range(ROUNDS))


def digits(count: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, (count, 28, 28), "uint8"), rng.integers(0, 10, count, "uint8")


def library(name: str) -> Any:
    if name == "toolkit":
        from toolkit import tf

        return tf
    import tensorflow

    return tensorflow


def shuffle_and_batch(name: str, rows: int) -> float:
    return rate(library(name).data.Dataset.from_tensor_slices(digits(rows)).shuffle(rows).batch(128), rows)


def python_map(name: str, rows: int) -> float:
    tf = library(name)

    def mirror(image: Any, label: Any) -> tuple[Any, Any]:
        return image.numpy()[:, ::-1], label

    def wrapped(image: Any, label: Any) -> Any:
        return tuple(tf.py_function(mirror, [image, label], [tf.uint8, tf.uint8]))

    slices = tf.data.Dataset.from_tensor_slices(digits(rows))
    return rate(slices.map(mirror if name == "toolkit" else wrapped).batch(128), rows)


def fit_ratios(steps: int) -> list[float]:
    """For each round, the time of an epoch of the MNIST example over that of the same model on prepared arrays."""
    import toolkit
    from toolkit.examples.mnist import BATCH_SIZE, build_model, prepare

    rows = digits(steps * BATCH_SIZE)
    batches = (
        toolkit.data.Dataset.from_tensor_slices(rows).shuffle(len(rows[0])).repeat().batch(BATCH_SIZE).map(prepare)
    )
    x, y = (part.numpy() for part in prepare(*rows))
    on_arrays = functools.partial(build_model().fit, x, y, batch_size=BATCH_SIZE, verbose=0)
    on_pipeline = functools.partial(build_model().fit, batches, steps_per_epoch=steps, verbose=0)
    ratios = [seconds(on_pipeline) / seconds(on_arrays) for _ in range(1 + FIT_ROUNDS)]
    return ratios[1:]  # The first round compiles.


def stream(rows: int) -> tuple[float, float]:
    """Seconds and peak megabytes for one pass over a record file of 1 kB rows."""
    tf = library("toolkit")
    with tempfile.TemporaryDirectory() as folder:
        with tf.io.TFRecordWriter(path := Path(folder, "rows")) as writer:
            for row in range(rows):
                writer.write(np.full(256, row, "float32").tobytes())
        records = tf.data.TFRecordDataset(path).map(lambda record: tf.io.decode_raw(record, tf.float32))
        elapsed = seconds(lambda: sum(1 for _ in records.shuffle(1000).batch(128).prefetch(2)))
    return elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


MEASUREMENTS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (shuffle_and_batch, python_map, fit_ratios, stream)
}


def measure(python: str, function: Callable[..., Any], *arguments: Any) -> Any:
    command = [python, __file__, "--measure", json.dumps([function.__name__, *arguments])]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"})
    if done.returncode:
        sys.exit(f"{function.__name__} failed under {python}:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer-python", help="a Python that has TensorFlow")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        name, *arguments = json.loads(options.measure)
        print(json.dumps(MEASUREMENTS[name](*arguments)))
        return

    def scaled(size: int) -> int:
        return max(int(size * options.scale), 1)

    for function, rows, goal in ((shuffle_and_batch, scaled(60_000), 3), (python_map, scaled(10_000), 5)):
        ours = measure(sys.executable, function, "toolkit", rows)
        line = f"{function.__name__}: {ours:,.0f} rows/s"
        if options.peer_python:
            theirs = measure(options.peer_python, function, "tensorflow", rows)
            line += f", tf.data {theirs:,.0f}: {ours / theirs:.1f} times (goal: {goal})"
        print(line, flush=True)

    added = sorted(ratio - 1 for ratio in measure(sys.executable, fit_ratios, scaled(78)))
    spread = f"quartiles {added[len(added) // 4]:+.1%} and {added[-len(added) // 4]:+.1%}"
    print(f"fit on the MNIST example's pipeline: {statistics.median(added):+.1%}, {spread} (goal: under 5%)")

    (short, small), (long, large) = (measure(sys.executable, stream, scaled(20_000) * times) for times in (1, 10))
    print(f"streaming ten times the rows: {long / short:.1f} times as long, {small:.0f} MB and then {large:.0f} MB")


if __name__ == "__main__":
    main()
