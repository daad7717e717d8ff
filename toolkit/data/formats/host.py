"""Running a decoder as an op, so that it also works inside a traced function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from toolkit.engine import Spec, Tensor, dtypes, ops
from toolkit.engine.dispatch import apply_all
from toolkit.engine.op import PURE, WORLD, Effects, HostOnly, Op, as_array
from toolkit.engine.tensor import Array, TensorLike

READS_FILES = Effects(reads=(WORLD,))
WRITES_FILES = Effects(writes=(WORLD,))


@dataclass(frozen=True, eq=False)
class HostFunction(HostOnly, Op):
    label: str
    function: Callable[..., Sequence[Any]]
    results: Sequence[Spec]
    touches: Effects

    @property
    def name(self) -> str:
        return self.label

    @property
    def effects(self) -> Effects:
        return self.touches

    def infer_all(self, inputs: Sequence[Spec]) -> Sequence[Spec]:
        return self.results

    def forward_all(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return [as_array(result) for result in self.function(*inputs)]


def on_host(
    name: str,
    function: Callable[..., Sequence[Any]],
    inputs: Sequence[Tensor],
    results: Sequence[Spec],
    effects: Effects = PURE,
) -> Sequence[Tensor]:
    """`function`, from arrays to a sequence of arrays or bytes, applied to tensors."""
    return apply_all(HostFunction(name, function, results, effects), inputs)


def strings(value: TensorLike, what: str, *, scalar: bool = False) -> Tensor:
    tensor = ops.convert(value.__fspath__() if hasattr(value, "__fspath__") else value)
    if tensor.dtype is not dtypes.string or (scalar and tensor.shape.rank):
        raise TypeError(f"`{what}` must be {'one string' if scalar else 'strings'}, but is a {tensor.spec}.")
    return tensor
