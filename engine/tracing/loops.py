"""`scan` and `while_loop`: Python loops when eager, and one node when traced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from toolkit.engine import dtypes, nest, ops
from toolkit.engine.context import state
from toolkit.engine.dispatch import apply_all
from toolkit.engine.errors import InvalidArgumentError
from toolkit.engine.shapes import Spec
from toolkit.engine.tensor import Operand, Tensor, TensorLike
from toolkit.engine.tracing.bodies import trace_body
from toolkit.engine.tracing.graph import Graph
from toolkit.engine.tracing.loop_ops import Scan, While


class _Packing:
    """A nest of tensors and None, as flat tensors and back."""

    def __init__(self, value: Any) -> None:
        leaves, self.structure = nest.take_apart(value)
        self.present = [leaf is not None for leaf in leaves]
        self.tensors = [ops.convert(leaf) for leaf in leaves if leaf is not None]

    def unpack(self, tensors: Sequence[Tensor]) -> Any:
        remaining = iter(tensors)
        return nest.assemble(self.structure, [next(remaining) if present else None for present in self.present])

    def pack_again(self, value: Any) -> list[Tensor]:
        """The tensors of the next carry, which must be like this one."""
        leaves, structure = nest.take_apart(value)
        if not nest.same_structure(self.structure, structure) or self.present != [x is not None for x in leaves]:
            raise TypeError(
                f"A loop's state must keep its structure, but it starts as {nest.describe(self.structure)} and the "
                f"body returns {nest.describe(structure)}."
            )
        tensors = []
        for before, leaf in zip(self.tensors, [leaf for leaf in leaves if leaf is not None]):
            tensors.append(ops.convert(leaf) if isinstance(leaf, Operand) else ops.promote(leaf, before)[0])
            if tensors[-1].dtype is not before.dtype:
                raise TypeError(
                    f"A loop's state starts as {before.dtype}, but the body returns {tensors[-1].dtype}. "
                    f"Give it the type {tensors[-1].dtype} before the loop."
                )
        return tensors


def trace_loop_body(
    body: Callable[..., Sequence[Tensor]], carry: Sequence[Spec], elements: Sequence[Spec] = ()
) -> tuple[Graph, list[Tensor]]:
    """Traces with ever looser shapes for the carry, until they hold for every step."""
    while True:
        graph, captured = trace_body(body, [*carry, *elements])
        loose = [Spec(x.shape.most_specific_compatible_shape(y.shape), x.dtype) for x, y in zip(carry, graph.outputs)]
        if loose == list(carry):
            return graph, captured
        carry = loose


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any = None, length: Any = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` along the first axis of `xs`, and returns the last carry and the stacked `y`.

    The carry, `xs` and `y` may be nests, and may hold None.
    """
    carry, sequences = _Packing(init), _Packing(xs)
    if not sequences.tensors and length is None:
        raise ValueError("`scan` needs sequences or a `length`, to know how many steps to take.")
    scanned = sequences.tensors if length is None else [*sequences.tensors, ops.iota(length)]
    count, results = len(carry.tensors), []

    def step(*inputs: Tensor) -> list[Tensor]:
        following, y = f(carry.unpack(inputs[:count]), sequences.unpack(inputs[count:]))
        results[:] = [_Packing(y)]
        return [*carry.pack_again(following), *results[0].tensors]

    # With no step to run, only a trace can tell the results' shapes.
    if state.recorder is None and len(scanned[0]):
        outputs = _scan_eagerly(step, carry.tensors, scanned, reverse)
    else:
        elements = [Spec(None if x.shape.rank is None else x.shape[1:], x.dtype) for x in scanned]
        body, captured = trace_loop_body(step, [x.spec for x in carry.tensors], elements)
        outputs = apply_all(Scan(body, count, len(scanned), reverse), [*carry.tensors, *scanned, *captured])
    return carry.unpack(outputs[:count]), results[0].unpack(outputs[count:])


def _scan_eagerly(
    step: Callable[..., list[Tensor]], carry: list[Tensor], sequences: list[Tensor], reverse: bool
) -> Sequence[Tensor]:
    if len(lengths := {len(sequence) for sequence in sequences}) > 1:
        raise InvalidArgumentError(f"Cannot scan sequences of lengths {sorted(lengths)} together.")
    direction, steps = -1 if reverse else 1, []
    for position in range(len(sequences[0]))[::direction]:
        results = step(*carry, *(ops.gather(sequence, position, checked=False) for sequence in sequences))
        steps.append(results[len(carry) :])
        carry = results[: len(carry)]
    return [*carry, *(ops.stack(column[::direction]) for column in zip(*steps))]


def while_loop(cond: Callable[[Any], TensorLike], body: Callable[[Any], Any], init: Any) -> Any:
    """Runs `carry = body(carry)` while `cond(carry)` holds. The carry is a nest, and its shapes may change."""
    carry = _Packing(init)

    def tested(tensors: Sequence[Tensor]) -> list[Tensor]:
        return [ops.reshape(ops.cast(cond(carry.unpack(tensors)), dtypes.bool_), ()), *tensors]

    def step(going: Tensor, *tensors: Tensor) -> list[Tensor]:
        return tested(carry.pack_again(body(carry.unpack(tensors))))

    current: Sequence[Tensor] = tested(carry.tensors)
    if state.recorder is None:
        while current[0]:
            current = step(*current)
    else:
        graph, captured = trace_loop_body(step, [x.spec for x in current])
        current = apply_all(While(graph, len(current)), [*current, *captured])
    return carry.unpack(current[1:])
