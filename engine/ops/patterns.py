"""Rearranging axes by name, in the notation of einops."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from toolkit.engine import ops
from toolkit.engine.ops.sizes import require
from toolkit.engine.tensor import Tensor, TensorLike


def _groups(side: str) -> list[list[str]]:
    """For each axis, the names of the factors that make it up."""
    return [[name for name in group.strip("()").split() if name != "1"] for group in re.findall(r"\(.*?\)|\S+", side)]


def rearrange(x: TensorLike, pattern: str, lengths: Mapping[str, Any]) -> Tensor:
    x, (left, _, right) = ops.convert(x), pattern.partition("->")
    hidden = " ".join(f".{axis}" for axis in range(x.ndim - len(_groups(left)) + 1))
    before, after = (_groups(side.replace("...", hidden)) for side in (left, right))
    names, wanted = ([name for group in side for name in group] for side in (before, after))
    if len(before) != x.ndim or sorted(names) != sorted(set(wanted)) or len(wanted) != len(names):
        raise ValueError(f"The pattern {pattern!r} must name each axis of shape {x.shape} once on each side.")
    sizes = dict(lengths)
    for group, size in zip(before, ops.dims(x)):
        unknown = [name for name in group if name not in sizes]
        if len(unknown) > 1:
            raise ValueError(f"The pattern {pattern!r} needs the lengths of all but one of {unknown}.")
        known = math.prod(sizes.get(name, 1) for name in group)
        require(size % known == 0 if unknown else size == known, f"The lengths do not fit shape {x.shape}.")
        sizes |= dict.fromkeys(unknown, size // known)
    moved = ops.transpose(ops.reshape(x, [sizes[name] for name in names]), [names.index(name) for name in wanted])
    return ops.reshape(moved, [math.prod(sizes[name] for name in group) for group in after])
