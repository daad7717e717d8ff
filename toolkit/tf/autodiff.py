"""Reverse-mode and forward-mode differentiation."""

from toolkit.engine import GradientTape
from toolkit.engine.autodiff.forward import ForwardAccumulator

__all__ = ["ForwardAccumulator", "GradientTape"]
