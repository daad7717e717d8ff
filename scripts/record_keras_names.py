"""Writes the public names of the installed Keras to keras_names.json. Run it with a Python that has Keras 3."""

import inspect
import json
from pathlib import Path

import keras

NAMESPACES = """
    activations callbacks constraints initializers layers losses metrics models ops ops.image ops.linalg ops.nn
    optimizers optimizers.schedules random regularizers saving tree utils wrappers backend config mixed_precision
"""


def names_in(namespace: str) -> list[str]:
    module = keras
    for part in namespace.split("."):
        module = getattr(module, part)
    return [name for name in dir(module) if not name.startswith("_") and not inspect.ismodule(getattr(module, name))]


if __name__ == "__main__":
    names = {namespace: " ".join(names_in(namespace)) for namespace in NAMESPACES.split()}
    top = " ".join(name for name in dir(keras) if not name.startswith("_") and name != "src")
    record = {"version": keras.__version__, "names": names | {"": top}}
    Path(__file__).with_name("keras_names.json").write_text(json.dumps(record, indent=2) + "\n")
