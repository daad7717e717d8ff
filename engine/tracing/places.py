"""Places in Python's state that a trace may depend on, and guards that tell when one has changed.

Neither keeps an object alive if a weak reference to it is possible.
"""

from __future__ import annotations

import operator
import weakref
from collections import deque
from collections.abc import Callable
from types import FunctionType
from typing import Any

MISSING: Any = object()
GONE: Any = object()  # What a place holds once its owner has been collected.
PLAIN = (bool, int, float, complex, str, bytes, type(None))
CONTAINERS = (list, dict, set, deque)
MOST_ITEMS = 256  # Of a longer container, only the length is compared.


def reference(value: Any) -> Callable[[], Any]:
    """A weak reference if the value allows one, and otherwise a strong one."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value


class Place:
    def __init__(self, owner: Any, key: Any = None) -> None:
        self.owner, self.key = reference(owner), key
        self.identity: object = type(self), id(owner), key

    def read(self) -> Any:
        raise NotImplementedError

    def write(self, value: Any) -> None:
        raise NotImplementedError

    def holds(self, value: Any) -> Callable[[], bool]:
        """A quick test of whether the place still holds `value`."""
        read = self.read
        if isinstance(value, PLAIN):
            return lambda: (now := read()) is value or now is GONE or (type(now) is type(value) and now == value)
        expected = reference(value)
        return lambda: ((now := read()) is expected() and now is not None) or now is GONE


class Attribute(Place):
    def read(self) -> Any:
        owner = self.owner()
        return GONE if owner is None else getattr(owner, self.key, MISSING)

    def write(self, value: Any) -> None:
        setattr(self.owner(), self.key, value)


class OwnAttribute(Attribute):
    """An attribute of the instance itself, whatever its class has by that name."""

    def read(self) -> Any:
        owner = self.owner()
        return GONE if owner is None else getattr(owner, "__dict__", {}).get(self.key, MISSING)


class Entry(Place):
    """A dict's entry, which may be a global variable."""

    def read(self) -> Any:
        return self.owner().get(self.key, MISSING)

    def write(self, value: Any) -> None:
        self.owner()[self.key] = value


class Element(Entry):
    def read(self) -> Any:
        items = self.owner()
        return items[self.key] if -len(items) <= self.key < len(items) else MISSING


class Cell(Place):
    """A closure's variable, reached through the function because cells allow no weak references."""

    def __init__(self, function: FunctionType, index: int) -> None:
        assert function.__closure__
        super().__init__(function, index)
        self.identity = id(function.__closure__[index])

    def read(self) -> Any:
        function = self.owner()
        try:
            return GONE if function is None else function.__closure__[self.key].cell_contents
        except ValueError:
            return MISSING

    def write(self, value: Any) -> None:
        self.owner().__closure__[self.key].cell_contents = value


class Contents(Place):
    """All that a list, dict or set holds."""

    def read(self) -> tuple[Any, ...]:
        items = self.owner()
        if items is None:
            return ()
        if len(items) > MOST_ITEMS:
            return (len(items),)
        return (*items, *items.values()) if isinstance(items, dict) else tuple(items)

    def holds(self, value: tuple[Any, ...]) -> Callable[[], bool]:
        read = self.read
        return lambda: (
            len(now := read()) == len(value) and (all(map(operator.is_, now, value)) or all(map(_alike, now, value)))
        )


def _alike(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, PLAIN) and bool(a == b))


class Guard:
    """Says whether a place holds what it held when a trace ended."""

    __slots__ = ("__weakref__", "holds", "label", "place")

    def __init__(self, place: Place, label: str) -> None:
        self.place, self.label = place, label
        self.refresh()

    def refresh(self) -> None:
        self.holds = self.place.holds(self.place.read())
