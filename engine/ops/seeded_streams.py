"""In TensorFlow an op's integer `seed` names a stream, which moves on with each draw and restarts with `set_seed`."""

from __future__ import annotations

import numpy as np

from toolkit.engine import random
from toolkit.engine.context import init_scope, state
from toolkit.engine.random import Seed

_streams: dict[int, random.Generator] = {}
_global_seed = 0


def stream(seed: Seed) -> Seed:
    if not isinstance(seed, (int, np.integer)):
        return seed
    if seed not in _streams:
        with init_scope():
            _streams.setdefault(int(seed), random.Generator(random.derive(_global_seed, int(seed))))
    # In a pipeline, as in TensorFlow, ops with one seed draw alike, so that an image and its mask flip together.
    in_pipeline = state.keyed is not None and state.recorder is None
    return _streams[int(seed)].state.read() if in_pipeline else _streams[int(seed)]


def restart(global_seed: int) -> None:
    global _global_seed
    _global_seed = global_seed
    with init_scope():
        for seed, generator in list(_streams.items()):
            generator.state.assign(random.as_key(random.derive(global_seed, seed)))
