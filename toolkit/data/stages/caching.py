"""Keeping a dataset's elements, in memory or in a file, from the first pass that reaches the end."""

from __future__ import annotations

import os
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

        if os.path.exists(self.path):
            yield from element_file.read(self.path)
            return
        with element_file.writing(self.path) as write:
            for element in self.source.open(_first_pass(run)):
                write(element)
                yield element
