"""Tracing a user's function so that the trace does what eager execution would."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from toolkit.engine import context, nest
from toolkit.engine.shapes import Spec
from toolkit.engine.tensor import Tensor
from toolkit.engine.tracing.autograph import converting
from toolkit.engine.tracing.concrete import Trace
from toolkit.engine.tracing.creation import Creations
from toolkit.engine.tracing.guards import Survey
from toolkit.engine.tracing.recorder import Recorder

# Gives the arguments, given the function that makes an input of the graph from a spec and perhaps a present value.
Arguments = Callable[[Callable[[Spec, Tensor | None], Tensor]], tuple[Sequence[Any], Mapping[str, Any]]]


def guarded_trace(python_function: Callable[..., Any], /, *args: Any, autograph: bool = True, **kwargs: Any) -> Trace:
    """As `trace`, but the result goes stale when Python state that it read changes, and may have local variables."""
    leaves, structure = nest.take_apart((args, kwargs))

    def arguments(new_input: Callable[[Spec, Tensor | None], Tensor]) -> Any:
        return nest.assemble(structure, [new_input(x, None) if isinstance(x, Spec) else x for x in leaves])

    return Tracer(python_function, arguments, autograph).trace()


class Tracer:
    """Runs a Python function under a recorder, as often as it takes to get a graph that is right for every call."""

    def __init__(self, python_function: Callable[..., Any], arguments: Arguments, autograph: bool) -> None:
        self._function, self._arguments, self._autograph = python_function, arguments, autograph
        self.passes = 0

    def trace(self) -> Trace:
        traced = self._pass()
        if self._creations.variables:
            # Those that a second pass creates again are local to a call. The others are now simply there.
            first = self._creations
            self._survey.finish(warn=False)
            traced = self._pass()
            kept = {id(key) for key in (*traced.graph.effects.reads, *traced.graph.effects.writes)}
            for variable in first.unknown:
                if id(variable) in kept:
                    raise ValueError(
                        f"Variable {variable.path!r} outlives the call that creates it, but its initial value depends "
                        "on inputs that have no value while tracing. Call the function once with real tensors first."
                    )
        traced.guards = self._survey.finish()
        return traced

    def _pass(self) -> Trace:
        self.passes += 1
        return converting(self._attempt, self._autograph, self._abandon)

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
        if not self._creations.variables:
            self._survey.undo_counting()
