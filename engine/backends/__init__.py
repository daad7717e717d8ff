"""Backends: each turns a graph into something that runs it."""

import importlib
from collections.abc import Callable

from toolkit.engine.tracing.graph import Executable, Graph

NUMERICS = 1  # Rises with any release that changes the order of a native sum, and so the last bits of a loss.

_MODULES = {"numpy": "reference", "native": "reference", "xla": "xla"}


def load_backend(name: str) -> Callable[[Graph], Executable]:
    prepare: Callable[[Graph], Executable] = importlib.import_module(f"{__name__}.{_MODULES[name]}").prepare
    return prepare
