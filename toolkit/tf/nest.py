"""Nests of lists, tuples and dicts. Dicts are ordered by key."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from toolkit.engine import nest
from toolkit.engine.nest import flatten, is_nested, pack_sequence_as

__all__ = ["assert_same_structure", "flatten", "is_nested", "map_structure", "pack_sequence_as"]


def _kinds(structure: nest.Structure) -> list[type]:
    if structure is None:
        return []
    kind = next((plain for plain in (list, dict) if issubclass(structure[0], plain)), structure[0])
    return [kind, *(inner for child in structure[2] for inner in _kinds(child))]


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False) -> None:
    """Raises unless two nests line up leaf for leaf and, with `check_types`, use the same containers."""
    nest.assert_same_structure(nest1, nest2, expand_composites)
    first, second = (nest.take_apart(value, expand_composites)[1] for value in (nest1, nest2))
    if check_types and _kinds(first) != _kinds(second):
        raise TypeError(
            f"The two structures use different containers: {nest.describe(first)} and {nest.describe(second)}."
        )


def map_structure(
    func: Callable[..., Any], *structure: Any, check_types: bool = True, expand_composites: bool = False
) -> Any:
    """Applies a function to the matching leaves of some nests, and returns a nest of the results."""
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    return nest.map_structure(func, *structure, expand_composites=expand_composites)
