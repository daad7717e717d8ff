"""Batches of an in-memory table, made by shuffling and repeating row numbers and gathering once per batch.

The rows and their order are exactly those of the stages that this stands for.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from toolkit.data.elements import Element
from toolkit.data.plan import Run, Stage
from toolkit.data.stages.batching import Batch
from toolkit.data.stages.selection import Repeat, Shard, Shuffle, Skip, Take
from toolkit.data.stages.sources import Table
from toolkit.engine import random
from toolkit.engine.tensor import Array

Blocks = Iterator[Array]  # A sequence of row numbers, in pieces of any length.

_BLOCK = 1 << 14


def table_under(stage: Stage) -> Table | None:
    """The table whose rows `stage` merely rearranges, if there is one."""
    while isinstance(stage, (Shuffle, Repeat, Take, Skip, Shard)):
        stage = stage.source
    return stage if isinstance(stage, Table) and stage.can_gather() else None


@dataclass(frozen=True, eq=False)
class GatheredBatch(Batch):
    table: Table

    def open(self, run: Run, start: int = 0) -> Iterator[Element]:
        held = np.empty(0, np.intp)
        for block in _sliced(_row_numbers(self.source, run), start * self.size, None):
            held = np.concatenate([held, block])
            whole = len(held) - len(held) % self.size
            yield from map(self.table.gather, held[:whole].reshape(-1, self.size))
            held = held[whole:]
        if len(held) and not self.drop_remainder:
            yield self.table.gather(held)


def _row_numbers(stage: Stage, run: Run) -> Blocks:
    if (count := stage.cardinality()) == 0:
        return
    match stage:
        case Repeat():
            for round_run in stage.rounds(run):
                yield from _row_numbers(stage.source, round_run)
        case Shuffle():
            yield from _shuffled(_row_numbers(stage.source, run), stage, stage.seed(run))
        case Take():
            yield from _sliced(_row_numbers(stage.source, run), 0, stage.count if stage.count >= 0 else None)
        case Skip():
            yield from _sliced(_row_numbers(stage.source, run), stage.count, None)
        case Shard():
            offset = stage.index
            for block in _row_numbers(stage.source, run):
                yield block[offset :: stage.shards]
                offset = (offset - len(block)) % stage.shards
        case _:
            for first in range(0, count, _BLOCK):
                yield np.arange(first, min(first + _BLOCK, count))


def _sliced(blocks: Blocks, start: int, stop: int | None) -> Blocks:
    seen = 0
    for block in blocks:
        yield block[max(start - seen, 0) : None if stop is None else stop - seen]
        seen += len(block)
        if stop is not None and seen >= stop:
            return


def _shuffled(blocks: Blocks, shuffle: Shuffle, seed: int) -> Blocks:
    filling: list[Array] = []
    buffer, room, steps = np.empty(0, np.intp), shuffle.size, 0
    for block in blocks:
        if room:
            filling.append(block[:room])
            block, room = block[room:], room - len(filling[-1])
            if not room:
                buffer = np.concatenate(filling)
        if len(block):
            yield _exchange(buffer, shuffle.slots(seed, steps, len(block)), block)
            steps += len(block)
    if room:
        buffer = np.concatenate([buffer, *filling])
    yield buffer[random.permutation(len(buffer), seed)]


def _exchange(buffer: Array, slots: Array, incoming: Array) -> Array:
    """What leaves the buffer as each of `incoming` takes its slot: the slot's previous visitor, or its first tenant."""
    order = np.argsort(slots, kind="stable")
    slots, visitors = slots[order], incoming[order]
    again = slots[1:] == slots[:-1]
    leaving = buffer[slots]
    leaving[1:][again] = visitors[:-1][again]
    last = np.append(~again, True)
    buffer[slots[last]] = visitors[last]
    outgoing = np.empty_like(leaving)
    outgoing[order] = leaving
    return outgoing
