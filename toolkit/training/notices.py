"""Warnings about data, which point at the user's own call."""

import sys
import warnings


def warn_user(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("toolkit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def warn_of_shortage(argument: str, expected: int, found: int) -> None:
    warn_user(
        f"The data ran out: `{argument}` expected {expected} batches, but found {found}. "
        f"Lower `{argument}`, leave it out, or make the data repeat."
    )
