"""Losses for sequences whose alignment with their labels is unknown."""

from __future__ import annotations

import math
from typing import Any

from toolkit.engine import ops, scan
from toolkit.engine.serialization import builtin
from toolkit.engine.tensor import Tensor, TensorLike
from toolkit.layers.masking import get_mask
from toolkit.losses.loss import AVERAGE, LossFunctionWrapper
from toolkit.losses.operands import (
    as_floats,
    check_labels,
)

_IMPOSSIBLE = -1e30  # A log-probability that, unlike minus infinity, has finite gradients.


@builtin("keras.losses")
def ctc(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    labels, logits = as_floats(y_true, y_pred)
    if labels.ndim != 2 or logits.ndim != 3:
        raise ValueError(
            "CTC takes labels of shape (batch, length) and logits of shape (batch, time, classes), "
            f"but received shapes {labels.shape} and {logits.shape}."
        )
    (batch, length), (_, time, classes) = ops.dims(labels), ops.dims(logits)
    check_labels(labels, classes)
    # The states are the labels with a blank before, between and after them.
    spaced = ops.reshape(ops.stack([ops.zeros_like(labels), labels], -1), (batch, 2 * length))
    states, places = ops.pad(spaced, [(0, 0), (0, 1)]), ops.iota(2 * length + 1)
    may_skip = states != _shifted(states, 2, 0)
    emitted = ops.log_softmax(logits) @ ops.matrix_transpose(ops.one_hot(states, classes, logits.dtype))
    mask = get_mask(logits)
    present = ops.ones((batch, time), "bool") if mask is None else mask

    def advance(paths: Tensor, frame: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        scores, is_present = frame
        skipping = ops.where(may_skip, _shifted(paths, 2, _IMPOSSIBLE), _IMPOSSIBLE)
        arriving = ops.logsumexp(ops.stack([paths, _shifted(paths, 1, _IMPOSSIBLE), skipping]), 0)
        return ops.where(is_present[:, None], arriving + scores, paths), None

    start = ops.where(places == 0, ops.zeros_like(states), _IMPOSSIBLE)
    paths, _ = scan(advance, start, (ops.moveaxis(emitted, 1, 0), ops.transpose(present)))
    last = 2 * ops.reduce_sum(labels != 0, -1, True)
    total = ops.logsumexp(ops.where((places == last) | (places == last - 1), paths, _IMPOSSIBLE), -1)
    return ops.where(total > _IMPOSSIBLE / 2, -total, math.inf)


def _shifted(x: Tensor, by: int, fill: float) -> Tensor:
    return ops.pad(x, [(0, 0), (by, 0)], fill)[:, :-by]


@builtin("keras.losses")
class CTC(LossFunctionWrapper):
    """Connectionist temporal classification on logits. Class 0 is the blank, and pads the labels."""

    def __init__(self, reduction: str | None = AVERAGE, name: str = "ctc", dtype: Any = None) -> None:
        super().__init__(ctc, reduction, name, dtype)
