"""Keras 3's API on an engine that compiles each training step to native code."""

import importlib
import os
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# In a checkout, engine/, layers/, optimizers/ and callbacks/ lie beside this package rather than inside it.
_here = os.path.dirname(__file__)
if not os.path.isdir(os.path.join(_here, "engine")):
    __path__.append(os.path.dirname(_here))

if TYPE_CHECKING:
    from toolkit import engine as engine
    from toolkit.engine import GradientTape as GradientTape
    from toolkit.engine import Variable as Variable
    from toolkit.engine import function as function

# Everything loads on first use, which keeps `import toolkit` quick.
_SUBMODULES = {
    *("activations", "backend", "callbacks", "config", "constraints", "data", "datasets", "debugging", "distribute"),
    *("engine", "initializers", "layers", "losses", "metrics", "mixed_precision", "models", "ops", "optimizers"),
    *("random", "regularizers", "saving", "summary", "testing", "tf", "tree", "utils", "wrappers"),
}
_HOMES = {
    "Variable": "engine",
    "device": "engine",
    "function": "engine",
    "name_scope": "engine",
    "Input": "layers",
    "InputSpec": "layers",
    "KerasTensor": "layers",
    "Layer": "layers",
    "Model": "models",
    "Sequential": "models",
    "Loss": "losses",
    "Metric": "metrics",
    "Optimizer": "optimizers",
    "Initializer": "initializers",
    "Regularizer": "regularizers",
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*_SUBMODULES, *_HOMES})
