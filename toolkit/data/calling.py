"""Calling a user's function on elements: eagerly, with random ops keyed by the element, and with errors placed."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from toolkit.data.elements import Element, from_value, to_tensors
from toolkit.data.plan import Cancelled, Run, Stream, seed_source
from toolkit.engine import Operand, random
from toolkit.engine.context import state
from toolkit.engine.variable import Storage


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def call_on(function: Callable[..., Any], element: Any) -> Any:
    """A plain tuple is spread over the parameters, and anything else is passed whole."""
    return function(*element) if type(element) is tuple else function(element)


def returned_element(result: Any) -> Element:
    """A returned list of tensors is several results, as in `tf.data`. A list of Python values is one tensor."""
    if type(result) is list and any(isinstance(item, (Operand, dict, tuple)) for item in result):
        result = tuple(result)
    return from_value(result)


class _ElementRandomness(Storage):
    """What `random.keyed` would install, worked out only if the function draws."""

    __slots__ = ("caller", "index", "seeds_drawn")

    def __init__(self, caller: Caller, index: int) -> None:
        self.caller, self.index, self.seeds_drawn, self.lent = caller, index, 0, True

    def __getattr__(self, name: str) -> Any:
        if name != "array":
            raise AttributeError(name)
        with random.keyed(self.caller.seed + self.index):
            self.array = random.global_generator.state.storage.array
        return self.array

    def __call__(self) -> int:
        self.seeds_drawn += 1
        return self.caller.seed + self.index + (self.seeds_drawn << 40)


class Caller:
    """A user's function during one pass. Calling it with an element's index and the element gives `finish(result)`."""

    def __init__(
        self, stage: str, function: Callable[..., Any], finish: Callable[[Any], Any], stream: Stream, run: Run
    ) -> None:
        self._stage, self._function, self._finish, self._stream, self._run = stage, function, finish, stream, run

    @cached_property
    def seed(self) -> int:
        return self._run.seed(self._stream)

    def __call__(self, index: int, element: Element) -> Any:
        if self._run.workers.cancelled:
            raise Cancelled
        thread = state.__dict__
        outer = thread["recorder"], thread["random_storage"], seed_source.draw
        thread["recorder"] = None
        thread["random_storage"] = seed_source.draw = _ElementRandomness(self, index)
        try:
            return self._finish(call_on(self._function, to_tensors(element)))
        except Exception as error:
            place = f"Raised by `{name_of(self._function)}` in `{self._stage}`, on element {index} of its input."
            if isinstance(error, StopIteration):  # It would pass for the end of the data.
                raise RuntimeError(f"A function raised StopIteration. {place}") from error
            error.add_note(place)
            raise
        finally:
            thread["recorder"], thread["random_storage"], seed_source.draw = outer
