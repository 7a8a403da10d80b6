"""Operators on images: colours, older windows, the choice of boxes, and a batch norm in parts."""

import colorsys

import numpy as np
from ops.records.kit import c, case, fixed, im, k, p, record, state, t, value

picture = p.reshape(1, 1, 2, 3)


def each_pixel(convert):
    return lambda image: np.apply_along_axis(lambda pixel: convert(*pixel), -1, image)


record(
    "ops.RGBToHSV", case(picture), case(fixed([[0, 0, 0], [1, 1, 1]])), like=each_pixel(colorsys.rgb_to_hsv)
)
record("ops.HSVToRGB", case(picture), like=each_pixel(colorsys.hsv_to_rgb))
record("ops.AdjustHue", value(picture, fixed(0.3)), value(picture, fixed(-0.45)))
record("ops.AdjustSaturation", value(picture, fixed(0.5)), value(picture, fixed(9)))

record(
    "ops.MaxPoolWithArgmax",
    case(im, kernel_size=2, strides=2),
    value(im, kernel_size=2, strides=2, pad_mode="same"),
)


def windows(x, rows, columns):
    return np.lib.stride_tricks.sliding_window_view(x, (rows, columns), (2, 3))


record(
    "ops.DepthwiseConv2dNative",
    case(im, k[:1], channel_multiplier=1, kernel_size=(3, 2)).known_sizes(),
    like=lambda x, w, **_: np.einsum("nchwij,cij->nchw", windows(x, 3, 2), w[0]),
)
record(
    "ops.ExtractImagePatches",
    case(im, ksizes=(1, 1, 2, 3), strides=(1, 1, 2, 1), rates=(1, 1, 1, 1)),
    like=lambda x, **_: windows(x, 2, 3)[:, :, ::2].transpose(0, 4, 5, 1, 2, 3).reshape(1, 12, 2, 2),
)

# Box 1 hides box 0, which would have hidden box 2. Box 3 is apart, and scores too little.
boxes, scores = (
    fixed([[12, 0, 2, 10], [0, 0, 10, 10], [4, 0, 14, 10], [30, 0, 31, 1]]),
    fixed([0.8, 0.9, 0.7, 0.1]),
)
record(
    "ops.NonMaxSuppressionV3",
    *(case(boxes, scores, most, 0.5, 0.2).unbatched() for most in (5, 1)),
    like=lambda boxes, scores, most, *_: np.array([1, 2][:most], "i4"),
)
overlaps = fixed([[1, 0.5, 0.1, 0], [0.1, 1, 0.6, 0], [0.7, 0.1, 1, 0], [0, 0, 0, 1]])
record(
    "ops.NonMaxSuppressionWithOverlaps",
    case(overlaps, scores, np.array(3, "i4"), fixed(0.5), fixed(0.1)).unbatched(),
)


def statistics(x, eps):
    axes = (0, *range(2, x.ndim))
    return x.mean(axes), (x.var(axes) + eps) ** -0.5


rows = t.reshape(6, 2)
means, scales = np.stack([statistics(part, 0.01) for part in (rows[:2], rows[2:])], 1)


def of_all_rows(x, means, scales, running_mean=None, running_var=None, **_):
    if running_mean is None:
        return statistics(rows, 0.01)
    return 0.9 * running_mean + 0.1 * rows.mean(0), 0.9 * running_var + 0.1 * rows.var(0, ddof=1)


record("mint.batch_norm_stats", case(t, 0.01), like=statistics)
record(
    "mint.batch_norm_gather_stats_with_counts",
    case(fixed(rows), means, scales, eps=0.01, counts=fixed([2, 4])),
    case(fixed(rows), means, scales, state(c), state(c * c), eps=0.01, counts=fixed([2, 4])),
    like=of_all_rows,
)
record(
    "mint.batch_norm_elemt",
    case(rows, c, c + 1, c - 2, c * 3),
    like=lambda x, weight, bias, mean, invstd: (x - mean) * invstd * weight + bias,
)
