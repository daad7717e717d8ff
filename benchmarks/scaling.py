"""Two one-thread workers against one on a workload, and from that an estimate for more.

    python scaling.py [WORKLOAD] [--rounds N]

It needs two idle cores and `mpiexec`. With the batch fixed, the workers halve it. With the batch grown, each keeps a
whole one, as is usual when scaling out. The estimate is for the latter.
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

EPOCHS = 5
# Assumed, not measured: bytes per second, and seconds per message.
NETWORKS = {"10 Gbit/s, 30 us": (1.25e9, 30e-6), "100 Gbit/s, 2 us": (12.5e9, 2e-6)}
# A step agrees on its batch and on stopping, and makes two sums, each with a header and up to three small packs.
SMALL_EXCHANGES = 10


def measure(name: str, batch_size: int) -> None:
    """Runs in each worker. The chief prints the seconds per step and the bytes of gradients."""
    from workloads import BATCHES, WORKLOADS, make_data

    import toolkit

    strategy = toolkit.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        model = WORKLOADS[name](toolkit)
    steps, marks = 4 * BATCHES[name], []
    clock = toolkit.callbacks.LambdaCallback(on_epoch_end=lambda *_: marks.append(time.perf_counter()))
    model.fit(*make_data(name, batch_size * steps), batch_size, EPOCHS + 1, verbose=0, callbacks=[clock])
    if strategy.is_chief:
        seconds = statistics.median(end - start for start, end in itertools.pairwise(marks)) / steps
        sizes = [weight.numpy().nbytes for weight in model.trainable_weights]
        print(json.dumps({"seconds": seconds, "sizes": sizes}))


def launch(workers: int, name: str, batch_size: int) -> tuple[float, list[int]]:
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    if mpiexec is None:
        sys.exit("There is no `mpiexec`. Install the `mpich` extra.")
    command = [mpiexec, "-n", str(workers), sys.executable, __file__, name, "--measure", str(batch_size)]
    one_thread = {"TOOLKIT_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    job = subprocess.run(command, env=os.environ | one_thread, capture_output=True, text=True)
    if job.returncode:
        sys.exit(job.stdout + job.stderr)
    result = json.loads(job.stdout.splitlines()[-1])
    return result["seconds"], result["sizes"]


def side_by_side(name: str, batch_size: int) -> float:
    """Seconds per step of two jobs that exchange nothing. Cores share caches and power, so no pair can do better."""
    with ThreadPoolExecutor(2) as pool:
        return max(seconds for seconds, _ in pool.map(lambda _: launch(1, name, batch_size), range(2)))


def estimate(workers: int, step: float, sizes: list[int], bandwidth: float, latency: float) -> float:
    """Seconds per step with a host for each worker, and no overlap of computing and sending.

    `step` is a worker's time on shared memory, which includes summing. Each sends, and later receives, all but its own
    slice of the gradients. Large arrays go one by one, with a message to each other worker.
    """
    arrays = 1 + sum(size >= 1 << 18 for size in sizes)
    messages = 2 * arrays * (workers - 1) + SMALL_EXCHANGES * (workers - 1).bit_length()
    return step + 2 * sum(sizes) * (workers - 1) / workers / bandwidth + messages * latency


def main() -> None:
    from workloads import BATCH_SIZE

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", nargs="?", default="cnn", choices=BATCH_SIZE)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        measure(args.workload, args.measure)
        return

    size = BATCH_SIZE[args.workload]
    setups = [(1, size), (2, size), (1, 2 * size), (2, 2 * size)]
    rounds, unrelated = [], []
    for _ in range(args.rounds):
        rounds.append([launch(workers, args.workload, batch) for workers, batch in setups])
        unrelated.append(side_by_side(args.workload, size))
    seconds = {setup: statistics.median(each[place][0] for each in rounds) for place, setup in enumerate(setups)}
    print("| Global batch | One worker, ms a step | Two workers | Throughput |\n|---|---|---|---|")
    for batch in (size, 2 * size):
        one, two = seconds[1, batch], seconds[2, batch]
        print(f"| {batch} | {1e3 * one:.1f} | {1e3 * two:.1f} | {one / two:.2f}x |")

    alone, together, sizes = seconds[1, size], seconds[2, 2 * size], rounds[0][0][1]
    print(f"\nAt {size} samples a worker: {1e3 * alone:.1f} ms alone, {1e3 * together:.1f} ms as one of two,", end=" ")
    print(f"a throughput of {2 * alone / together:.2f}x. Gradients: {sum(sizes) / 1e6:.2f} MB a step.")
    print(f"Two unrelated processes reach {2 * alone / statistics.median(unrelated):.2f}x.")
    print("\nEstimated throughput against one worker:\n")
    print(f"| Workers | {' | '.join(NETWORKS)} |\n|---|---|---|")
    for workers in (4, 16, 64):
        gains = [workers * alone / estimate(workers, together, sizes, *network) for network in NETWORKS.values()]
        print(f"| {workers} | {' | '.join(f'{gain:.1f}x' for gain in gains)} |")


if __name__ == "__main__":
    main()
