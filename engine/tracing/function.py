"""`function`: traces a Python function once for each signature, and runs the graph from then on."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from toolkit.engine import nest, ops
from toolkit.engine.context import state
from toolkit.engine.tensor import Tensor
from toolkit.engine.tracing.concrete import Trace, trace
from toolkit.engine.variable import Variable


class Function:
    def __init__(self, python_function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, python_function)
        self.python_function = python_function
        self._traces: dict[Any, Trace] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if state.recorder is not None:
            return self.python_function(*args, **kwargs)
        leaves, structure = nest.take_apart((args, kwargs))
        leaves = [ops.convert(x) if isinstance(x, (np.ndarray, np.generic)) else x for x in leaves]
        described = [x.spec if isinstance(x, Tensor) else x for x in leaves]
        key = structure, tuple((type(x), id(x) if isinstance(x, Variable) else x) for x in described)
        if key not in self._traces or self._traces[key].is_stale:
            args, kwargs = nest.assemble(structure, described)
            self._traces[key] = trace(self.python_function, *args, **kwargs)
        return self._traces[key].call_flat([x for x in leaves if isinstance(x, Tensor)])


def function(func: Callable[..., Any]) -> Function:
    return Function(func)
