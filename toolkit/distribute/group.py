"""The workers' exchanges, over MPI. None waits longer than the time-out, and each says who failed to take part."""

from __future__ import annotations

import os
import pickle
import platform
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

import numpy as np

from toolkit.distribute.values import WorkerError, part_of
from toolkit.engine.alignment import aligned_empty
from toolkit.engine.tensor import Array

T = TypeVar("T")

# Arrays below this many bytes are packed together. Larger ones travel as they are, which saves two copies.
_PACK_BELOW = 1 << 18
# Up to this many bytes from all workers together, sending everything to everyone saves a round.
_GATHER_UP_TO = 1 << 17
_MOST_ELEMENTS = 1 << 27  # In one message, whose bytes MPI counts in 32 bits.
_SPIN_SECONDS, _NAP_SECONDS, _ROLL_CALL_SECONDS = 0.1, 0.001, 2.0
_CHIEF_TAG, _ROLL_CALL_TAG = 1, 2
_FAILED, _LEFT = "report an error", "leave"


class MpiGroup:
    """Each exchange opens with a header from every worker, so that one which is out of step is found at once."""

    def __init__(self, mpi: Any, timeout: float) -> None:
        self._mpi, self._comm, self.timeout = mpi, mpi.COMM_WORLD.Dup(), timeout
        self.rank, self.size, self.host = int(self._comm.rank), int(self._comm.size), platform.node()
        self._pid, self._exchanges, self._alone = os.getpid(), 0, False
        self._sends: list[Any] = []
        self._notes = 0  # Sent to each other worker if this is the chief, and received otherwise.
        self._left: str | None = None
        self._reported: BaseException | None = None  # The last error that all workers know of.
        self._scratch = np.empty(0, np.uint8)
        self.names = [f"worker {rank}" for rank in range(self.size)]
        self.names = self.gather(f"worker {self.rank} (process {self._pid} on {self.host})", "meet")

    @property
    def is_alone(self) -> bool:
        return self._alone

    @contextmanager
    def alone(self) -> Iterator[None]:
        before, self._alone = self._alone, True
        try:
            yield
        finally:
            self._alone = before

    def sum(self, arrays: Sequence[Array], counted: bool = True) -> list[Array]:
        """Each array summed over the counted workers, in rank order whatever MPI's algorithms."""
        if self._alone:
            return list(arrays)
        purpose = f"sum arrays of {[(x.dtype.char, x.shape) for x in arrays]}"
        ranks = [rank for rank, flag in enumerate(self._open(purpose, counted)) if flag]
        sums: dict[int, Array] = {}
        packs: dict[Any, list[int]] = {}
        for place, array in enumerate(arrays):
            packs.setdefault(array.dtype if array.nbytes < _PACK_BELOW else (place,), []).append(place)
        for places in packs.values():
            parts = [arrays[place].ravel() for place in places]
            flat = np.concatenate(parts) if parts[1:] else parts[0]
            total, start = aligned_empty(flat.nbytes).view(flat.dtype) if ranks else np.zeros_like(flat), 0
            for first in range(0, len(flat) if ranks else 0, _MOST_ELEMENTS):
                self._sum_into(total[first : first + _MOST_ELEMENTS], flat[first : first + _MOST_ELEMENTS], ranks)
            for place, part in zip(places, parts):
                sums[place], start = total[start : start + len(part)].reshape(arrays[place].shape), start + len(part)
        return [sums[place] for place in range(len(arrays))]

    def _sum_into(self, total: Array, own: Array, ranks: Sequence[int]) -> None:
        byte, width = self._mpi.BYTE, own.itemsize
        if own.nbytes * self.size <= _GATHER_UP_TO:
            rows = self._rows(len(own), own.dtype)
            self._wait(self._comm.Iallgather([own, byte], [rows, byte]))
            _add_in_order([rows[rank] for rank in ranks], total)
            return
        # Each worker sums one slice of everyone's array, and then all collect the slices.
        slices = [part_of(len(own), rank, self.size) for rank in range(self.size)]
        starts, sizes = [part.start * width for part in slices], [(part.stop - part.start) * width for part in slices]
        mine = slices[self.rank]
        rows, senders, row_size = self._rows(mine.stop - mine.start, own.dtype), set(ranks), sizes[self.rank]
        sent = [size * (self.rank in senders and rank != self.rank) for rank, size in enumerate(sizes)]
        expected = [row_size * (rank in senders and rank != self.rank) for rank in range(self.size)]
        places = [rank * row_size for rank in range(self.size)]
        self._wait(self._comm.Ialltoallv((own, (sent, starts), byte), (rows, (expected, places), byte)))
        _add_in_order([own[mine] if rank == self.rank else rows[rank] for rank in ranks], total[mine])
        self._wait(self._comm.Iallgatherv(self._mpi.IN_PLACE, (total, (sizes, starts), byte)))

    def _rows(self, length: int, dtype: np.dtype[Any]) -> Array:
        size = self.size * length * dtype.itemsize
        if len(self._scratch) < size:
            self._scratch = np.empty(size, np.uint8)
        return self._scratch[:size].view(dtype).reshape(self.size, length)

    def count(self, number: int, purpose: str) -> list[int]:
        """Each worker's number. This is the cheapest exchange, since it fits in the header."""
        return [number] if self._alone else self._open(purpose, number)

    def gather(self, value: T, purpose: str) -> list[T]:
        """Each worker's value."""
        if self._alone:
            return [value]
        content = pickle.dumps(value)
        return [pickle.loads(part) for part in self._gather_bytes(content, self._open(purpose, len(content)))]

    def _gather_bytes(self, content: bytes, sizes: list[int]) -> list[bytes]:
        joined = np.empty(sum(sizes), np.uint8)
        self._wait(self._comm.Iallgatherv([content, self._mpi.BYTE], [joined, sizes, self._mpi.BYTE]))
        return [part.tobytes() for part in np.split(joined, np.cumsum(sizes)[:-1])]

    def broadcast(self, arrays: Sequence[Array]) -> list[Array]:
        """The chief's arrays."""
        if self._alone:
            return list(arrays)
        self._open(f"copy the chief's variables of {[(x.dtype.char, x.shape) for x in arrays]}", 0)
        copies = [np.empty(x.shape, x.dtype) if self.rank else np.require(x, requirements=["C", "W"]) for x in arrays]
        for flat in (copy.reshape(-1) for copy in copies):
            for first in range(0, len(flat), _MOST_ELEMENTS):
                self._wait(self._comm.Ibcast([flat[first : first + _MOST_ELEMENTS], self._mpi.BYTE]))
        return copies

    def _open(self, purpose: str, number: int, detail: str = "") -> list[int]:
        """Makes sure that all workers are here for the same purpose, and gives each one's number."""
        if self._left is not None:
            raise WorkerError(self._left)
        own, headers = np.array([zlib.crc32(purpose.encode()), number], np.int64), np.empty((self.size, 2), np.int64)
        self._exchanges += 1
        self._wait(self._comm.Iallgather(own, headers), patient=purpose == _LEFT)
        purposes, numbers = headers.T.tolist()
        if len(set(purposes)) > 1:
            self._reported = self._explain_discord(purpose, detail)
            raise self._reported
        return list(numbers)

    def _explain_discord(self, purpose: str, detail: str) -> WorkerError:
        content, sizes = pickle.dumps((purpose, detail)), np.empty(self.size, np.int64)
        self._wait(self._comm.Iallgather(np.array([len(content)], np.int64), sizes))
        reports = [pickle.loads(part) for part in self._gather_bytes(content, sizes.tolist())]
        failed = [f"{name} raised {why}" for name, (what, why) in zip(self.names, reports) if what == _FAILED]
        if gone := [name for name, (what, _) in zip(self.names, reports) if what == _LEFT]:
            self._left = f"The job cannot go on, because {' and '.join(gone)} exited while others were still working."
            return WorkerError(self._left)
        if failed:
            return WorkerError("; ".join(failed))
        odd = next(rank for rank, report in enumerate(reports) if report != reports[0])
        return WorkerError(
            f"The workers are out of step: {self.names[0]} is about to {reports[0][0]:.300}, but {self.names[odd]} "
            f"to {reports[odd][0]:.300}. All workers must build the same model and make the same calls to `fit`, "
            "`evaluate`, `predict`, `run` and `reduce`."
        )

    @contextmanager
    def sharing_failures(self) -> Iterator[None]:
        """If the block raises, the other workers raise too, at their next exchange."""
        try:
            yield
        except Exception as error:
            if error is not self._reported and not self._alone:
                self._reported, detail = error, f"{type(error).__name__}: {error}"
                self._tell_waiting(None, WorkerError(f"{self.names[0]} raised {detail}"))
                try:
                    self._open(_FAILED, 0, detail)
                except WorkerError:
                    error.add_note(f"Raised on {self.names[self.rank]}.")
            raise

    def on_chief(self, action: Callable[[], T]) -> T:
        """The chief does not wait, so a script may call this on all workers or on the chief only."""
        if self._alone:
            return action()
        if self.rank == 0:
            try:
                with self.alone():
                    result = action()
            except Exception as error:
                self._tell_waiting(None, error)
                raise
            self._tell_waiting(result, None)
            return result
        while True:
            self._wait_until(lambda: self._comm.iprobe(0, _CHIEF_TAG))
            exchanges, found, failure = self._next_note()
            if exchanges >= self._exchanges:  # Earlier notes are of what the chief did by itself.
                if failure is not None:
                    raise failure
                return found  # type: ignore[no-any-return]

    def _tell_waiting(self, result: Any, error: Exception | None) -> None:
        if self.rank != 0:
            return
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            error = WorkerError(f"{self.names[0]} raised {type(error).__name__}: {error}")
        note, self._notes = (self._exchanges, result, error), self._notes + 1
        self._sends = [request for request in self._sends if not request.Test()]
        self._sends += [self._comm.isend(note, rank, _CHIEF_TAG) for rank in range(1, self.size)]
        if result is not None:  # A large message moves only while its sender is inside MPI.
            deadline = time.monotonic() + _ROLL_CALL_SECONDS
            while not self._mpi.Request.Testall(self._sends) and time.monotonic() < deadline:
                _yield_core()

    def _next_note(self) -> Any:
        self._notes += 1
        return self._comm.recv(source=0, tag=_CHIEF_TAG)

    def leave(self) -> None:
        """Waits for the others to finish too. Any that still needs this worker learns that it has gone."""
        if os.getpid() != self._pid or self._mpi.Is_finalized():
            return
        self._tell_waiting(None, WorkerError(f"{self.names[0]} exited without doing what this worker waits for."))
        try:
            sent = self._open(_LEFT, self._notes)[0]
        except WorkerError as error:
            self.abort(str(error))
        while self._notes < sent:
            self._next_note()
        self._mpi.Request.Waitall(self._sends)

    def abort(self, reason: str) -> NoReturn:
        """Ends every worker."""
        print(f"Ending the job: {reason}", file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(0.5)  # The launcher drops output that it has not yet passed on.
        self._mpi.COMM_WORLD.Abort(1)
        os._exit(1)

    def _wait(self, request: Any, patient: bool = False) -> None:
        if not request.Test():
            self._wait_until(request.Test, patient)

    def _wait_until(self, done: Callable[[], Any], patient: bool = False) -> None:
        began = time.monotonic()
        while not done():
            if (waited := time.monotonic() - began) < _SPIN_SECONDS:
                _yield_core()
            elif (waited > self.timeout and not patient) or self._comm.iprobe(tag=_ROLL_CALL_TAG):
                self._call_roll()
            else:
                time.sleep(_NAP_SECONDS)

    def _call_roll(self) -> NoReturn:
        """Every worker that is waiting answers, which leaves those that have stalled."""
        missing = set(range(self.size)) - {self.rank}
        self._sends += [self._comm.isend(self.rank, rank, _ROLL_CALL_TAG) for rank in missing]
        deadline = time.monotonic() + _ROLL_CALL_SECONDS
        while time.monotonic() < deadline:
            if self._comm.iprobe(tag=_ROLL_CALL_TAG):
                missing.discard(self._comm.recv(tag=_ROLL_CALL_TAG))
            else:
                time.sleep(_NAP_SECONDS)
        stalled = " and ".join(self.names[rank] for rank in sorted(missing))
        problem = f"{stalled} did not respond" if stalled else "the workers waited for each other"
        self.abort(f"{problem} for {self.timeout:g} seconds. To allow more time, set TOOLKIT_WORKER_TIMEOUT.")


def _yield_core() -> None:
    if hasattr(os, "sched_yield"):
        os.sched_yield()


def _add_in_order(parts: Sequence[Array], total: Array) -> None:
    if len(parts) == 1:
        total[...] = parts[0]
        return
    np.add(parts[0], parts[1], out=total)
    for part in parts[2:]:
        total += part
