"""TensorFlow 1's optimizers and global step. Every other name is the one in `toolkit.tf.train`."""

from __future__ import annotations

from typing import Any

from toolkit import tf
from toolkit.engine import Variable, context
from toolkit.engine.tracing import explicit
from toolkit.optimizers.schedules import ExponentialDecay
from toolkit.optimizers.v1 import (
    AdagradOptimizer,
    AdamOptimizer,
    GradientDescentOptimizer,
    MomentumOptimizer,
    Optimizer,
    RMSPropOptimizer,
)
from toolkit.tf.compat.v1.saver import Saver

__all__ = [
    "AdagradOptimizer",
    "AdamOptimizer",
    "GradientDescentOptimizer",
    "MomentumOptimizer",
    "Optimizer",
    "RMSPropOptimizer",
    "Saver",
    "exponential_decay",
    "get_global_step",
    "get_or_create_global_step",
    "global_step",
]


def get_global_step(graph: explicit.Graph | None = None) -> Variable | None:
    return next(iter((graph or explicit.default_graph()).get_collection("global_step")), None)


def get_or_create_global_step(graph: explicit.Graph | None = None) -> Variable:
    step = get_global_step(graph)
    if step is None:
        with graph.as_default() if graph else context.changed(scope=()):
            step = Variable(0, trainable=False, name="global_step", dtype="int64")
            explicit.default_graph().add_to_collection("global_step", step)
    return step


def global_step(sess: Any, global_step_tensor: Any) -> int:
    return int(sess.run(global_step_tensor) if explicit.building() else global_step_tensor)


def exponential_decay(
    learning_rate: Any, global_step: Any, decay_steps: Any, decay_rate: Any, staircase: bool = False, name: Any = None
) -> Any:
    """The rate at `global_step`: a tensor in a graph, and otherwise a function that gives one."""
    schedule = ExponentialDecay(learning_rate, decay_steps, decay_rate, staircase)
    return schedule(global_step) if explicit.building() else lambda: schedule(global_step)


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(tf.train, name)
