"""Keras's convention that a weight `x` is set up by `x_initializer`, `x_regularizer` and `x_constraint`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from toolkit.engine.weight import Weight
from toolkit.layers.layer import Layer


def add_configured_weight(
    layer: Layer, name: str, shape: Sequence[Any], initializer: Any = None, prefix: str | None = None
) -> Weight:
    """Adds a weight by the layer's attributes that start with `prefix`, which by default is the weight's name."""
    prefix = prefix or name
    return layer.add_weight(
        name=name,
        shape=tuple(shape),
        initializer=initializer or getattr(layer, f"{prefix}_initializer"),
        regularizer=getattr(layer, f"{prefix}_regularizer"),
        constraint=getattr(layer, f"{prefix}_constraint"),
    )
