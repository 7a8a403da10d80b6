"""Pooling and unpooling."""

import numpy as np
from ops.records.kit import case, fixed, im, record, seq, vol, x

record("ops.max_pool2d", case(im, 2, return_indices=True))
record("ops.avg_pool2d", case(im, 2, 2, (1, 0, 0, 0)))
record("ops.avg_pool1d", case(seq, 3, 2))
record(
    "ops.adaptive_avg_pool1d",
    case(seq, 5).via("functional.adaptive_avg_pool1d"),
    case(seq, 9).via("functional.adaptive_avg_pool1d"),
)
record("ops.adaptive_max_pool1d", case(seq[..., :6], 3))
record("functional.adaptive_max_pool1d", case(seq, 4, True))
record(
    "ops.adaptive_avg_pool2d",
    case(im, (3, 2)),
    case(im, 1).via("functional.adaptive_avg_pool2d"),
    case(im, (3, None)).via("functional.adaptive_avg_pool2d"),
)
record("ops.adaptive_max_pool2d", case(im, 3, True).via("functional.adaptive_max_pool2d"))
record("ops.max_pool3d", case(vol, 2, (2, 1, 2), (1, 0, 0), (2, 1, 1), True, True))
record("ops.avg_pool3d", case(vol, 2, 2, (1, 1, 0, 0, 1, 1), False, False))
record("functional.avg_pool3d", case(vol, (3, 2, 2), 2, (1, 0, 0), True))
record("ops.MaxPool3D", case(vol, kernel_size=2, strides=2, pad_mode="same"))
record("ops.AvgPool3D", case(vol, kernel_size=2, strides=2, pad_mode="same").value_only())
record("ops.MaxPoolWithArgmaxV2", case(im, kernel_size=2, pads=1))
record("ops.MaxPool3DWithArgmax", case(vol, ksize=2, strides=2, pads=0, argmax_type=np.dtype("i4")))
record("ops.lp_pool1d", case(seq, 2, 3, 2))
record("ops.lp_pool2d", case(abs(im), 3, 2, None, True))
record("ops.adaptive_avg_pool3d", case(vol, (3, None, 2)).via("functional.adaptive_avg_pool3d"))
record("ops.adaptive_max_pool3d", case(vol, (3, 2, 2), True))
record("ops.AdaptiveMaxPool2D", case(im, output_size=(2, 3)))
record("ops.AdaptiveMaxPool3D", case(vol, np.array([2, 1, 2], "i4")).known_sizes())

SHIFTS = fixed([[[0.1, 0.9, 0.4], [0.7, 0.2, 0.95]]])
WIDE = np.sin(np.arange(2 * 6 * 6 * 6) ** 2.0).astype("f4").reshape(1, 2, 6, 6, 6)
record("ops.fractional_max_pool2d", case(WIDE[..., 0], 2, 4, None, True, SHIFTS[..., :2]).value_only())
record("ops.fractional_max_pool3d", case(fixed(WIDE), 1, None, 0.5, True, SHIFTS).known_sizes())
record(
    "ops.FractionalMaxPoolWithFixedKsize",
    case(im, SHIFTS[..., :2], ksize=2, output_shape=(3, 2)).value_only(),
)
record("ops.FractionalMaxPool3DWithFixedKsize", case(vol, SHIFTS, ksize=1, output_shape=(3, 2, 2)))

PLACES = np.array([[[1, 2, 5], [0, 3, 4]]])
record("ops.max_unpool1d", case(x[None], PLACES, 2))
record(
    "ops.max_unpool2d",
    case(x[None, :, None], PLACES[:, :, None], 2, None, 0, (3, 7)).via("functional.max_unpool2d"),
)
record("ops.max_unpool3d", case(x[None, :, None, None], PLACES[:, :, None, None], (2, 1, 2)))
record("ops.MaxUnpool2D", case(x[None, :, None], PLACES[:, :, None], ksize=(1, 2)))
record("ops.MaxUnpool3D", case(x[None, :, None, None], PLACES[:, :, None, None], ksize=1, strides=(1, 1, 3)))
