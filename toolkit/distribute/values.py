"""The small types that strategies take, give and raise."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

from toolkit.engine import nest


class WorkerError(RuntimeError):
    """Another worker failed, left the job, or is doing something else than this one."""


class ReduceOp(enum.Enum):
    SUM = "SUM"
    MEAN = "MEAN"

    @classmethod
    def _missing_(cls, value: object) -> ReduceOp | None:
        return cls.__members__.get(str(value).upper())


class PerReplica(NamedTuple):
    """A value for each of this process's replicas. Where it has only one, values are plain."""

    values: tuple[Any, ...]


def of_replica(value: Any, index: int) -> Any:
    """The nest as one of this process's replicas sees it."""
    if isinstance(value, PerReplica):
        return value.values[index]
    if not nest.is_nested(value):
        return value
    keys = list(value) if hasattr(value, "keys") else range(len(value))
    items = [of_replica(value[key], index) for key in keys]
    if all(item is value[key] for item, key in zip(items, keys)):
        return value
    if hasattr(value, "keys"):
        return dict(zip(keys, items))
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


def regroup(results: Sequence[Any]) -> Any:
    """One nest from that of each replica, with a PerReplica for each leaf that is not None."""
    if len(results) == 1:
        return results[0]
    return nest.map_structure(lambda *leaves: None if leaves[0] is None else PerReplica(leaves), *results)


def part_of(rows: int, index: int, count: int) -> slice:
    """Which of a batch's rows a replica gets. The first replicas get one more where they do not divide evenly."""
    each, spare = divmod(rows, count)
    start = index * each + min(index, spare)
    return slice(start, start + each + (index < spare))
