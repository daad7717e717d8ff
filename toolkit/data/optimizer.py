"""Rewrites of a plan. None of them changes the elements or their order."""

from __future__ import annotations

from toolkit.data.options import Options
from toolkit.data.plan import Stage, rewrite, walk
from toolkit.data.stages.batching import Batch
from toolkit.data.stages.control import AssertNext, Prefetch
from toolkit.data.stages.gathering import GatheredBatch, table_under
from toolkit.data.stages.selection import Repeat, Shard, Skip, Take
from toolkit.engine.errors import InvalidArgumentError


def drop_noop(stage: Stage) -> Stage | None:
    match stage:
        case Skip(count=0) | Repeat(count=1) | Shard(shards=1) | Prefetch(depth=0):
            return stage.source
        case Take(count=count) if count < 0:
            return stage.source
    return None


def gather_batches(stage: Stage) -> Stage | None:
    if type(stage) is Batch and (table := table_under(stage.source)) is not None:
        return GatheredBatch(stage.inputs, stage.size, stage.drop_remainder, table)
    return None


def _check_assertions(stage: Stage, following: tuple[str, ...] = ()) -> None:
    if isinstance(stage, AssertNext) and following[: len(stage.names)] != stage.names:
        raise InvalidArgumentError(
            f"`assert_next` expected the stages {list(stage.names)}, but those that follow it are {list(following)}."
        )
    for source in stage.inputs:
        _check_assertions(source, (stage.name, *following))


def optimize(plan: Stage, options: Options) -> Stage:
    if options.experimental_optimization.enables("noop_elimination"):
        plan = rewrite(plan, drop_noop)
    if any(isinstance(stage, AssertNext) for stage in walk(plan)):
        _check_assertions(plan)
    if options.experimental_optimization.enables("gather_batches"):
        plan = rewrite(plan, gather_batches)
    return plan


def is_gathered(plan: Stage) -> bool:
    """Whether each batch is a single gather from memory, which costs less than handing it over from a thread."""
    while isinstance(plan, (Repeat, Take, Skip, Shard)):
        plan = plan.source
    return gather_batches(plan) is not None
