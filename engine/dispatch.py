"""The one point through which every op passes, to be run or recorded, and shown to the tapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from toolkit.engine.context import state
from toolkit.engine.dtypes import OF_NUMPY
from toolkit.engine.op import Op, Primitive, as_array
from toolkit.engine.tensor import EagerTensor, Tensor


def apply(op: Primitive, *inputs: Tensor) -> Tensor:
    """The result of a primitive. This is `apply_all`, with a short cut for small eager ops."""
    if op.self_checking and state.recorder is None:
        operands: Any = inputs
        try:
            array = as_array(state.quietly(op.forward, *[x.array for x in operands]))
        except (AttributeError, TypeError, ValueError):
            return apply_all(op, inputs)[0]  # The long way explains what is wrong.
        result = EagerTensor(array, OF_NUMPY[array.dtype])
        for tape in state.tapes:
            if tape.follows(op, inputs):
                tape.record(op, inputs, (result,))
        return result
    return apply_all(op, inputs)[0]


def apply_all(op: Op, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """The results of any op."""
    tapes = [tape for tape in state.tapes if tape.follows(op, inputs)]
    op, visible = op.with_residuals() if tapes else (op, None)
    outputs = _run(op, inputs) if state.recorder is None else state.recorder.add(op, inputs)
    for tape in tapes:
        tape.record(op, inputs, outputs)
    return outputs[:visible]


def _run(op: Op, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    arrays = [_values(x) for x in inputs]
    specs = op.infer_all([x.spec for x in inputs])
    with np.errstate(all="ignore"):
        return [EagerTensor(array, spec.dtype) for array, spec in zip(op.forward_all(arrays), specs)]


def _values(tensor: Tensor) -> Any:
    if not isinstance(tensor, EagerTensor):
        raise TypeError(
            f"{tensor!r} belongs to a trace that is not running here. Return it from the traced function, "
            "or keep it in a Variable, rather than storing it in a Python object."
        )
    return tensor.array
