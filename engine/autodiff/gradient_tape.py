"""`GradientTape`, the public face of the tape."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import StrEnum
from typing import Any, Self

from toolkit.engine import context, nest, ops
from toolkit.engine.autodiff.tape import Tape
from toolkit.engine.context import state
from toolkit.engine.tensor import Operand
from toolkit.engine.variable import Variable


class UnconnectedGradients(StrEnum):
    """What to return for a source that the target does not depend on."""

    NONE = "none"
    ZERO = "zero"


class GradientTape:
    """Records the ops in its block, so that their results can be differentiated.

    >>> x = Variable(3.0)
    >>> with GradientTape() as tape:
    ...     y = x * x
    >>> float(tape.gradient(y, x))
    6.0
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._tape = Tape(watch_trainable=watch_accessed_variables)
        self._used = False

    def __enter__(self) -> Self:
        if self._tape in state.tapes:
            raise ValueError("This tape is already recording. Nest a second GradientTape instead.")
        state.tapes = (*state.tapes, self._tape)
        return self

    def __exit__(self, *exception: object) -> None:
        state.tapes = self._other_tapes()

    def _other_tapes(self) -> tuple[Tape, ...]:
        return tuple(tape for tape in state.tapes if tape is not self._tape)

    def watch(self, tensor: Any) -> None:
        """Follows a tensor, a variable or a nest of them."""
        for source in _operands(tensor, "watch"):
            self._tape.watch(source)

    def watched_variables(self) -> tuple[Variable, ...]:
        return self._tape.watched_variables()

    def stop_recording(self) -> AbstractContextManager[None]:
        return context.changed(tapes=self._other_tapes())

    def reset(self) -> None:
        """Forgets all that was recorded and watched."""
        self._tape.entries.clear()
        self._tape.watched.clear()

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: str = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of `target` for each of `sources`, in the structure of `sources`."""
        zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
        if target is None:
            raise TypeError("`target` is None. Pass the tensor to differentiate, such as the loss.")
        flat_sources, flat_targets = _operands(sources, "sources"), nest.flatten(target)
        given = [None] * len(flat_targets) if output_gradients is None else nest.flatten(output_gradients)
        if len(given) != len(flat_targets):
            raise ValueError(f"There are {len(flat_targets)} targets, but {len(given)} `output_gradients`.")
        pairs = [(ops.convert(y), seed) for y, seed in zip(flat_targets, given) if y is not None]
        with self._in_use():
            seeds = [ops.ones_like(y) if seed is None else ops.convert(seed, y.dtype) for y, seed in pairs]
            found = self._tape.gradients([y for y, _ in pairs], seeds, flat_sources)
        filled = [ops.zeros_like(x) if g is None and zeros else g for x, g in zip(flat_sources, found)]
        return nest.pack_sequence_as(sources, filled)

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        if self._used:
            raise RuntimeError(
                "This tape has already given its gradients. Create it with `persistent=True` to ask again."
            )
        with nullcontext() if self._persistent else self.stop_recording():
            yield
        if not self._persistent:
            self._used = True
            self.__exit__()
            variables = self.watched_variables()
            self.reset()
            self.watch(variables)


def _operands(structure: Any, argument: str) -> list[Operand]:
    leaves = nest.flatten(structure, expand_composites=True)
    for leaf in leaves:
        if not isinstance(leaf, Operand):
            raise TypeError(
                f"`{argument}` takes tensors and variables, but got {type(leaf).__name__}. Convert it first."
            )
    return leaves
