"""Two ways for workers to add up their buffers. Both add in rank order, whatever MPI's own algorithms would do."""

from __future__ import annotations

import functools
import shutil
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from toolkit.distribute.packing import Packing
from toolkit.distribute.values import part_of
from toolkit.engine.alignment import LINE_BYTES, aligned_empty, aligned_part
from toolkit.engine.tensor import Array

# Up to this many bytes from all workers together, sending everything to everyone saves a round.
GATHER_UP_TO = 1 << 17
MOST_BYTES = 1 << 30  # In one message, which MPI counts in 32 bits.

Wait = Callable[[Any], None]


class Adder:
    """Holds this worker's term of a sum, and the total. Each worker adds up one slice, for all."""

    def __init__(self, comm: Any, wait: Wait, term: Array, total: Array) -> None:
        self._comm, self._wait, self._term, self._total = comm, wait, term, total
        self._rank, self._size, self.capacity = int(comm.rank), int(comm.size), len(term)
        self.views = functools.lru_cache(maxsize=128)(self._views)

    def _views(self, packing: Packing) -> tuple[list[Array], list[Array]]:
        """The arrays within the term, and those within the total."""
        return packing.views(self._term), packing.views(self._total)

    def publish(self) -> None:
        """Follows the writing of the term."""

    def add(self, packing: Packing, ranks: Sequence[int]) -> None:
        """Fills in the total from these workers' terms. All workers must have met since they published them."""
        raise NotImplementedError

    def _slice(self, size: int, rank: int) -> slice:
        lines = part_of(size // LINE_BYTES, rank, self._size)
        return slice(lines.start * LINE_BYTES, lines.stop * LINE_BYTES)


class MessageAdder(Adder):
    """Sends less than twice the buffer's size, however many workers there are."""

    def __init__(self, mpi: Any, comm: Any, wait: Wait, capacity: int) -> None:
        super().__init__(comm, wait, aligned_empty(capacity), aligned_empty(capacity))
        self._mpi = mpi
        self._received = aligned_empty(max(min(capacity, MOST_BYTES) + self._size * LINE_BYTES, GATHER_UP_TO))

    def add(self, packing: Packing, ranks: Sequence[int]) -> None:
        if packing.size * self._size <= GATHER_UP_TO:
            rows = self._rows(packing.size)
            self._wait(self._comm.Iallgather(self._term[: packing.size], rows))
            packing.add([rows[rank] for rank in ranks], self._total[: packing.size])
        else:
            for start in range(0, packing.size, MOST_BYTES):
                self._add_by_slices(packing, ranks, start, min(start + MOST_BYTES, packing.size))

    def _add_by_slices(self, packing: Packing, ranks: Sequence[int], start: int, stop: int) -> None:
        term, total, byte = self._term[start:stop], self._total[start:stop], self._mpi.BYTE
        slices = [self._slice(stop - start, rank) for rank in range(self._size)]
        starts, sizes = [part.start for part in slices], [part.stop - part.start for part in slices]
        mine, row_size, senders = slices[self._rank], sizes[self._rank], set(ranks)
        sent = [size * (self._rank in senders and rank != self._rank) for rank, size in enumerate(sizes)]
        expected = [row_size * (rank in senders and rank != self._rank) for rank in range(self._size)]
        rows, places = self._rows(row_size), [rank * row_size for rank in range(self._size)]
        self._wait(self._comm.Ialltoallv((term, (sent, starts), byte), (rows, (expected, places), byte)))
        terms = [term[mine] if rank == self._rank else rows[rank] for rank in ranks]
        packing.add(terms, total[mine], start + mine.start)
        self._wait(self._comm.Iallgatherv(self._mpi.IN_PLACE, (total, (sizes, starts), byte)))

    def _rows(self, size: int) -> Array:
        return self._received[: self._size * size].reshape(self._size, size)


class WindowAdder(Adder):
    """For workers on one host. All terms and the one total lie in an MPI shared window, so nothing is copied.

    The window is never freed: a frame that a traceback keeps may still hold a view of it.
    """

    def __init__(self, mpi: Any, comm: Any, wait: Wait, capacity: int) -> None:
        size = _window_size(comm.size, capacity)
        self._window = mpi.Win.Allocate_shared(0 if comm.rank else size, comm=comm)
        self._window.Lock_all(mpi.MODE_NOCHECK)
        block = np.frombuffer(self._window.Shared_query(0)[0], np.uint8)
        *self._terms, total = aligned_part(block, size - LINE_BYTES).reshape(-1, capacity)
        super().__init__(comm, wait, self._terms[comm.rank], total)

    @staticmethod
    def has_room(workers: int, capacity: int) -> bool:
        """A container's shared memory is often small, and touching more than there is would kill the process."""
        try:
            return shutil.disk_usage("/dev/shm").free >= 2 * _window_size(workers, capacity)
        except OSError:
            return False

    def publish(self) -> None:
        self._window.Sync()  # MPI makes a store visible to others by a sync on each side of an exchange.

    def add(self, packing: Packing, ranks: Sequence[int]) -> None:
        self._window.Sync()
        mine = self._slice(packing.size, self._rank)
        packing.add([self._terms[rank][mine] for rank in ranks], self._total[mine], mine.start)
        self._window.Sync()
        self._wait(self._comm.Ibarrier())
        self._window.Sync()


def _window_size(workers: int, capacity: int) -> int:
    return (workers + 1) * capacity + LINE_BYTES
