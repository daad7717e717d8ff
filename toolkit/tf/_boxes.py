"""The functions of `tf.image` on bounding boxes, which are (top, left, bottom, right)."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from toolkit.engine import Tensor, ops
from toolkit.engine.ops.boxes import outline, suppress, suppress_by_class
from toolkit.engine.ops.sizes import constant
from toolkit.engine.tensor import TensorLike
from toolkit.tf._spelling import Name


def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: Any,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    name: Name = None,
) -> Tensor:
    """The positions of the best boxes, leaving out each that overlaps a better one by more than `iou_threshold`."""
    return suppress(boxes, scores, max_output_size, iou_threshold, score_threshold)[0]


def non_max_suppression_with_scores(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: Any,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    soft_nms_sigma: float = 0.0,
    name: Name = None,
) -> tuple[Tensor, Tensor]:
    """The positions and scores of the best boxes. With `soft_nms_sigma`, overlap only lowers a box's score."""
    return suppress(boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma)


class _Detections(NamedTuple):
    nmsed_boxes: Tensor
    nmsed_scores: Tensor
    nmsed_classes: Tensor
    valid_detections: Tensor


def combined_non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: Name = None,
) -> _Detections:
    """`non_max_suppression` within each class of each image, padded with zeros to `max_total_size` boxes."""
    boxes, scores, total = ops.convert(boxes), ops.convert(scores), constant(max_total_size, "max_total_size")
    if pad_per_class:
        total = min(total, constant(max_output_size_per_class * ops.dims(scores)[-1], "the number of boxes"))
    kept, *rest = suppress_by_class(boxes, scores, max_output_size_per_class, iou_threshold, score_threshold, total)
    return _Detections(ops.clip(kept, 0, 1) if clip_boxes else kept, *rest)


def draw_bounding_boxes(images: TensorLike, boxes: TensorLike, colors: TensorLike, name: Name = None) -> Tensor:
    """The images with the edges of their boxes, given in fractions of their size, in each of the colours in turn."""
    return outline(images, boxes, colors)
