"""Time single eager ops and calls of a small traced function, beside TensorFlow.

    python engine_overhead.py [--peer-python PATH] [--rounds N]

A ratio is TensorFlow's time over the toolkit's, so above 1 is ahead. The aims are 3 for an op and 10 for a call. Each
system runs in fresh processes, taking turns, and its best round counts.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from typing import Any

MODULES = {"toolkit": "toolkit.tf", "tensorflow": "tensorflow"}
BATCH = 50  # Ops per timing, and so per tape.


def cases(tf: Any) -> tuple[Any, dict[str, Callable[[], Any]], dict[str, Callable[[], Any]]]:
    """The tensor that a tape watches, the ops, and the calls."""
    x, y, weight = tf.ones([4, 4]), tf.fill([4, 4], 0.5), tf.Variable(tf.ones([4, 4]))

    class Accumulator:
        rate = 0.1

        @tf.function
        def add(self, delta: Any) -> None:
            weight.assign_add(self.rate * delta)

    affine, accumulator = tf.function(lambda a, b: a * b + a), Accumulator()
    ops = {
        "x + y": lambda: x + y,
        "x * 2.0": lambda: x * 2.0,
        "x * variable": lambda: x * weight,
        "matmul": lambda: tf.matmul(x, y),
        "tanh": lambda: tf.tanh(x),
        "reduce_sum": lambda: tf.reduce_sum(x),
        "reshape": lambda: tf.reshape(x, [16]),
        "x[0]": lambda: x[0],
    }
    calls = {"traced function": lambda: affine(x, y), "traced method with a variable": lambda: accumulator.add(x)}
    return x, ops, calls


def measure(system: str) -> dict[str, float]:
    """Microseconds for each case."""
    tf = importlib.import_module(MODULES[system])
    watched, ops, calls = cases(tf)

    def microseconds(case: Callable[[], Any], taped: bool) -> float:
        def plainly() -> None:
            for _ in range(BATCH):
                case()

        def under_a_tape() -> None:
            with tf.GradientTape() as tape:
                tape.watch(watched)
                plainly()

        return min(timeit.repeat(under_a_tape if taped else plainly, number=1, repeat=60)) / BATCH * 1e6

    times = {name: microseconds(case, taped=False) for name, case in (ops | calls).items()}
    return times | {f"{name}, taped": microseconds(case, taped=True) for name, case in ops.items()}


def measure_in(python: str, system: str) -> dict[str, float]:
    command, env = [python, __file__, "--measure", system], os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{system} failed:\n{done.stderr[-2000:]}")
    times: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer-python", help="a Python that has TensorFlow")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", choices=MODULES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure)))
        return
    pythons = {"toolkit": sys.executable} | ({"tensorflow": options.peer_python} if options.peer_python else {})
    rounds = [{system: measure_in(python, system) for system, python in pythons.items()} for _ in range(options.rounds)]
    print(f"{'microseconds':32}" + "".join(f"{title:>12}" for title in [*pythons, "ratio"][: 2 * len(pythons) - 1]))
    for name in rounds[0]["toolkit"]:
        best = [min(each[system][name] for each in rounds) for system in pythons]
        print(f"{name:32}" + "".join(f"{figure:12.2f}" for figure in [*best, *(peer / best[0] for peer in best[1:])]))


if __name__ == "__main__":
    main()
