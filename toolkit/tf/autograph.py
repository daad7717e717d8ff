"""Directives for Python control flow on tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from toolkit.engine import context

__all__ = ["experimental", "set_verbosity"]


def set_verbosity(level: int, alsologtostdout: bool = False) -> None:
    """Conversion logs nothing: what goes wrong is in the error."""


def _do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """Within the decorated function, a symbolic tensor has no truth value."""
    if func is None:
        return _do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        with context.changed(autograph=None):
            return func(*args, **kwargs)

    return unconverted


def _set_loop_options(
    parallel_iterations: Any = None,
    swap_memory: Any = None,
    maximum_iterations: Any = None,
    shape_invariants: Any = None,
) -> None:
    """Shapes may change in any loop, so only `maximum_iterations` would matter."""
    if maximum_iterations is not None:
        raise NotImplementedError("A loop takes no `maximum_iterations` here. Count its steps, and `break`.")


experimental = SimpleNamespace(do_not_convert=_do_not_convert, set_loop_options=_set_loop_options)
