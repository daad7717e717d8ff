"""Stages that drop elements in view of those that came before."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolkit.data.elements import Element
from toolkit.data.plan import UNKNOWN, Run, Stage, Stream, random_words
from toolkit.engine.errors import InvalidArgumentError

_ASSUMED_OF_EACH_CLASS = 10  # Keeps the first estimates of the classes' shares from swinging wildly.


@dataclass(frozen=True, eq=False)
class Unique(Stage):
    def cardinality(self) -> int:
        return UNKNOWN

    def elements(self, run: Run) -> Iterator[Element]:
        seen: set[Any] = set()
        for element in self.source.open(run):
            if type(element) is not np.ndarray or element.dtype.kind not in "iuO":
                raise TypeError(f"`unique` takes single tensors of integers or strings, but got {element!r:.80}.")
            if (key := (element.shape, *element.flat)) not in seen:
                seen.add(key)
                yield element


@dataclass(frozen=True, eq=False)
class Resample(Stage):
    """Of pairs of a class and an element, keeps as many as still give the classes their `target` shares."""

    target: tuple[float, ...]
    initial: tuple[float, ...] | None  # None to estimate the shares along the way.
    stream: Stream

    def cardinality(self) -> int:
        return UNKNOWN

    def _chances(self, shares: Any) -> Any:
        ratios = np.divide(self.target, shares, out=np.zeros(len(shares)), where=np.greater(shares, 0))
        return ratios / ratios.max()

    def elements(self, run: Run) -> Iterator[Element]:
        counts = np.full(len(self.target), _ASSUMED_OF_EACH_CLASS)
        chances = None if self.initial is None else self._chances(self.initial)
        for pair, word in zip(self.source.open(run), random_words(run.seed(self.stream))):
            kind = np.asarray(pair[0])
            if kind.ndim or kind.dtype.kind not in "iu" or not 0 <= kind < len(counts):
                raise InvalidArgumentError(f"`class_func` must give an integer below {len(counts)}, but gave {kind}.")
            counts[kind] += 1
            if word / 2**32 < (self._chances(counts) if chances is None else chances)[kind]:
                yield pair
