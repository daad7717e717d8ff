"""Arguments that TensorFlow 2 renamed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

_REDUCTIONS = ("all", "any", "logsumexp", "max", "mean", "min", "prod", "sum")
_OLD_ARGUMENTS = {
    **{f"reduce_{name}": {"reduction_indices": "axis", "keep_dims": "keepdims"} for name in _REDUCTIONS},
    **{name: {"dimension": "axis"} for name in ("argmax", "argmin")},
    **{name: {"dim": "axis"} for name in ("expand_dims", "l2_normalize", "log_softmax", "softmax")},
    **{name: {"keep_dims": "keepdims"} for name in ("moments", "norm")},
    **{name: {"value": "input"} for name in ("avg_pool", "max_pool")},
    "conv2d": {"filter": "filters"},
    "conv2d_transpose": {"value": "input", "filter": "filters"},
    "squeeze": {"squeeze_dims": "axis"},
}


def with_old_arguments(name: str, member: Any) -> Any:
    """A member of `tf` or `tf.nn`, which takes its arguments by their former names too."""
    return _renaming(name, member) if name in _OLD_ARGUMENTS else member


@functools.cache
def _renaming(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        old = {new: kwargs.pop(former) for former, new in _OLD_ARGUMENTS[name].items() if former in kwargs}
        return function(*args, **old, **kwargs)

    return call
