"""The one point through which every op passes, to be run or recorded, and shown to the tapes."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from toolkit.engine.context import observers, state
from toolkit.engine.dtypes import OF_NUMPY, DType
from toolkit.engine.op import Op, Primitive, as_array
from toolkit.engine.tensor import EagerTensor, Symbol, Tensor

# The result's dtype for each op and operands that the shape rule has accepted. The rule costs more than a small op.
_accepted: dict[Hashable, DType] = {}
_MOST_ACCEPTED = 4096


def apply(op: Primitive, *inputs: Tensor) -> Tensor:
    """The result of a primitive. This is `apply_all`, with a short cut for eager ops."""
    here = state.__dict__
    if here["recorder"] is not None or observers:
        return apply_all(op, inputs)[0]
    operands: Any = inputs
    try:
        arrays = (operands[0].array, operands[1].array) if len(inputs) == 2 else [x.array for x in operands]
        dtype = None if op.self_checking else _result_dtype(op, operands)
        array = here["quietly"](op.forward, *arrays) if op.self_checking or dtype else None
    except (AttributeError, TypeError, ValueError, RuntimeError):
        array = None
    if array is None:
        return apply_all(op, inputs)[0]  # The long way explains what is wrong.
    if type(array) is not np.ndarray:
        array = as_array(array)
    result = EagerTensor(array, dtype or OF_NUMPY[array.dtype])
    for tape in here["tapes"]:
        if tape.follows(op, inputs):
            tape.record(op, inputs, (result,))
    return result


def _result_dtype(op: Primitive, inputs: Sequence[EagerTensor]) -> DType | None:
    """None for an op that must take the long way."""
    if not inputs:
        return op.infer().dtype
    if type(op).__hash__ is object.__hash__:  # It may hold arrays or variables, which must not be kept alive.
        return None
    key = op, *[(x.array.shape, x.dtype) for x in inputs]
    dtype = _accepted.get(key)
    if dtype is None and not op.effects and op.with_residuals()[0] is op:
        if len(_accepted) > _MOST_ACCEPTED:
            _accepted.clear()
        dtype = _accepted[key] = op.infer(*[x.spec for x in inputs]).dtype
    return dtype


def apply_all(op: Op, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """The results of any op."""
    tapes = [tape for tape in state.tapes if tape.follows(op, inputs)]
    op, visible = op.with_residuals() if tapes else (op, None)
    outputs = _run(op, inputs) if state.recorder is None else state.recorder.add(op, inputs)
    for tape in tapes:
        tape.record(op, inputs, outputs)
    return outputs[:visible]


def _run(op: Op, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    for x in inputs:
        if isinstance(x, Symbol):
            raise x.escaped()
    specs = op.infer_all([x.spec for x in inputs])
    with np.errstate(all="ignore"):
        arrays = op.forward_all([x.peek() for x in inputs])
    outputs = [EagerTensor(array, spec.dtype) for array, spec in zip(arrays, specs)]
    for observer in dict.fromkeys(observers):
        observer(op, inputs, outputs)
    return outputs
