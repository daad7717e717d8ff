"""The spec of what a Python function returns, which nobody declares: it is observed on the first elements."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from toolkit.data.calling import call_on
from toolkit.data.elements import Element, common_spec, map_leaves, reshape_spec, spec_of
from toolkit.data.plan import Run, Stage
from toolkit.engine import Spec, init_scope, nest, trace

SAMPLED_ELEMENTS = 16


class NotYetKnown(ValueError):
    """A dataset depends on a tensor of a graph that has not run."""


def sample(stage: Stage) -> list[Element]:
    """The first elements. This does not count as a pass."""
    run = Run(sampling=True)
    try:
        with init_scope():
            return list(itertools.islice(stage.open(run), SAMPLED_ELEMENTS))
    finally:
        run.workers.close()


def shared_spec(samples: Sequence[Element]) -> Any:
    if not samples:
        raise ValueError("This dataset is empty, so there is no element from which to tell its `element_spec`.")
    return functools.reduce(common_spec, map(spec_of, samples))


def sampled_spec(stage: Stage) -> Any:
    return shared_spec(sample(stage))


def result_spec(source: Stage, inputs: Sequence[Element], results: Sequence[Element]) -> Any:
    """What the results share. A size that may have come from an unknown size of the input stays unknown."""
    varying = {
        size
        for spec, leaf in zip(nest.flatten(source.spec), nest.flatten(inputs[0]))
        if isinstance(spec, Spec) and spec.shape.rank is not None
        for declared, size in zip(spec.shape, leaf.shape)
        if declared is None
    }
    fixed = {size for spec in nest.flatten(source.spec) if isinstance(spec, Spec) and spec.shape for size in spec.shape}

    def loosen(shape: Sequence[int | None]) -> list[int | None]:
        # When the batch size happens to equal a feature size, the first axis is taken for the batch.
        return [None if size in varying and not (axis and size in fixed) else size for axis, size in enumerate(shape)]

    return reshape_spec(shared_spec(results), loosen)


def traced_spec(function: Callable[..., Any], spec: Any) -> Any:
    """For a function that is meant to be traced, or when there is no element to call it on."""
    results = trace(lambda element: call_on(function, element), spec).structured_outputs
    return map_leaves(lambda leaf: getattr(leaf, "spec", None), tuple(results) if type(results) is list else results)
