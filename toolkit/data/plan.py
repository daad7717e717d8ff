"""A pipeline is a plan: a tree of immutable stages. Opening one for a `Run` gives its elements."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from toolkit.data.elements import Element
from toolkit.engine import random
from toolkit.engine.context import state

INFINITE = -1
UNKNOWN = -2
AUTOTUNE = -1


def _unseeded() -> int:
    """A dataset that is built inside a pipeline's function takes its seeds from the element, not from the process."""
    if state.keyed is None:
        return random.fresh_seed()
    return random.derive(*random.global_generator.next().peek())


class Stream:
    """The randomness of one stage: a seed, and how many passes have begun. Derived datasets share it."""

    def __init__(self, seed: int | None = None) -> None:
        self.seed = _unseeded() if seed is None else int(seed)
        self.passes = 0


def random_words(seed: int) -> Iterator[int]:
    """Endless numbers below 2**32."""
    key0, key1 = np.array([[seed & 0xFFFFFFFF], [seed >> 32]], np.uint32)
    for block in itertools.count():
        words, _ = random.threefry(key0, key1, np.arange(4096, dtype=np.uint32), np.full(1, block, np.uint32))
        yield from words.tolist()


class Worker(Protocol):
    def close(self) -> None: ...


class Cancelled(BaseException):
    """Unwinds a thread whose iterator has gone."""


class Workers:
    """The threads of one iterator. They are stopped by name, since a traceback can keep their stage alive."""

    def __init__(self) -> None:
        self.cancelled = False
        self.running: set[Worker] = set()

    def close(self) -> None:
        self.cancelled = True
        for worker in list(self.running):
            worker.close()


@dataclass(frozen=True)
class Run:
    """One pass over a stage. With the stage's seed, `passes` and `path` decide every random choice in it."""

    passes: Mapping[Stream, int] = field(default_factory=dict)
    path: tuple[int, ...] = ()  # Which round of each enclosing `repeat`, which branch of each `zip`, and so on.
    workers: Workers = field(default_factory=Workers)
    on_error: Callable[[Exception], None] | None = None  # Set upstream of `ignore_errors`.
    sampling: bool = False  # Whether this only looks at the first elements, to learn their spec.

    def within(self, *steps: int) -> Run:
        return Run(self.passes, (*self.path, *steps), self.workers, self.on_error, self.sampling)

    def report(self, error: Exception) -> None:
        """Raises the error, unless `ignore_errors` comes later in the pipeline."""
        if self.on_error is None:
            raise error
        self.on_error(error)

    def key(self, stream: Stream) -> tuple[int, ...]:
        return stream.seed, self.passes.get(stream, 0), *self.path

    def seed(self, stream: Stream, fresh: bool = True) -> int:
        """The stage's seed for this pass or, unless `fresh`, the one that all its passes share."""
        return random.derive(*self.key(stream)) if fresh else random.derive(stream.seed)


@dataclass(frozen=True, eq=False)
class Stage:
    """By default, a stage's elements are like those of its first input, and as many."""

    inputs: tuple[Stage, ...]

    @property
    def name(self) -> str:
        """TensorFlow's name for the stage, which is what `assert_next` checks."""
        return type(self).__name__

    @property
    def source(self) -> Stage:
        return self.inputs[0]

    @cached_property
    def spec(self) -> Any:
        return self.infer_spec()

    def infer_spec(self) -> Any:
        return self.source.spec

    def cardinality(self) -> int:
        return self.source.cardinality()

    def elements(self, run: Run) -> Iterator[Element]:
        raise NotImplementedError

    def open(self, run: Run, start: int = 0) -> Iterator[Element]:
        """The elements from `start` on. Stages that can seek override this; the others replay `elements`."""
        return itertools.islice(self.elements(run), start, None) if start else self.elements(run)


def walk(plan: Stage) -> list[Stage]:
    """Each stage once, inputs first."""
    ordered: dict[Stage, None] = {}

    def visit(stage: Stage) -> None:
        if stage not in ordered:
            for source in stage.inputs:
                visit(source)
            ordered[stage] = None

    visit(plan)
    return list(ordered)


def rewrite(plan: Stage, rule: Callable[[Stage], Stage | None]) -> Stage:
    """The plan with each stage replaced by what `rule` returns for it, if anything, from the sources down."""
    rewritten: dict[Stage, Stage] = {}
    for stage in walk(plan):
        inputs = tuple(rewritten[source] for source in stage.inputs)
        current = stage if inputs == stage.inputs else replace(stage, inputs=inputs)
        rewritten[stage] = rule(current) or current
    return rewritten[plan]


def streams(plan: Stage) -> list[Stream]:
    return [value for stage in walk(plan) for value in vars(stage).values() if isinstance(value, Stream)]
