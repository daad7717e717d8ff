"""What each thread is in the middle of: a trace, some tapes, a name scope."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from toolkit.engine.autodiff.tape import Tape
    from toolkit.engine.tracing.graph import Origin
    from toolkit.engine.tracing.recorder import Recorder
    from toolkit.engine.variable import Storage


class State(threading.local):
    def __init__(self) -> None:
        self.recorder: Recorder | None = None  # Where ops go instead of running.
        self.tapes: tuple[Tape, ...] = ()
        self.scope: tuple[str, ...] = ()
        self.origin: Origin | None = None  # Set while ops are made on behalf of an earlier one.
        self.random_storage: Storage | None = None  # Stands in for the global generator's state.
        self.journal: dict[Storage, Any] | None = None  # Old values, within `all_or_nothing`.
        # `quietly(ufunc, ...)` does without NumPy's warnings, at a tenth of the cost of entering `errstate`.
        self.quietly = contextvars.Context().run
        self.quietly(np.seterr, all="ignore")


state = State()


@contextmanager
def changed(**fields: Any) -> Iterator[None]:
    """Sets fields of this thread's state for the length of a block."""
    before = {name: getattr(state, name) for name in fields}
    state.__dict__.update(fields)
    try:
        yield
    finally:
        state.__dict__.update(before)


def executing_eagerly() -> bool:
    """Whether ops run at once, rather than being recorded in a graph."""
    return state.recorder is None


def init_scope() -> AbstractContextManager[None]:
    """Steps out of any trace and tape, so that the ops in the block run now and once."""
    return changed(recorder=None, tapes=(), journal=None)


@contextmanager
def name_scope(name: str) -> Iterator[str]:
    """Prefixes the names of the variables and ops that the block creates."""
    with changed(scope=(*state.scope, name)):
        yield "/".join(state.scope) + "/"
