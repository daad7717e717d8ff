"""Exporting a model's inference for other runtimes."""

from toolkit.export.model import export_model

__all__ = ["export_model"]
