"""Blocks of images, and boxes in them."""

import numpy as np
from ops.records.kit import case, fixed, im, record, value

batch, margins = np.resize(im, (4, 2, 2, 3)), [[1, 0], [0, 2]]
record("ops.space_to_batch_nd", value(im, [2, 3], margins))
record("ops.SpaceToBatchND", value(im, block_shape=2, paddings=margins))
record("ops.batch_to_space_nd", value(batch, [2, 2], margins))
record("ops.SpaceToDepth", value(batch[..., :2], block_size=2))
record("ops.DepthToSpace", value(np.resize(im, (2, 8, 1, 2)), block_size=2))


def interleaved(x, **_):
    whole = np.zeros((1, 2, 4, 6))
    for place, (row, column) in enumerate(np.ndindex(2, 2)):
        whole[0, :, row::2, column::2] = x[place]
    return whole[..., 1:, :-2]


record("ops.BatchToSpaceND", case(batch, block_shape=[2, 2], crops=margins), like=interleaved)
record("ops.BatchToSpace", case(batch, block_size=2, crops=margins), like=interleaved)
record(
    "ops.SpaceToBatch",
    case(im[..., :4, :], block_size=2, paddings=[[0, 0], [0, 0]]),
    like=lambda x, **_: np.array([x[0, :, row::2, column::2] for row, column in np.ndindex(2, 2)]),
)

anchors = np.array([[0, 0, 4, 6], [1.5, 1, 5, 7], [8, 9, 12, 11]], "f4")
true = np.array([[1, 2, 6, 5], [7, 3, 11, 10], [0.5, 0.5, 3, 3]], "f4")
record("ops.iou", value(anchors, true[:2]), value(anchors, true, "iof"))
record("ops.bounding_box_encode", value(anchors, true, (0.1, 0.0, 0.2, 0.0), (1.0, 2.0, 0.5, 1.0)))
record(
    "ops.bounding_box_decode",
    value(anchors, true / 20 - 0.21, (9, 14), (0.1, 0.0, 0.2, 0.0), (1.0, 2.0, 0.5, 1.0)),
)
record("ops.check_valid", case(fixed(anchors), fixed([14, 30, 0.5])))
chain = fixed([[2, 0, 12, 10, 0.8], [0, 0, 10, 10, 0.9], [4, 0, 14, 10, 0.7], [30, 0, 31, 1, 0.1]])
record("ops.NMSWithMask", case(chain), case(chain, iou_threshold=0.68))

columns = np.resize(im, (1, 2, 4, 6))


def folded(columns, *_, **__):
    images = np.zeros((1, 2, 3, 4))
    for place, (row, column) in enumerate(np.ndindex(2, 2)):
        images[..., row : row + 2, column : column + 3] += columns[:, :, place].reshape(1, 2, 2, 3)
    return images


record("ops.Im2Col", value(im, ksizes=2, strides=2, pads=1))
record("ops.col2im", case(columns, (3, 4), 2, 1, 0, 1), like=folded)
record("ops.Col2Im", case(columns, (3, 4), kernel_size=2), like=folded)
