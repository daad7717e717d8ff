"""How time and memory grow with the data, the batch and the depth, and how the toolkit shares a machine.

    python growth.py

Every measurement has a process of its own and an empty kernel cache, unless it says otherwise.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np
from measure import seconds

BASE = {"rows": 12_800, "batch": 64, "depth": 10}


def train(rows, batch, depth):
    """A stack of dense layers whose widths all differ, so that no two share their kernels."""
    import toolkit as keras

    def megabytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    layers = [keras.layers.Dense(256 + index, "relu") for index in range(depth)]
    model = keras.Sequential([keras.Input((256,)), *layers, keras.layers.Dense(1)])
    model.compile("adam", "mse")
    x, y = np.random.default_rng(0).random((rows, 256), "float32"), np.zeros((rows, 1), "float32")
    compiling = seconds(lambda: model.fit(x[:batch], y[:batch], batch, verbose=0))
    epoch = min(seconds(lambda: model.fit(x, y, batch, verbose=0)) for _ in range(3))
    idle = -time.process_time()
    time.sleep(0.5)
    idle += time.process_time()
    row = x[:1]
    whole, single = (
        statistics.median(seconds(predict) for _ in range(500))
        for predict in (lambda: model.predict(row, verbose=0), lambda: model.predict_on_batch(row))
    )
    step = epoch * batch / rows
    return {
        "first_fit_s": compiling,
        "epoch_s": epoch,
        "step_s": step,
        "peak_mb": megabytes(),
        "idle_cpu": idle / 0.5,
        "predict_over_on_batch": whole / single,
    }


def in_new_process(sizes):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, json.dumps(sizes)]
        done = subprocess.run(command, env=os.environ | {"TOOLKIT_CACHE_DIR": cache}, capture_output=True, check=True)
    return json.loads(done.stdout)


def sharing(workload, count=4):
    """The time of several processes at once over their time in turn, with a warm cache."""
    command = [sys.executable, os.path.join(os.path.dirname(__file__), "measure.py"), "toolkit", workload]

    def run(processes):
        for process in [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(processes)]:
            process.wait()

    run(1)
    return seconds(lambda: run(count)) / sum(seconds(lambda: run(1)) for _ in range(count))


def main():
    base = in_new_process(BASE)
    print("base", {figure: round(value, 4) for figure, value in base.items()})
    for size in BASE:
        grown = in_new_process(BASE | {size: 10 * BASE[size]})
        figures = ("first_fit_s", "epoch_s", "step_s", "peak_mb")
        print(f"ten times the {size}:", ", ".join(f"{name} {grown[name] / base[name]:.2f}x" for name in figures))
    for workload in ("mlp", "lstm"):
        print(f"four {workload} processes at once take {sharing(workload):.2f} times as long as in turn")


if __name__ == "__main__":
    print(json.dumps(train(**json.loads(sys.argv[1])))) if sys.argv[1:] else main()
