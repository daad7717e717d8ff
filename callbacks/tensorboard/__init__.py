"""Writing TensorBoard's files: the callback, and what `toolkit.summary` shares with it."""

from toolkit.callbacks.tensorboard.callback import TensorBoard

__all__ = ["TensorBoard"]
