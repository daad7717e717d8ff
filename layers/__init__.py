"""Layers. Each family loads on first use, so a model pays only for the layers that it has."""

import importlib
from typing import TYPE_CHECKING, Any

from toolkit.engine import serialization

if TYPE_CHECKING:
    from toolkit.layers.activations import Activation as Activation
    from toolkit.layers.dense import Dense as Dense
    from toolkit.layers.dense import EinsumDense as EinsumDense
    from toolkit.layers.input_spec import InputSpec as InputSpec

_FAMILIES = {
    "activations": "Activation",
    "dense": "Dense EinsumDense",
    "input_spec": "InputSpec",
}
_HOMES = {name: module for module, names in _FAMILIES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted([*_HOMES, "deserialize", "serialize"])


def serialize(layer: Any) -> Any:
    """The config of a layer, with its class."""
    return serialization.serialize(layer)


def deserialize(config: Any, custom_objects: dict[str, Any] | None = None) -> Any:
    """The layer that `serialize` described, with fresh weights."""
    return serialization.deserialize(config, custom_objects, "keras.layers")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*_HOMES, "deserialize", "serialize"])
