"""Looking inside a model's train step without changing the run: its graph, its gradients and its timing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from toolkit.callbacks.tensorboard.writer import defaults
from toolkit.engine import backends, nest, ops
from toolkit.engine.shapes import Spec
from toolkit.engine.tensor import Array, Tensor
from toolkit.engine.tracing.concrete import Trace, trace
from toolkit.engine.variable import Variable, write_lock


def _arrays(data: Any) -> list[Array]:
    return [leaf for leaf in nest.flatten(data, expand_composites=True) if isinstance(leaf, np.ndarray)]


def _specs(data: Any) -> Any:
    def describe(leaf: Any) -> Any:
        return Spec(leaf.shape, leaf.dtype) if isinstance(leaf, np.ndarray) else leaf

    return nest.map_structure(describe, data, expand_composites=True)


def seconds_by_layer(step: Trace, data: Any) -> dict[str, float]:
    with defaults.chosen(recording=False):
        report = backends.explain(step.graph, [*_arrays(data), *(x.peek() for x in step.captured)])
    return dict(report.seconds_by_scope)


class GradientProbe:
    """The gradients that `train_step` hands to its optimizers. It runs the real step, and then undoes it."""

    def __init__(self, model: Any, data: Any) -> None:
        self._data = data
        self.paths: list[str] = []

        def step(batch: Any) -> list[Tensor]:
            with _overhearing(model) as heard:
                model.train_step(batch)
            self.paths = [variable.path for variable in heard]
            return list(heard.values())

        self._trace = trace(step, _specs(data))

    def fits(self, data: Any) -> bool:
        return bool(nest.take_apart(_specs(data)) == nest.take_apart(_specs(self._data)))

    def measure(self, data: Any) -> dict[str, Array]:
        written = [key.storage for key in self._trace.graph.effects.writes if isinstance(key, Variable)]
        with write_lock, defaults.chosen(recording=False):
            before = [storage.lend() for storage in written]
            try:
                return dict(zip(self.paths, self._trace.run(_arrays(data))))
            finally:
                for storage, array in zip(written, before):
                    storage.replace(array)


@contextmanager
def _overhearing(model: Any) -> Iterator[dict[Variable, Tensor]]:
    """Collects what the block passes to `apply` on any of the model's optimizers, of which a GAN has two."""
    heard: dict[Variable, Tensor] = {}

    def listening(optimizer: Any) -> Callable[..., Any]:
        apply = optimizer.apply

        def listen(grads: Sequence[Any], trainable_variables: Sequence[Variable] | None = None) -> Any:
            grads, variables = list(grads), list(trainable_variables or model.trainable_variables)
            heard.update({v: ops.convert(g) for g, v in zip(grads, variables) if g is not None})
            return apply(grads, variables if trainable_variables else None)

        return listen

    owned = nest.flatten([value for name, value in vars(model).items() if "optimizer" in name or _is_optimizer(value)])
    optimizers = {id(value): value for value in owned if _is_optimizer(value)}.values()
    for optimizer in optimizers:
        vars(optimizer)["apply"] = listening(optimizer)  # Setting the attribute would make every trace stale.
    try:
        yield heard
    finally:
        for optimizer in optimizers:
            del vars(optimizer)["apply"]


def _is_optimizer(value: Any) -> bool:
    return hasattr(type(value), "apply_gradients") and hasattr(type(value), "apply")
