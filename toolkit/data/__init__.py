"""Input pipelines, with the API of `tf.data`. A function given to `map` runs eagerly, on real values."""

import importlib
from typing import TYPE_CHECKING, Any

from toolkit.data.dataset import Dataset, DatasetSpec
from toolkit.data.iterator import Iterator, NumpyIterator
from toolkit.data.options import Options
from toolkit.data.plan import AUTOTUNE
from toolkit.data.plan import INFINITE as INFINITE_CARDINALITY
from toolkit.data.plan import UNKNOWN as UNKNOWN_CARDINALITY

if TYPE_CHECKING:
    from toolkit.data import experimental
    from toolkit.data.multi_device import MultiDeviceIterator
    from toolkit.data.readers import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "DatasetSpec",
    "FixedLengthRecordDataset",
    "Iterator",
    "MultiDeviceIterator",
    "NumpyIterator",
    "Options",
    "TFRecordDataset",
    "TextLineDataset",
    "experimental",
]

_LOADED_ON_USE = {
    "FixedLengthRecordDataset": "readers",
    "MultiDeviceIterator": "multi_device",
    "TFRecordDataset": "readers",
    "TextLineDataset": "readers",
}


def __getattr__(name: str) -> Any:
    if name == "experimental":
        return importlib.import_module(f"{__name__}.{name}")
    if name in _LOADED_ON_USE:
        return getattr(importlib.import_module(f"{__name__}.{_LOADED_ON_USE[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
