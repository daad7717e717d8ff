"""Checkpoints, moving averages, and the messages of TFRecord files."""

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
    from toolkit.tf._moving_average import ExponentialMovingAverage

__all__ = [
    "BytesList", "Checkpoint", "CheckpointManager", "Example", "ExponentialMovingAverage", "Feature", "FeatureList",
    "FeatureLists", "Features", "FloatList", "Int64List", "SequenceExample", "latest_checkpoint", "list_variables",
]  # fmt: skip

_HOMES = {
    **dict.fromkeys(("Checkpoint", "CheckpointManager", "latest_checkpoint"), "saving"),
    "ExponentialMovingAverage": "tf._moving_average",
    "list_variables": "saving.checkpoint",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"toolkit.{_HOMES.get(name, 'data.formats.example')}"), name)
