"""Gradients as functions of functions, and of graphs that are already built."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from toolkit.engine import context, nest, ops
from toolkit.engine.autodiff.gradient_tape import UnconnectedGradients, seeds_for
from toolkit.engine.autodiff.tape import Cotangent, Tape
from toolkit.engine.context import state
from toolkit.engine.tensor import Symbol, Tensor
from toolkit.engine.tracing.graph import Node
from toolkit.engine.variable import Variable


def watch_variable(variable: Variable) -> None:
    """Makes every tape that is recording follow the variable."""
    for tape in state.tapes:
        tape.watch(variable)


def _taped(tape: Tape, f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    with context.changed(tapes=(*state.tapes, tape)):
        value = f(*args, **kwargs)
    if value is None:
        raise ValueError(f"Cannot differentiate {getattr(f, '__name__', f)}, which returned None.")
    return value


def implicit_val_and_grad(f: Callable[..., Any]) -> Callable[..., tuple[Any, list[tuple[Cotangent | None, Variable]]]]:
    """A function that gives `f`'s value, and a (gradient, variable) pair for each trainable variable that it read."""

    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, list[tuple[Cotangent | None, Variable]]]:
        tape = Tape(watch_trainable=True)
        value, variables = _taped(tape, f, args, kwargs), tape.watched_variables()
        if not variables:
            raise ValueError("No trainable variables were accessed while the function was being computed.")
        return value, list(zip(tape.gradients(*seeds_for(value), variables), variables))

    return differentiated


def implicit_grad(f: Callable[..., Any]) -> Callable[..., list[tuple[Cotangent | None, Variable]]]:
    """As `implicit_val_and_grad`, without the value."""
    return lambda *args, **kwargs: implicit_val_and_grad(f)(*args, **kwargs)[1]


def val_and_grad_function(
    f: Callable[..., Any], params: Sequence[int | str] | None = None
) -> Callable[..., tuple[Any, list[Cotangent | None]]]:
    """A function that gives `f`'s value and its gradients for the arguments that `params` names or numbers.

    Its keyword `dy` weights the value. Unlike a tape, it differentiates integers too.
    """

    def differentiated(*args: Any, dy: Any = None, **kwargs: Any) -> tuple[Any, list[Cotangent | None]]:
        arguments, tape = list(args), Tape(integers=True)
        places = range(len(args)) if params is None else [_position(f, each) for each in params]
        for place in places:
            arguments[place] = ops.identity(args[place])  # One tensor passed twice gets two gradients.
            tape.watch(arguments[place])
        value = _taped(tape, f, arguments, kwargs)
        return value, tape.gradients(*seeds_for(value, dy), [arguments[place] for place in places])

    return differentiated


def gradients_function(
    f: Callable[..., Any], params: Sequence[int | str] | None = None
) -> Callable[..., list[Cotangent | None]]:
    """As `val_and_grad_function`, without the value."""
    return lambda *args, **kwargs: val_and_grad_function(f, params)(*args, **kwargs)[1]


def _position(f: Callable[..., Any], parameter: int | str) -> int:
    if isinstance(parameter, int):
        return parameter
    names = list(inspect.signature(f).parameters)
    if parameter not in names:
        raise ValueError(f"The function has parameters {names}, but not {parameter!r}.")
    return names.index(parameter)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    stop_gradients: Any = None,
    unconnected_gradients: str = UnconnectedGradients.NONE,
    **placement_options: Any,
) -> list[Cotangent | None]:
    """The gradients of the sum of `ys` for each of `xs`, in a graph or a traced function. No tape is needed."""
    recorder = state.recorder
    if recorder is None:
        raise RuntimeError("`gradients` needs a graph or a traced function. In eager code, use a GradientTape.")
    sources = [recorder.capture(x) if isinstance(x, Tensor) else x for x in nest.flatten(xs)]
    stops, tape = {id(x) for x in nest.flatten(stop_gradients)}, Tape()
    targets, seeds = seeds_for(ys, grad_ys)
    for source in sources:
        tape.watch(source)
    for node in list(recorder.nodes):
        if stops.isdisjoint(map(id, node.outputs)) and tape.follows(node.op, node.inputs):
            _keep_residuals(node)
            tape.record(node.op, node.inputs, node.outputs)
    found = tape.gradients(targets, seeds, sources)
    zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    return [ops.zeros_like(x) if gradient is None and zeros else gradient for x, gradient in zip(sources, found)]


def _keep_residuals(node: Node) -> None:
    """Makes a node what it would have been under a tape."""
    op, visible = node.op.with_residuals()
    if visible is not None and node.outputs:
        added = op.infer_all([x.spec for x in node.inputs])[visible:]
        node.op, node.outputs = op, [*node.outputs, *(Symbol(spec, node.outputs[0].graph, node) for spec in added)]


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `f` one entry of an eager tape, which keeps only the costly results and computes the rest again."""
    from toolkit.engine.tracing.function import Function

    return Function(f)
