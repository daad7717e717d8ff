"""Tracing a user's function so that the trace does what eager execution would."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from toolkit.engine import context, frames, nest
from toolkit.engine.errors import PythonStateWarning
from toolkit.engine.shapes import Spec
from toolkit.engine.tensor import Tensor
from toolkit.engine.tracing.autograph import converting
from toolkit.engine.tracing.concrete import Trace
from toolkit.engine.tracing.creation import Creations
from toolkit.engine.tracing.guards import Survey
from toolkit.engine.tracing.recorder import Recorder
from toolkit.engine.variable import Variable

# Gives the arguments, given the function that makes an input of the graph from a spec and perhaps a present value.
Arguments = Callable[[Callable[[Spec, Tensor | None], Tensor]], tuple[Sequence[Any], Mapping[str, Any]]]


def guarded_trace(python_function: Callable[..., Any], /, *args: Any, autograph: bool = True, **kwargs: Any) -> Trace:
    """As `trace`, but the result goes stale when Python state that it read changes, and may have local variables."""
    leaves, structure = nest.take_apart((args, kwargs))

    def arguments(new_input: Callable[[Spec, Tensor | None], Tensor]) -> Any:
        return nest.assemble(structure, [new_input(x, None) if isinstance(x, Spec) else x for x in leaves])

    return without_opening(Tracer(python_function, arguments, autograph).trace())


def without_opening(traced: Trace) -> Trace:
    """For a caller that wants one graph for all calls, the first included."""
    opening, traced.opening = traced.opening, None
    if opening is not None and _assignments(opening) > _assignments(traced):
        frames.warn_user(
            PythonStateWarning(
                "The traced function assigns variables on its first call only, and this graph leaves that out. "
                "Call the function once with real tensors beforehand."
            )
        )
    return traced


class Tracer:
    """Runs a Python function under a recorder, as often as it takes to get a graph that is right for every call."""

    def __init__(self, python_function: Callable[..., Any], arguments: Arguments, autograph: bool) -> None:
        self._function, self._arguments, self._autograph = python_function, arguments, autograph
        self.count = 1  # How many traces this counts as.
        self._unknown: list[Variable] = []

    def trace(self) -> Trace:
        traced = self._pass()
        first, created = traced, self._creations.variables
        if created or self._survey.built_something:
            # Variables that a second pass creates again are local to a call. The others are now simply there.
            self.count += bool(created)
            unknown, self._unknown = self._unknown, []
            self._survey.finish(warn=False)
            traced = self._pass()
            _require_local(unknown, traced)
            if not created or _assignments(first) - _starts(created) != _assignments(traced) - _starts(
                self._creations.variables
            ):
                traced.opening = first
        else:
            _require_local(self._unknown, traced)
        traced.guards = self._survey.finish()
        return traced

    def _pass(self) -> Trace:
        traced = converting(self._attempt, self._autograph, self._abandon)
        self._unknown += self._creations.unknown
        return traced

    def _attempt(self) -> Trace:
        self._survey, self._creations = Survey(), Creations()

        def new_input(spec: Spec, value: Tensor | None) -> Tensor:
            symbol = recorder.input(spec)
            if value is not None:
                self._creations.arguments[symbol] = value
            return symbol

        with context.changed(survey=self._survey, creations=self._creations), Recorder() as recorder:
            args, kwargs = self._arguments(new_input)
            self._survey.see_call(self._function, tuple(args), kwargs)
            return Trace(recorder, self._function(*args, **kwargs))

    def _abandon(self) -> None:
        self._unknown += self._creations.unknown
        if not self._creations.variables:
            self._survey.undo_counting()


def _assignments(traced: Trace) -> int:
    """How many nodes write variables, not counting random draws."""
    writes = (node.op.effects.writes for node in traced.graph.nodes)
    return sum(any(isinstance(key, Variable) and not key.is_stream for key in keys) for keys in writes)


def _starts(created: Sequence[Variable]) -> int:
    """How many of a trace's assignments only give new variables their first values."""
    return sum(not variable.is_stream for variable in created)


def _require_local(without_value: Sequence[Variable], traced: Trace) -> None:
    used = {id(key) for key in (*traced.graph.effects.reads, *traced.graph.effects.writes)}
    for variable in without_value:
        if id(variable) in used:
            raise ValueError(
                f"Variable {variable.path!r} outlives the call that creates it, but its initial value depends on "
                "inputs that have no value while tracing. Call the function once with real tensors first."
            )
