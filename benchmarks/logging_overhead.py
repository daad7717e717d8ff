"""What the TensorBoard callback adds to `fit` on the `mlp` workload.

    python benchmarks/logging_overhead.py

The difference between two whole fits is smaller than their noise, so this also clocks the callback's own hooks.
"""

import argparse
import statistics
import tempfile
import time
from typing import Any

from workloads import BATCH_SIZE, BATCHES, make_data, mlp

import toolkit as keras
from toolkit.callbacks import TensorBoard

SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "update_freq=50": {"update_freq": 50},
    "histogram_freq=1": {"histogram_freq": 1},
    "write_grads=True": {"write_grads": True},
}
HOOKS = ("on_train_begin", "on_epoch_begin", "on_epoch_end", "on_train_end")


class Clocked(TensorBoard):
    seconds = 0.0

    def __init__(self, log_dir: str, **options: Any) -> None:
        super().__init__(log_dir, **options)
        for name in HOOKS:
            setattr(self, name, self._clocked(getattr(self, name)))

    def _clocked(self, hook: Any) -> Any:
        def clocked(*args: Any, **kwargs: Any) -> None:
            started = time.perf_counter()
            hook(*args, **kwargs)
            self.seconds += time.perf_counter() - started

        return clocked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    model, data = mlp(keras), make_data("mlp", BATCH_SIZE["mlp"] * BATCHES["mlp"])

    def fit(*callbacks: TensorBoard) -> float:
        started = time.perf_counter()
        model.fit(*data, batch_size=BATCH_SIZE["mlp"], epochs=arguments.epochs, callbacks=list(callbacks), verbose=0)
        return time.perf_counter() - started

    def logged(options: dict[str, Any]) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as folder:
            board = Clocked(folder, **options)
            return fit(board), board.seconds

    fit()
    total, hooks = logged({})
    print(f"{arguments.epochs} epochs of {BATCHES['mlp']} steps")
    print(f"first use, with imports: {1000 * hooks:.0f} ms in hooks, {hooks / (total - hooks):.2%} of fit")
    for name, options in SETTINGS.items():
        rounds = [(fit(), *logged(options)) for _ in range(arguments.rounds)]
        ratio = statistics.median(total / plain for plain, total, _ in rounds)
        share = statistics.median(hooks / plain for plain, _, hooks in rounds)
        print(f"{name:<18} fit takes {ratio:.3f} times as long; epoch hooks take {share:.2%}")


if __name__ == "__main__":
    main()
