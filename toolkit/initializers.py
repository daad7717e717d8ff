"""Initializers, which make the first values of weights."""

from toolkit.layers.initializers import *  # noqa: F403
from toolkit.layers.initializers import __all__ as __all__
