"""Boxes for finding objects in images. Each is a row of left, top, right and bottom."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Sequence

from msnb.core.broadcasting import full
from msnb.core.promotion import widened, works_in_float32
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.tensor import Numeric, TensorLike, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, choice, known_shape, require_same_shape
from msnb.ops.declaring import operation, operator_class
from msnb.ops.tensors.arrays import concat
from msnb.primitives import Tensor
from msnb.primitives.elementwise import EXP, LOG, WHERE
from msnb.primitives.shapes import IOTA


def _corners(boxes: TensorLike, columns: int = 4) -> tuple[Tensor, Tensor]:
    require_same_shape("the boxes", known_shape(boxes), (None, columns))
    return as_float(boxes)[:, :2], as_float(boxes)[:, 2:4]


def _overlaps(boxes: TensorLike, others: TensorLike, edge: int) -> tuple[Tensor, Tensor, Tensor]:
    """The area that each of the others shares with each box, and the areas of both. `edge` adds to a side."""
    (low, high), (other_low, other_high) = _corners(boxes), _corners(others)
    sides = other_high[:, None].minimum(high) - other_low[:, None].maximum(low) + edge
    return (
        sides.clamp(0).prod(-1),
        (high - low + edge).prod(-1),
        (other_high - other_low + edge).prod(-1)[:, None],
    )


@operation(operator="IOU", settings=("mode",))
@works_in_float32
def iou(anchor_boxes: TensorLike, gt_boxes: TensorLike, mode: str = "iou") -> Tensor:
    """For each true box, its overlap with each anchor: as a share of their union, or for "iof" of itself.

    The corners are pixels, and both belong to the box.
    """
    shared, of_anchors, whole = _overlaps(anchor_boxes, gt_boxes, edge=1)
    if choice("mode", mode, "iou", "iof") == "iou":
        whole = whole + of_anchors - shared
    return shared / WHERE(shared > 0, whole, 1)


def _centre_and_size(boxes: TensorLike) -> tuple[Tensor, Tensor]:
    """The corners are pixels, and both belong to the box."""
    low, high = _corners(boxes)
    return (low + high) / 2, high - low + 1


@operation(operator=True, settings=("means", "stds"))
@works_in_float32
def bounding_box_encode(
    anchor_box: TensorLike, groundtruth_box: TensorLike, means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
    stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
) -> Tensor:  # fmt: skip
    """How each anchor must move, in its own sizes, and grow, as a logarithm, to become its true box."""
    (centre, size), (true_centre, true_size) = _centre_and_size(anchor_box), _centre_and_size(groundtruth_box)
    deltas = concat([(true_centre - centre) / size, LOG(true_size / size)], 1)
    return (deltas - Tensor(means, deltas.dtype)) / Tensor(stds, deltas.dtype)


@operation(operator=True, settings=("max_shape", "means", "stds", "wh_ratio_clip"))
@works_in_float32
def bounding_box_decode(
    anchor_box: TensorLike, deltas: TensorLike, max_shape: Sequence[int],
    means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
    stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0), wh_ratio_clip: float = 0.016,
) -> Tensor:  # fmt: skip
    """The opposite of `bounding_box_encode`, kept inside an image of height and width `max_shape`."""
    centre, size = _centre_and_size(anchor_box)
    limit = abs(math.log(wh_ratio_clip))
    given = as_float(deltas)
    shift, growth = _corners(given * Tensor(stds, given.dtype) + Tensor(means, given.dtype))
    centre, reach = centre + size * shift, (size * EXP(growth.clamp(-limit, limit)) - 1) / 2
    height, width = max_shape
    return concat([centre - reach, centre + reach], 1).clamp(0, Tensor([width, height] * 2))


@operation(operator=True)
def check_valid(bboxes: TensorLike, img_metas: TensorLike) -> Tensor:
    """Whether each box lies inside an image, of which `img_metas` has the height, the width and the scale."""
    (low, high), metas = _corners(bboxes), as_float(img_metas)
    require_same_shape("`img_metas`", known_shape(metas), (3,))
    return ((low >= 0) & (high <= metas[1::-1] * metas[2] - 1)).all(1)


def _overlap_too_much(boxes: Tensor, iou_threshold: Numeric) -> Tensor:
    """For each two boxes, whether they share more than this part of their union."""
    shared, across, down = _overlaps(boxes, boxes, edge=0)
    return shared > iou_threshold * (across + down - shared)


@branches_on_tensors
def _survivors(hides: Tensor) -> Tensor:
    """A box survives unless a survivor hides it. Each round settles at least one more, from the best down."""
    before = full(hides.shape[:1], True, bool)
    after = ~hides.any(0)
    while (after != before).any():
        before, after = after, ~(hides & after[:, None]).any(0)
    return after


@operator_class()
def NMSWithMask(bboxes: TensorLike, *, iou_threshold: float = 0.5) -> Tensors:
    """Boxes with a fifth column of scores: sorted by those, numbered, and whether each is kept.

    A box is dropped if it overlaps a better one that is kept by more than `iou_threshold`.
    """
    _corners(bboxes, 5)
    ranked = as_tensor(bboxes)[as_tensor(bboxes)[:, 4].argsort(descending=True)]
    hides = _overlap_too_much(widened(ranked[:, :4]), iou_threshold).triu(1)
    return ranked, Tensor(IOTA(ranked.shape[0]), dtypes.int32), invoke(_survivors, hides)


def _selected(hides: Tensor, scores: TensorLike, most: Numeric, least_score: Numeric) -> Tensor:
    """The numbers of the best boxes that survive. `hides` says which boxes overlap too much."""
    require_same_shape("`scores`", known_shape(scores), known_shape(hides)[:1])
    order = as_tensor(scores).argsort(descending=True)
    is_kept = invoke(_survivors, hides[order][:, order].triu(1)) & (as_tensor(scores)[order] > least_score)
    return Tensor(order[is_kept & (is_kept.long().cumsum(0) <= most)], dtypes.int32)


@operator_class()
def NonMaxSuppressionV3(
    boxes: TensorLike, scores: TensorLike, max_output_size: Numeric, iou_threshold: Numeric,
    score_threshold: Numeric,
) -> Tensor:  # fmt: skip
    """The numbers of the boxes that `NMSWithMask` keeps, best first. A box is any two opposite corners."""
    one, other = map(widened, _corners(boxes))
    upright = concat([one.minimum(other), one.maximum(other)], 1)
    return _selected(_overlap_too_much(upright, iou_threshold), scores, max_output_size, score_threshold)


@operator_class()
def NonMaxSuppressionWithOverlaps(
    overlaps: TensorLike, scores: TensorLike, max_output_size: Numeric, overlap_threshold: Numeric,
    score_threshold: Numeric,
) -> Tensor:  # fmt: skip
    """`NonMaxSuppressionV3`, given how much each two boxes overlap. The threshold itself is too much."""
    require_same_shape("`overlaps`", known_shape(overlaps), known_shape(scores) * 2)
    return _selected(as_tensor(overlaps).T >= overlap_threshold, scores, max_output_size, score_threshold)
