"""Callbacks."""

from toolkit.callbacks.callback import Callback

__all__ = ["Callback"]
