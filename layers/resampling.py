"""Interpolation along one axis, with elements at the centres of their cells, as in `tf.image.resize`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from toolkit.engine import Tensor, ops
from toolkit.engine.ops.dimensions import Size


def _triangle(distance: Tensor) -> Tensor:
    return 1 - distance


def _cubic(distance: Tensor) -> Tensor:
    """Keys's kernel, with a = -0.5."""
    near, far = (1.5 * distance - 2.5) * distance * distance + 1, ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return ops.where(distance < 1, near, far)


def _lanczos(radius: int, distance: Tensor) -> Tensor:
    angle = math.pi * ops.maximum(distance, 1e-6)
    return radius * ops.sin(angle) * ops.sin(angle / radius) / (angle * angle)


# Each kernel with the distance at which it ends.
KERNELS: dict[str, tuple[Callable[[Tensor], Tensor], int]] = {
    "bilinear": (_triangle, 1),
    "bicubic": (_cubic, 2),
    "lanczos3": (partial(_lanczos, 3), 3),
    "lanczos5": (partial(_lanczos, 5), 5),
}


def enlarge(x: Tensor, axis: int, factor: int, method: str) -> Tensor:
    """`x` with one axis `factor` times as long. `method` is "nearest" or one of `KERNELS`."""
    sizes = ops.dims(x)
    before, size, after = sizes[:axis], sizes[axis], sizes[axis + 1 :]
    if factor == 1:
        return x
    if method == "nearest":
        copies = ops.broadcast_to(ops.expand_dims(x, axis + 1), (*before, size, factor, *after))
        return ops.reshape(copies, (*before, size * factor, *after))
    x = ops.as_float(x)
    sources, weights = _taps(size, factor, method)
    weights = ops.expand_dims(ops.cast(weights, x.dtype), range(2, 2 + len(after)))
    return ops.reduce_sum(ops.gather(x, sources, axis, checked=False) * weights, axis + 1)


def _taps(size: Size, factor: int, method: str) -> tuple[Tensor, Tensor]:
    """For each output, the inputs that it draws on and their weights. Taps beyond the edge get none."""
    kernel, radius = KERNELS[method]
    # Positions are in units of half an output, which keeps them whole numbers.
    centres = 2 * ops.iota(size * factor)[:, None] + (1 - factor)
    sources = centres // (2 * factor) + ops.iota(2 * radius) + (1 - radius)
    distances = ops.cast(abs(centres - sources * (2 * factor)), "float32") / (2 * factor)
    weights = ops.where((sources >= 0) & (sources < size), kernel(distances), 0)
    return ops.clip(sources, 0, size - 1), weights / ops.reduce_sum(weights, 1, keepdims=True)
