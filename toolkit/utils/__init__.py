"""Utilities, under the names of `keras.utils`. Each loads on first use."""

import importlib
from typing import Any

_HOMES = {
    "set_random_seed": "utils.seeding",
    "PyDataset": "utils.py_dataset",
    "Sequence": "utils.py_dataset",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"toolkit.{_HOMES[name]}"), name)
