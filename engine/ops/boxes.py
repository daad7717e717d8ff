"""Choosing among bounding boxes, each given by two opposite corners."""

from __future__ import annotations

import numpy as np

from toolkit.engine import dtypes, ops
from toolkit.engine.errors import InvalidArgumentError
from toolkit.engine.ops.host import HostFunction
from toolkit.engine.shapes import Spec
from toolkit.engine.tensor import Array, Tensor, TensorLike


def _survivors(boxes: Array, scores: Array, most: Array, most_overlap: Array, least_score: Array) -> list[int]:
    if scores.ndim != 1 or boxes.shape != (len(scores), 4):
        raise InvalidArgumentError(f"Expected shapes (n, 4) and (n,), but got {boxes.shape} and {scores.shape}.")
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas, waiting = (high - low).prod(1), np.argsort(-scores, kind="stable")
    waiting, kept = waiting[scores[waiting] > least_score], list[int]()
    while len(waiting) and len(kept) < most:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        shared = (np.minimum(high[best], high[waiting]) - np.maximum(low[best], low[waiting])).clip(0).prod(1)
        waiting = waiting[shared <= most_overlap * (areas[best] + areas[waiting] - shared)]
    return kept


_SUPPRESS = HostFunction("non_max_suppression", _survivors, lambda *_: Spec((None,), dtypes.int32))


def suppress(
    boxes: TensorLike, scores: TensorLike, most: TensorLike, most_overlap: TensorLike, least_score: TensorLike
) -> Tensor:
    """Greedy non-maximum suppression, with overlap measured as intersection over union."""
    return _SUPPRESS(*map(ops.as_float, (boxes, scores, most, most_overlap, least_score)))[0]
