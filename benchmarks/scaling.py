"""Two one-thread workers against one on a workload, and from that an estimate for more.

    python scaling.py [WORKLOAD] [--rounds N]

It needs two idle cores and `mpiexec`. A shared machine's speed drifts within seconds, and differs between its cores. So
a round times one epoch of each setup back to back, with the lone worker in each process in turn, and a ratio is always
between epochs of one round.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time

import numpy as np
from workloads import BATCH_SIZE, BATCHES, WORKLOADS, make_data

# Assumed, not measured: bytes per second, and seconds per message.
NETWORKS = {"10 Gbit/s, 30 us": (1.25e9, 30e-6), "100 Gbit/s, 2 us": (12.5e9, 2e-6)}
# At most. A step's sum has a header, and a run of steps agrees on its batches, its length and on stopping.
SMALL_EXCHANGES = 4


class Job:
    """One process's side of the benchmark. Each method gives the steps per second, the same on both."""

    def __init__(self, name: str) -> None:
        import toolkit

        with toolkit.distribute.MultiWorkerMirroredStrategy().scope():
            self.mirrored = WORKLOADS[name](toolkit)
        from mpi4py import MPI

        self.plain, self.world, self.steps = WORKLOADS[name](toolkit), MPI.COMM_WORLD, 4 * BATCHES[name]
        self.data = {size: make_data(name, size * self.steps) for size in (BATCH_SIZE[name], 2 * BATCH_SIZE[name])}
        self.marks: list[float] = []
        self.clock = toolkit.callbacks.LambdaCallback(on_train_begin=self.mark, on_epoch_end=self.mark)

    def mark(self, *_: object) -> None:
        self.marks.append(time.perf_counter())

    def rates(self, model: object, batch_size: int) -> list[float]:
        """Each process's rate over an epoch. One without a model sleeps, since MPI's own waiting keeps a core busy."""
        rate = 0.0
        if model is not None:
            model.fit(*self.data[batch_size], batch_size, verbose=0, callbacks=[self.clock])
            rate = self.steps / (self.marks[-1] - self.marks[-2])
        finished = self.world.Ibarrier()
        while not finished.Test():
            time.sleep(0.01)
        return self.world.allgather(rate)

    def alone(self, batch_size: int) -> float:
        turns = [self.rates(self.plain if rank == self.world.rank else None, batch_size) for rank in range(2)]
        return float(np.mean([max(rates) for rates in turns]))

    def together(self, batch_size: int) -> float:
        return min(self.rates(self.mirrored, batch_size))

    def unrelated(self, batch_size: int) -> float:
        """The slower of two processes that exchange nothing. Workers in step cannot be expected to do better."""
        return min(self.rates(self.plain, batch_size))


def estimate(workers: int, step: float, size: int, bandwidth: float, latency: float) -> float:
    """Seconds per step with a host for each worker, and no overlap of computing and sending.

    `step` is a worker's time on shared memory, which includes adding. Each sends, and later receives, all but its own
    slice of the gradients, with a message to each other worker.
    """
    messages = 2 * (workers - 1) + SMALL_EXCHANGES * (workers - 1).bit_length()
    return step + 2 * size * (workers - 1) / workers / bandwidth + messages * latency


def spread(ratios: np.ndarray) -> str:
    return "{:.2f}x ({:.2f} to {:.2f})".format(*np.percentile(ratios, [50, 25, 75]))


def measure(name: str, rounds: int) -> None:
    job, size = Job(name), BATCH_SIZE[name]
    setups = [(job.unrelated, size), (job.together, size), (job.alone, size)]
    setups += [(job.together, 2 * size), (job.alone, 2 * size)]
    rates = np.array([[run(batch_size) for run, batch_size in setups] for _ in range(1 + rounds)])
    unrelated, halved, alone, together, doubled = 1 / rates[1:].T  # The first round compiles.
    if job.world.rank:
        return

    print("| Batch | One worker, ms a step | Two workers | Throughput: median (quartiles) |\n|---|---|---|---|")
    gains = 2 * alone / together
    for label, one, two, ratios in (
        (f"{size} for each worker", alone, together, gains),
        (f"{2 * size} in all", doubled, together, doubled / together),
        (f"{size} in all", alone, halved, alone / halved),
    ):
        print(f"| {label} | {1e3 * np.median(one):.1f} | {1e3 * np.median(two):.1f} | {spread(ratios)} |")
    print(f"\nAt {size} for each worker, all rounds taken as one give {2 * alone.sum() / together.sum():.2f}x.")
    print(f"Two unrelated processes, at the pace of the slower, reach {spread(2 * alone / unrelated)}.")

    gradients = sum(weight.numpy().nbytes for weight in job.plain.trainable_weights)
    print(f"\nEstimated throughput against one worker, with {gradients / 1e6:.2f} MB of gradients a step:\n")
    print(f"| Workers | {' | '.join(NETWORKS)} |\n|---|---|---|")
    for workers in (4, 16, 64):
        steps = [estimate(workers, together, gradients, *network) for network in NETWORKS.values()]
        print(f"| {workers} | {' | '.join(f'{np.median(workers * alone / step):.1f}x' for step in steps)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", nargs="?", default="cnn", choices=BATCH_SIZE)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--launched", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.launched:
        measure(args.workload, args.rounds)
        return
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    if mpiexec is None:
        sys.exit("There is no `mpiexec`. Install the `mpich` extra.")
    command = [mpiexec, "-n", "2", sys.executable, __file__, *sys.argv[1:], "--launched"]
    one_thread = {"TOOLKIT_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    sys.exit(subprocess.run(command, env=os.environ | one_thread).returncode)


if __name__ == "__main__":
    main()
