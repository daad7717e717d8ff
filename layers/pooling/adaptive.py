"""Pooling down to a given size, whatever the input's."""

from __future__ import annotations

import math
from typing import Any

from toolkit.engine import Tensor, ops
from toolkit.engine.serialization import builtin
from toolkit.layers.arguments import require_integers
from toolkit.layers.channels import Spatial


class AdaptivePooling(Spatial):
    """Output `i` of `count` covers every element that overlaps the `i`-th of `count` equal parts of its axis."""

    def __init__(self, output_size: Any, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.output_size = require_integers("output_size", output_size, self.rank)

    def _pool(self, windows: Tensor, inside: Tensor, axis: int) -> Tensor:
        raise NotImplementedError

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.as_float(inputs)
        for axis, count in zip(self._spatial_axes, self.output_size):
            size, parts = ops.dims(x)[axis], ops.iota(count)[:, None]
            widest = size // count if isinstance(size, int) and size % count == 0 else size // count + 2
            positions = parts * size // count + ops.iota(widest)
            inside = ops.expand_dims(positions * count < (parts + 1) * size, range(2, x.ndim - axis + 1))
            x = self._pool(ops.gather(x, ops.minimum(positions, size - 1), axis, checked=False), inside, axis + 1)
        return x


class AdaptiveMaxPooling(AdaptivePooling):
    def _pool(self, windows: Tensor, inside: Tensor, axis: int) -> Tensor:
        return ops.reduce_max(ops.where(inside, windows, -math.inf), axis)


class AdaptiveAveragePooling(AdaptivePooling):
    def _pool(self, windows: Tensor, inside: Tensor, axis: int) -> Tensor:
        return ops.reduce_sum(ops.where(inside, windows, 0), axis) / ops.reduce_sum(inside, 1)


@builtin("keras.layers")
class AdaptiveMaxPooling1D(AdaptiveMaxPooling):
    """Shrinks a sequence to `output_size` by taking maxima."""

    rank = 1


@builtin("keras.layers")
class AdaptiveMaxPooling2D(AdaptiveMaxPooling):
    """Shrinks an image to `output_size` by taking maxima."""

    rank = 2


@builtin("keras.layers")
class AdaptiveMaxPooling3D(AdaptiveMaxPooling):
    """Shrinks a volume to `output_size` by taking maxima."""

    rank = 3


@builtin("keras.layers")
class AdaptiveAveragePooling1D(AdaptiveAveragePooling):
    """Shrinks a sequence to `output_size` by taking means."""

    rank = 1


@builtin("keras.layers")
class AdaptiveAveragePooling2D(AdaptiveAveragePooling):
    """Shrinks an image to `output_size` by taking means."""

    rank = 2


@builtin("keras.layers")
class AdaptiveAveragePooling3D(AdaptiveAveragePooling):
    """Shrinks a volume to `output_size` by taking means."""

    rank = 3
