"""Keras 2's helpers for sequences of word ids."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from toolkit.engine.tensor import Array
from toolkit.utils.arrays import pad_sequences

__all__ = ["make_sampling_table", "pad_sequences", "skipgrams"]


def make_sampling_table(size: int, sampling_factor: float = 1e-5) -> Array:
    """The chance of keeping each word, by rank, with which word2vec thins out the frequent words of Zipf's law."""
    rank = np.arange(size).clip(min=1)
    harmonic_number = np.log(rank) + 0.577 + 1 / (2 * rank) - 1 / (12 * rank**2.0)
    chances: Array = np.sqrt(sampling_factor * rank * harmonic_number).clip(max=1)
    return chances


def skipgrams(
    sequence: Sequence[Any],
    vocabulary_size: int,
    window_size: int = 4,
    negative_samples: float = 1.0,
    shuffle: bool = True,
    categorical: bool = False,
    sampling_table: Any = None,
    seed: int | None = None,
) -> tuple[list[list[int]], list[Any]]:
    """Pairs of word ids and their labels: 1 for neighbours, and 0 for a word with a random one. Id 0 is padding."""
    # Python's own stream is the one that `set_random_seed` and scripts seed.
    chance = random.Random(random.getrandbits(64) if seed is None else seed)
    words = [int(word) for word in sequence]
    examples = [
        ([word, neighbour], 1)
        for at, word in enumerate(words)
        if word and (sampling_table is None or chance.random() < sampling_table[word])
        for neighbour in words[max(at - window_size, 0) : at] + words[at + 1 : at + 1 + window_size]
        if neighbour
    ]
    targets = chance.sample([pair[0] for pair, _ in examples], len(examples))
    examples += [
        ([targets[index % len(targets)], chance.randrange(1, vocabulary_size)], 0)
        for index in range(int(len(targets) * negative_samples))
    ]
    if shuffle:
        chance.shuffle(examples)
    return [pair for pair, _ in examples], [[1 - label, label] if categorical else label for _, label in examples]
