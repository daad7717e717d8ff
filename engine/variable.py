"""Variables: handles to state that changes."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from toolkit.engine import context
from toolkit.engine.context import state
from toolkit.engine.dispatch import apply, apply_all
from toolkit.engine.errors import InvalidArgumentError
from toolkit.engine.op import PYTHON, WORLD, Effects, Op, Primitive
from toolkit.engine.shapes import Spec, TensorShape
from toolkit.engine.tensor import Array, Operand, Tensor, TensorLike

# Held through each read-modify-write, eager or compiled, so that threads lose no updates.
write_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=write_lock.acquire,
        after_in_parent=write_lock.release,
        after_in_child=write_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )


class Storage:
    """A variable's current array, which is contiguous. Compiled code writes in place unless the array was lent."""

    __slots__ = ("array", "lent")

    def __init__(self, array: Array) -> None:
        self.array, self.lent = np.require(array, requirements="CA"), True

    def lend(self) -> Array:
        """The array, for someone who relies on its never changing."""
        with write_lock:
            self.lent = True
            return self.array

    def replace(self, array: Array) -> None:
        with write_lock:
            self._remember()
            self.array, self.lent = np.require(array, requirements="CA"), True

    def own(self) -> Array:
        """An array that may be written in place. The caller holds `write_lock`."""
        self._remember()
        if self.lent:
            self.array, self.lent = aligned_copy(self.array), False
        return self.array

    def _remember(self) -> None:
        if state.journal is not None and self not in state.journal:
            state.journal[self] = self.lend()


def aligned_empty(size: int) -> Array:
    """Uninitialized bytes that start on a cache line, so that no vector straddles two."""
    block = np.empty(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return block[start : start + size]


def aligned_copy(array: Array) -> Array:
    if array.nbytes < 256 or array.dtype.hasobject:
        return array.copy()
    copy = aligned_empty(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@contextmanager
def all_or_nothing() -> Iterator[None]:
    """If the eager block raises, every variable that it assigned gets its old value back."""
    journal: dict[Storage, Array] = {}
    try:
        with context.changed(journal=journal):
            yield
    except BaseException:
        for storage, array in journal.items():
            storage.replace(array)
        raise


@dataclass(frozen=True, eq=False)
class Read(Primitive):
    variable: Variable

    @property
    def effects(self) -> Effects:
        return Effects(reads=(self.variable, PYTHON))

    @property
    def variables(self) -> Sequence[Variable]:
        return (self.variable,)

    def infer(self) -> Spec:
        return self.variable.spec

    def forward(self) -> Array:
        return self.variable.storage.lend()

    def gradient(self, upstream: Tensor, value: Tensor) -> tuple[Tensor]:
        return (upstream,)


@dataclass(frozen=True, eq=False)
class Assign(Op):
    variable: Variable

    @property
    def effects(self) -> Effects:
        return Effects(reads=(WORLD, PYTHON), writes=(self.variable,))

    def infer_all(self, inputs: Sequence[Spec]) -> Sequence[Spec]:
        self._check(inputs[0].shape)
        return ()

    def forward_all(self, inputs: Sequence[Array]) -> Sequence[Array]:
        self._check(inputs[0].shape)
        self.variable.storage.replace(inputs[0])
        return ()

    def _check(self, shape: Sequence[int | None]) -> None:
        if not self.variable.shape.is_compatible_with(shape):
            raise InvalidArgumentError(
                f"Variable {self.variable.path!r} has shape {self.variable.shape}, but was assigned a value of "
                f"shape {shape}. A variable keeps its shape: reshape the value, or create another variable."
            )


class Variable(Operand):
    """State that outlives a call, such as a weight. Wherever a tensor is expected, it gives its current value.

    >>> total = Variable(1.0)
    >>> float(total.assign_add(2.0))
    3.0
    """

    storage: Storage
    regularizer: Callable[[Any], Any] | None = None

    def __init__(
        self,
        initial_value: TensorLike | Callable[[], TensorLike],
        trainable: bool | None = None,
        *,
        name: str | None = None,
        dtype: Any = None,
        constraint: Callable[[Any], Any] | None = None,
    ) -> None:
        if callable(initial_value):
            with context.init_scope():
                initial_value = initial_value()
        array = self._initial_array(initial_value, dtype)
        self.dtype, self._shape = array.dtype, array.shape
        self.storage = Storage(array.peek())
        self.trainable = True if trainable is None else trainable
        self.constraint = constraint
        self.path = "/".join((*state.scope, name or "Variable"))
        self.name = f"{self.path}:0"

    @staticmethod
    def _initial_array(value: TensorLike, dtype: Any) -> Tensor:
        with context.init_scope():
            return ops.convert(value, dtype)

    @property
    def shape(self) -> TensorShape:
        return self._shape

    def read(self) -> Tensor:
        """The current value, which later assignments leave alone."""
        return apply(Read(self))

    def read_value(self) -> Tensor:
        return self.read()

    def peek(self) -> Array:
        return self.storage.lend() if state.recorder is None else self.read().peek()

    def assign(self, value: TensorLike) -> Self:
        apply_all(Assign(self), [ops.convert(value, self.dtype)])
        return self

    def assign_add(self, delta: TensorLike) -> Self:
        with write_lock:
            return self.assign(self.read() + ops.convert(delta, self.dtype))

    def assign_sub(self, delta: TensorLike) -> Self:
        with write_lock:
            return self.assign(self.read() - ops.convert(delta, self.dtype))

    def __repr__(self) -> str:
        return f"<Variable {self.path!r}: shape={self.shape}, dtype={self.dtype}, value={self.storage.array!r}>"


from toolkit.engine import ops  # noqa: E402  Ops read variables, and variables are updated with ops.
