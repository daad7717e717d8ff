"""Models, and functions that copy, save and load them."""

import importlib
from typing import TYPE_CHECKING, Any

from toolkit.models.cloning import clone_model
from toolkit.models.model import Model, model_from_json
from toolkit.models.sequential import Sequential

if TYPE_CHECKING:
    from toolkit.saving import load_model, save_model

__all__ = ["Model", "Sequential", "clone_model", "load_model", "model_from_json", "save_model"]


def __getattr__(name: str) -> Any:
    if name in ("load_model", "save_model"):
        return getattr(importlib.import_module("toolkit.saving"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
