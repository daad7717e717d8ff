"""Datasets for custom loops, whose elements are the replicas' parts of each batch."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from toolkit.distribute.values import part_of, regroup
from toolkit.engine import context, nest, ops
from toolkit.engine.errors import OutOfRangeError
from toolkit.engine.shapes import Spec
from toolkit.engine.tracing import iteration

if TYPE_CHECKING:
    from toolkit.distribute.workers import Workers


@dataclass(frozen=True)
class InputContext:
    """Tells a function that builds a dataset which process it is for."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        if global_batch_size % self.num_replicas_in_sync:
            raise ValueError(
                f"A batch of {global_batch_size} cannot be divided evenly among {self.num_replicas_in_sync} replicas."
            )
        return global_batch_size // self.num_replicas_in_sync


class DistributedDataset:
    """Gives arguments for `strategy.run`. All workers get equally many, some of which may have no rows."""

    def __init__(self, dataset: Any, replicas: int, workers: Workers | None, already_divided: bool) -> None:
        if not hasattr(dataset, "as_array_iterator"):
            raise TypeError(f"Only a `toolkit.data.Dataset` can be distributed, but got a {type(dataset).__name__}.")
        self.dataset, self.already_divided = dataset, already_divided
        self._replicas, self._workers = replicas, workers

    @property
    def element_spec(self) -> Any:
        def of_any_rows(spec: Spec | None) -> Spec | None:
            return Spec((None, *spec.shape[1:]), spec.dtype) if spec is not None and len(spec.shape) else spec

        return regroup([nest.map_structure(of_any_rows, self.dataset.element_spec)] * self._replicas)

    def __iter__(self) -> Any:
        if not context.executing_eagerly():
            return iteration.iterate(self)
        if self._workers:
            return DistributedIterator(self._workers.elements(self), self)
        return DistributedIterator(self._local_elements(), self)

    def _local_elements(self) -> Iterator[Any]:
        elements, count = iter(self.dataset), self._replicas
        for element in elements:
            if count == 1:
                yield element
            elif self.already_divided:
                parts = [element, *itertools.islice(elements, count - 1)]
                yield regroup(parts + [_rows(element, slice(0))] * (count - len(parts)))
            else:
                rows = count_rows([leaf for leaf in nest.flatten(element) if leaf is not None])
                yield regroup([_rows(element, part_of(rows, index, count)) for index in range(count)])


class DistributedIterator:
    """One pass over a distributed dataset, eagerly or in a traced function."""

    def __init__(self, elements: Iterator[Any], dataset: DistributedDataset) -> None:
        self._elements, self._dataset = elements, dataset

    @property
    def element_spec(self) -> Any:
        return self._dataset.element_spec

    def __iter__(self) -> Any:
        return self if context.executing_eagerly() else iteration.iterate(self)

    def __next__(self) -> Any:
        return next(self._elements) if context.executing_eagerly() else iteration.next_element(self)

    def get_next(self, name: str | None = None) -> Any:
        """The next element. Past the end, raises `OutOfRangeError`."""
        try:
            return next(self)
        except StopIteration:
            raise OutOfRangeError("The distributed dataset has no more elements.") from None

    def get_next_as_optional(self) -> iteration.Optional:
        if not context.executing_eagerly():
            return iteration.Optional(*iter(self).advance(required=False))
        element = next(self._elements, None)
        return iteration.Optional(element is not None, element)


def count_rows(parts: list[Any]) -> int:
    sizes = {part.shape[0] if part.ndim else None for part in parts}
    if len(sizes) != 1 or None in sizes:
        raise ValueError(
            "To divide a batch among replicas, all its parts need the same number of rows, but their shapes are "
            f"{[tuple(part.shape) for part in parts]}. Is the dataset batched?"
        )
    return int(parts[0].shape[0])


def _rows(element: Any, rows: slice) -> Any:
    return nest.map_structure(lambda leaf: None if leaf is None else ops.index(leaf, rows), element)
