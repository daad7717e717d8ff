"""Lining up what the user gives per output (targets, losses, weights, metrics) with a model's outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from toolkit.engine import nest
from toolkit.training.batches import leaves_with_paths


class Outputs:
    """A model's predictions, flat, with the names that they go by. Dicts match by name, and lists by position."""

    def __init__(self, y_pred: Any, layer_names: Sequence[str] | None) -> None:
        pairs = leaves_with_paths(y_pred)
        self.values = [value for _, value in pairs]
        self._places = nest.pack_sequence_as(y_pred, range(len(pairs)))
        self._layer_names = list(layer_names) if layer_names and len(layer_names) == len(pairs) else []
        self.names = [self._name(place, path) for place, (path, _) in enumerate(pairs)]

    def _name(self, place: int, path: tuple[Any, ...]) -> str | None:
        parts = [key for key in path if isinstance(key, str)]
        if self._layer_names and not (path and isinstance(path[-1], str)):
            parts.append(self._layer_names[place])
        return "/".join(parts) or None

    def describe(self, place: int) -> str:
        return f"output {self.names[place] or place!r}"

    def in_listed_order(self, given: Any) -> list[int]:
        """The outputs' places in the order in which dicts list them: `given` if it is one, or else the model's own."""
        if not isinstance(self._places, Mapping):
            return list(range(len(self.values)))
        keys = given if isinstance(given, Mapping) else self._places
        return nest.flatten([self._select(key, self._places, "loss") for key in keys])

    def spread(self, given: Any, argument: str, *, shared: bool = False, several: bool = False) -> list[Any]:
        """For each output, its entry in `given`, or None.

        If `shared`, a single value stands for all outputs. If `several`, an output's entry may be a list.
        """
        found: list[Any] = [None] * len(self.values)

        def match(part: Any, places: Any) -> None:
            flat = nest.flatten(places)
            if isinstance(part, Mapping):
                for key, item in part.items():
                    match(item, self._select(key, places, argument))
            elif part is None or (len(flat) == 1 and (several or not nest.is_nested(part))):
                found[flat[0]] = part
            elif not nest.is_nested(part) and shared:
                for place in flat:
                    found[place] = part
            elif nest.is_nested(part) and len(part) == len(flat):
                for item, place in zip(part, flat):
                    match(item, place)
            elif nest.is_nested(part) and isinstance(places, Sequence) and len(part) == len(places):
                for item, inner in zip(part, places):
                    match(item, inner)
            else:
                names = ", ".join(str(self.names[place] or place) for place in flat)
                raise ValueError(
                    f"`{argument}` has {len(part) if nest.is_nested(part) else 1} entries for {len(flat)} outputs "
                    f"({names}). Give a list with one entry per output, or a dict by output name."
                )

        match(given, self._places)
        return found

    def _select(self, key: Any, places: Any, argument: str) -> Any:
        if isinstance(places, Mapping) and key in places:
            return places[key]
        for place in nest.flatten(places) if self._layer_names else ():
            if self._layer_names[place] == key:
                return place
        known = list(places) if isinstance(places, Mapping) else self._layer_names
        advice = f"The outputs are named {known}." if known else "The outputs have no names, so use a list."
        raise ValueError(f"`{argument}` has the key {key!r}, which is not an output of the model. {advice}")


def unique_name(name: str, taken: set[str]) -> str:
    """`name`, or `name_1`, `name_2`, ... if it is taken. The result is added to `taken`."""
    result, count = name, 0
    while result in taken:
        count += 1
        result = f"{name}_{count}"
    taken.add(result)
    return result
