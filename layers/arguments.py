"""Checks on constructor arguments, which return the value in its usual form."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import Any, TypeVar

T = TypeVar("T")

Shape = tuple[Any, ...]  # Sizes, with None for one that is not known.


def is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def require_integer(name: str, value: Any, lowest: int = 1) -> int:
    if not is_integer(value) or value < lowest:
        raise ValueError(f"`{name}` must be an integer of {lowest} or more, but is {value!r}.")
    return int(value)


def require_integers(name: str, value: Any, count: int, lowest: int = 1) -> tuple[int, ...]:
    """`count` integers, given one by one or as one for all."""
    values = tuple(value) if isinstance(value, Iterable) else (value,) * count
    if len(values) != count or not all(is_integer(item) and item >= lowest for item in values):
        raise ValueError(f"`{name}` must be an integer of {lowest} or more, or {count} of them, but is {value!r}.")
    return tuple(map(int, values))


def require_number(name: str, value: Any, lowest: float = -math.inf, highest: float = math.inf) -> float:
    try:
        number = math.nan if isinstance(value, (str, bytes)) else float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not (math.isfinite(number) and lowest <= number <= highest):
        bounds = f" from {lowest} to {highest}" if highest < math.inf else f" of {lowest} or more"
        raise ValueError(f"`{name}` must be a finite number{bounds if lowest > -math.inf else ''}, but is {value!r}.")
    return number


def require_choice(name: str, value: T, *choices: Any) -> T:
    if value not in choices:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}, but is {value!r}.")
    return value


def require_axes(name: str, value: Any) -> Any:
    """An axis as an int, or several as a list."""
    if is_integer(value):
        return int(value)
    if not isinstance(value, (list, tuple)) or not all(map(is_integer, value)):
        raise TypeError(f"`{name}` must be an integer or a list of integers, but is {value!r}.")
    return list(map(int, value))


def refuse_unsupported(owner: object, **arguments: Any) -> None:
    """Raises if any of these arguments, which Keras has and this project lacks, asks for something."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{type(owner).__name__} does not support `{name}`, which is {value!r}.")
