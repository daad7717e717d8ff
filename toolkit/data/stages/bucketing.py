"""`bucket_by_sequence_length`, in terms of `group_by_window`."""

from __future__ import annotations

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from toolkit.data import stacking
from toolkit.data.arguments import whole
from toolkit.data.plan import Stage, Stream
from toolkit.data.stages.batching import Batch, GroupByWindow, PaddedBatch
from toolkit.engine import TensorShape, nest
from toolkit.engine.errors import InvalidArgumentError


@dataclass(frozen=True)
class Buckets:
    length_of: Callable[..., Any]
    boundaries: list[int]
    batch_sizes: list[int]
    shapes: Any
    values: Any
    pad_to_boundary: bool
    no_padding: bool
    drop_remainder: bool

    def __post_init__(self) -> None:
        if len(self.batch_sizes) != len(self.boundaries) + 1 or self.boundaries != sorted(self.boundaries):
            raise ValueError(
                "`bucket_boundaries` must rise, and `bucket_batch_sizes` must have one entry more, but they are "
                f"{self.boundaries} and {self.batch_sizes}."
            )

    def bucket(self, *element: Any) -> int:
        length = int(self.length_of(*element))
        bucket = bisect.bisect_right(self.boundaries, length)
        if self.pad_to_boundary and bucket == len(self.boundaries):
            raise InvalidArgumentError(
                f"With `pad_to_bucket_boundary`, lengths must be below {self.boundaries[-1]}, but one is {length}."
            )
        return bucket

    def size(self, bucket: int) -> int:
        return whole("bucket_batch_sizes", self.batch_sizes[bucket], 1)

    def _shapes_at_boundary(self, spec: Any, bucket: int) -> Any:
        shapes = []
        for leaf, given in zip(nest.flatten(spec), stacking.spread(self.shapes, spec)):
            sizes = leaf.shape if given is None else stacking.padded_sizes(given)
            shapes.append(TensorShape([self.boundaries[bucket] - 1 if size is None else size for size in sizes]))
        return nest.pack_sequence_as(spec, shapes)

    def stage(self, inputs: tuple[Stage, ...], as_dataset: Callable[[Stage], Any]) -> Stage:
        def batched(bucket: int, group: Stage) -> Any:
            if self.no_padding:
                return as_dataset(Batch((group,), self.size(bucket), self.drop_remainder))
            shapes = self._shapes_at_boundary(inputs[0].spec, bucket) if self.pad_to_boundary else self.shapes
            return as_dataset(PaddedBatch((group,), self.size(bucket), self.drop_remainder, shapes, self.values))

        keys = range(len(self.batch_sizes) - self.pad_to_boundary)
        return GroupByWindow(inputs, self.bucket, Stream(), "bucket_by_sequence_length", self.size, batched, keys)
