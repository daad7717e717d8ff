"""The ops that restart an iterator and that tolerate its end. Plain iteration is `engine.tracing.iteration`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from toolkit.data import deferred
from toolkit.engine import Spec, Symbol, Tensor, dtypes, nest
from toolkit.engine.dispatch import apply_all
from toolkit.engine.op import CALLS_PYTHON, Effects, HostOnly, Op
from toolkit.engine.tensor import Array

if TYPE_CHECKING:
    from toolkit.data.iterator import Iterator


@dataclass(frozen=True, eq=False)
class _IteratorOp(HostOnly, Op):
    iterator: Iterator

    @property
    def effects(self) -> Effects:
        return CALLS_PYTHON


@dataclass(frozen=True, eq=False)
class MakeIterator(_IteratorOp):
    symbols: Sequence[Symbol]

    def infer_all(self, inputs: Sequence[Spec]) -> Sequence[Spec]:
        return (Spec((), dtypes.bool_),)

    def forward_all(self, inputs: Sequence[Array]) -> Sequence[Array]:
        # A compiled segment may reuse its buffers while the iterator lives on.
        values = {symbol: array.copy() for symbol, array in zip(self.symbols, inputs)}
        self.iterator._begin(deferred.bind(self.iterator._dataset._plan, values))
        return (np.array(True),)


@dataclass(frozen=True, eq=False)
class NextOrBlank(_IteratorOp):
    specs: Sequence[Spec]

    def infer_all(self, inputs: Sequence[Spec]) -> Sequence[Spec]:
        return (Spec((), dtypes.bool_), *self.specs)

    def forward_all(self, inputs: Sequence[Array]) -> Sequence[Array]:
        try:
            return (np.array(True), *nest.flatten(self.iterator.next_arrays()))
        except StopIteration:
            return (np.array(False), *map(_blank, self.specs))


def _blank(spec: Spec) -> Array:
    sizes = [size or 0 for size in spec.shape] if spec.shape.rank is not None else []
    return np.full(sizes, b"" if spec.dtype is dtypes.string else 0, spec.dtype.numpy)


def initialize(iterator: Iterator) -> Tensor:
    symbols = deferred.symbols_in(iterator._dataset._plan)
    return apply_all(MakeIterator(iterator, symbols), symbols)[0]


def next_or_blank(iterator: Iterator) -> tuple[Tensor, Any]:
    """Whether there is another element, and that element or else zeros."""
    present, *leaves = apply_all(NextOrBlank(iterator, nest.flatten(iterator.element_spec)), ())
    return present, nest.pack_sequence_as(iterator.element_spec, leaves)
