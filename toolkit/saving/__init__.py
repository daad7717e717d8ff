"""Model files, configs and checkpoints."""

from collections.abc import Mapping
from typing import Any

from toolkit.engine import serialization as _serialization
from toolkit.engine.registry import (
    custom_object_scope,
    get_custom_objects,
    get_registered_name,
    get_registered_object,
    register_keras_serializable,
)
from toolkit.saving.loading import load_model, load_weights
from toolkit.saving.writing import save_model, save_weights

CustomObjectScope = custom_object_scope

__all__ = [
    "CustomObjectScope",
    "custom_object_scope",
    "deserialize_keras_object",
    "get_custom_objects",
    "get_registered_name",
    "get_registered_object",
    "load_model",
    "load_weights",
    "register_keras_serializable",
    "save_model",
    "save_weights",
    "serialize_keras_object",
]


def serialize_keras_object(obj: Any) -> Any:
    """The config of a layer, loss, function or other such object, as JSON data."""
    return _serialization.serialize(obj)


def deserialize_keras_object(
    config: Any, custom_objects: Mapping[str, Any] | None = None, safe_mode: bool = True
) -> Any:
    """The inverse of `serialize_keras_object`. It never runs stored code, whatever `safe_mode` says."""
    return _serialization.deserialize(config, custom_objects)
