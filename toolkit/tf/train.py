"""Checkpoints, and the messages of TFRecord files."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolkit.data.formats.example import (
        BytesList,
        Example,
        Feature,
        FeatureList,
        FeatureLists,
        Features,
        FloatList,
        Int64List,
        SequenceExample,
    )
    from toolkit.saving import Checkpoint, CheckpointManager, latest_checkpoint
    from toolkit.saving.checkpoint import list_variables

__all__ = [
    "BytesList", "Checkpoint", "CheckpointManager", "Example", "Feature", "FeatureList", "FeatureLists", "Features",
    "FloatList", "Int64List", "SequenceExample", "latest_checkpoint", "list_variables",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "list_variables":
        return importlib.import_module("toolkit.saving.checkpoint").list_variables
    home = "toolkit.saving" if "checkpoint" in name.lower() else "toolkit.data.formats.example"
    return getattr(importlib.import_module(home), name)
