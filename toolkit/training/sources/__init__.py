"""Sources of batches: one interface over arrays, data sets, generators and the rest."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from toolkit.training.batches import pack_x_y_sample_weight, tidy
from toolkit.training.sources.arrays import ArraySource
from toolkit.training.sources.source import Source, require_count

DEFAULT_BATCH_SIZE = 32


def is_stream(x: Any) -> bool:
    """Whether `x` gives batches, rather than holding samples."""
    if isinstance(x, (list, tuple, Mapping, str, bytes, range)) or hasattr(x, "shape"):
        return False
    return isinstance(x, Iterable) or _is(x, "toolkit.utils.py_dataset", "PyDataset")


def _is(value: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a module that nobody has used."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def open_source(
    model: Any, x: Any, y: Any = None, sample_weight: Any = None, batch_size: int | None = None, shuffle: Any = False
) -> Source:
    if x is None:
        raise ValueError("`x` is None. Pass the input data.")
    if not is_stream(x):
        size = DEFAULT_BATCH_SIZE if batch_size is None else require_count("batch_size", batch_size)
        return ArraySource(gather_arguments(model, x, y, sample_weight), size, shuffle)
    for name, value in (("y", y), ("sample_weight", sample_weight)):
        if value is not None:
            raise ValueError(
                f"`{name}` must be None when `x` is a {type(x).__name__}. Make it give "
                "`(x, y)` or `(x, y, sample_weight)` batches instead."
            )
    from toolkit.training.sources import streams

    if _is(x, "toolkit.utils.py_dataset", "PyDataset"):
        return streams.PyDatasetSource(x, bool(shuffle))
    if isinstance(x, Iterator):
        return streams.IteratorSource(x)
    return streams.DatasetSource(x) if _is(x, "toolkit.data", "Dataset") else streams.IterableSource(x)


def gather_arguments(model: Any, x: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """`x`, `y` and `sample_weight` as one nest of array-like things."""
    inputs, outputs = (model._port_count(side) if type(v) is list else 1 for side, v in (("inputs", x), ("outputs", y)))
    return pack_x_y_sample_weight(tidy(x, inputs), tidy(y, outputs), tidy(sample_weight, outputs))
