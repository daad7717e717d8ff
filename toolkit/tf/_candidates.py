"""Training on very many classes by comparing the true ones with a few drawn at random."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from toolkit import tf
from toolkit.engine import Tensor, dtypes, numpy_function, ops, random
from toolkit.engine.ops import sampling
from toolkit.engine.ops.seeded_streams import stream
from toolkit.engine.random import Seed
from toolkit.engine.tensor import Array, TensorLike
from toolkit.tf._spelling import Name


class Candidates(NamedTuple):
    sampled_candidates: Tensor
    true_expected_count: Tensor
    sampled_expected_count: Tensor


def uniform_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: Seed = None,
    name: Name = None,
) -> Candidates:
    """Equally likely classes below `range_max`, and how often each true and each drawn class is expected."""
    return _sample(
        _labels(true_classes, num_true, range_max),
        num_sampled,
        unique,
        range_max,
        seed,
        quantile=lambda share: share * range_max,
        chance=lambda classes: ops.ones_like(classes) / range_max,
    )


def log_uniform_candidate_sampler(
    true_classes: TensorLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: Seed = None,
    name: Name = None,
) -> Candidates:
    """As `uniform_candidate_sampler`, but by Zipf's law, for classes numbered from the most frequent."""
    return _sample(
        _labels(true_classes, num_true, range_max),
        num_sampled,
        unique,
        range_max,
        seed,
        quantile=lambda share: tf.math.expm1(share * math.log1p(range_max)),
        chance=lambda classes: tf.math.log1p(1 / (classes + 1)) / math.log1p(range_max),
    )


def _labels(classes: TensorLike, num_true: int, count: int) -> Tensor:
    labels = ops.cast(classes, dtypes.int64)
    if labels.ndim != 2 or labels.shape[1] not in (None, num_true):
        raise ValueError(f"The true classes must have shape (batch, {num_true}), but have shape {labels.shape}.")
    known = tf.math.reduce_all((labels >= 0) & (labels < count))
    ops.check(known, lambda _: ValueError(f"The true classes must be at least 0 and below {count}."), labels)
    return labels


def _sample(
    labels: Tensor,
    count: int,
    unique: bool,
    classes: int,
    seed: Seed,
    quantile: Callable[[Tensor], Tensor],
    chance: Callable[[Tensor], Tensor],
) -> Candidates:
    if min(count, classes) < 1 or (unique and count > classes):
        raise ValueError(f"Cannot draw {count} {'different ' * unique}classes out of {classes}.")

    def draw(key: Any) -> Tensor:
        share = sampling.uniform((count,), 0, 1, dtypes.float64, key)
        return ops.minimum(ops.cast(quantile(share), dtypes.int64), classes - 1)

    def draw_different(key: Array) -> tuple[Array, Any]:
        keys = (sampling.fold_in(ops.convert(key), attempt) for attempt in itertools.count())
        draws = (value for each in keys for value in draw(each).numpy())
        found, tries = dict[int, None](), 0
        while len(found) < count:
            found[next(draws)] = None
            tries += 1
        return np.array(list(found), np.int64), np.float64(tries)

    def expected(which: Tensor) -> Tensor:
        each = chance(ops.cast(which, dtypes.float64))
        times = each * count
        if unique:  # Once a draw has been rejected, this is the chance of coming up in any of the tries.
            times = ops.where(tries == count, times, -tf.math.expm1(tries * tf.math.log1p(-each)))
        return ops.cast(times, dtypes.float32)

    key = random.as_key(stream(seed))
    if unique:
        drawn, tries = numpy_function(draw_different, [key], [dtypes.int64, dtypes.float64])
        drawn, tries = tf.ensure_shape(drawn, (count,)), tf.ensure_shape(tries, ())
    else:
        drawn = draw(key)
    return Candidates(drawn, expected(labels), expected(drawn))


def nce_loss(
    weights: Any,
    biases: TensorLike,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    name: Name = None,
) -> Tensor:
    """Each example's logistic loss for telling its true classes from drawn ones."""
    labels = _labels(labels, num_true, num_classes)
    sample = sampled_values or log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes)
    targets, logits = _contest(weights, biases, labels, ops.convert(inputs), sample, remove_accidental_hits)
    return tf.math.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(targets / num_true, logits), 1)


def sampled_softmax_loss(
    weights: Any,
    biases: TensorLike,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    seed: Seed = None,
    name: Name = None,
) -> Tensor:
    """Each example's cross-entropy over its true classes and the drawn ones alone."""
    labels = _labels(labels, num_true, num_classes)
    sample = sampled_values or log_uniform_candidate_sampler(labels, num_true, num_sampled, True, num_classes, seed)
    targets, logits = _contest(weights, biases, labels, ops.convert(inputs), sample, remove_accidental_hits)
    return tf.nn.softmax_cross_entropy_with_logits(targets / num_true, logits)


def _contest(
    weights: Any, biases: TensorLike, labels: Tensor, inputs: Tensor, sample: Any, remove_hits: bool
) -> tuple[Tensor, Tensor]:
    """Which columns are true classes, and their logits less the advantage that frequent draws have."""
    drawn = ops.cast(sample[0], dtypes.int64)

    def offset(classes: Tensor, expected: TensorLike) -> Tensor:
        advantage = ops.log(ops.stop_gradient(ops.cast(expected, inputs.dtype)))
        return tf.nn.embedding_lookup(biases, classes) - advantage

    true = tf.math.reduce_sum(tf.nn.embedding_lookup(weights, labels) * inputs[:, None], 2) + offset(labels, sample[1])
    false = tf.linalg.matmul(inputs, tf.nn.embedding_lookup(weights, drawn), transpose_b=True) + offset(
        drawn, sample[2]
    )
    if remove_hits:
        lowest = float(np.finfo(inputs.dtype.name).min) / 2  # Halved, so that the softmax's shift cannot overflow.
        false = ops.where(tf.math.reduce_any(labels[:, :, None] == drawn, 1), lowest, false)
    return tf.concat([ops.ones_like(true), ops.zeros_like(false)], 1), tf.concat([true, false], 1)
