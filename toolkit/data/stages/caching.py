"""Keeping a dataset's elements, in memory or in a file, from the first pass that reaches the end."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from toolkit.data.elements import Element
from toolkit.data.plan import Run, Stage


def _first_pass(run: Run) -> Run:
    """A cache holds the same elements whichever pass fills it, so that a resumed run sees what the first one did."""
    return replace(run, passes={}, path=())


@dataclass(frozen=True, eq=False)
class MemoryCache(Stage):
    # Empty until a pass is complete, and then holds that pass. Optimized copies of the stage share it.
    complete: list[list[Element]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "MemoryCacheImpl"

    def elements(self, run: Run) -> Iterator[Element]:
        if self.complete:
            yield from self.complete[0]
            return
        kept = []
        for element in self.source.open(_first_pass(run)):
            kept.append(element)
            yield element
        self.complete[:] = [kept]


@dataclass(frozen=True, eq=False)
class FileCache(Stage):
    path: Path

    @property
    def name(self) -> str:
        return "FileCacheImpl"

    def elements(self, run: Run) -> Iterator[Element]:
        from toolkit.data.formats import element_file

        if self.path.exists():
            return element_file.read(self.path)
        return element_file.written(self.path, self.source.open(_first_pass(run)))
