"""Holding back Ctrl-C while a step changes the model."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


class Interrupts:
    """While `watching`, a SIGINT that arrives inside a `with` block takes effect at its end. A second does at once."""

    def __init__(self) -> None:
        self._holding = self._pending = False
        self._handler: Any = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Installs the handler, which costs too much to do for each step."""
        on_main_thread = threading.current_thread() is threading.main_thread()
        self._handler = signal.getsignal(signal.SIGINT) if on_main_thread else None
        if not callable(self._handler):
            yield
            return
        signal.signal(signal.SIGINT, self._receive)
        try:
            yield
        finally:
            if signal.getsignal(signal.SIGINT) == self._receive:  # A callback may have installed its own.
                signal.signal(signal.SIGINT, self._handler)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self._pending = self._holding and not self._pending
        if not self._pending:
            self._handler(number, frame)

    def __enter__(self) -> None:
        self._holding = True

    def __exit__(self, *exception: object) -> None:
        self._holding = False
        if self._pending:
            self._pending = False
            self._handler(signal.SIGINT, None)
