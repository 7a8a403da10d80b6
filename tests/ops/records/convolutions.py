"""Convolution, pooling, padding and resizing."""

from ops.records.kit import (
    TORCH,
    c,
    case,
    im,
    k,
    k1,
    kg,
    record,
    seq,
    x,
)

record(
    "ops.pad",
    case(x, (1, 2)),
    case(x, (-1, 1, 1, 0), value=2.0),
    case(im, (2, 1, 0, 3), "reflect"),
    case(seq, (2, 1), "replicate"),
    case(seq, (2, 3), "circular").via("functional.pad"),
    case(im, (1, -1, 2, 0), "replicate").via("functional.pad"),
)
record(
    "ops.interpolate",
    case(im, (3, 6)),
    case(im, (7, 3), mode="bilinear"),
    case(im, scale_factor=2.0).via("functional.interpolate"),
    case(seq, 4, mode="nearest-exact").via("functional.interpolate"),
    case(im, scale_factor=1.5, mode="bilinear").via("functional.interpolate"),
    case(seq, 10, mode="linear", align_corners=True).via("functional.interpolate"),
)
record("ops.pixel_shuffle", case(k.reshape(4, 3, 2), 2).known_sizes())
record("ops.pixel_unshuffle", case(im[:, :, :4], 2).known_sizes().ask(TORCH))
record("ops.bias_add", case(im, c), like=lambda x, bias: x + bias[:, None, None])
record(
    "ops.conv2d",
    case(im, k),
    case(im, k, c, 2, "same"),
    case(im, k, None, (2, 1), "pad", (1, 2)),
    case(im, kg, groups=2, dilation=2),
)
record(
    "ops.conv_transpose2d",
    case(im, k, c).via("functional.conv_transpose2d"),
    case(im, k, None, 2, 1, 1).via("functional.conv_transpose2d"),
    case(im, k, None, (1, 3), (2, 0), (0, 2), 2, (2, 1)).via("functional.conv_transpose2d"),
)
record("ops.conv1d", case(seq, k1, c, 2, "same"), case(seq, k1, pad_mode="pad", padding=1))
record("ops.conv_transpose1d", case(seq, k1, c, 2, 1, 1).ask(TORCH))
record("ops.max_pool2d", case(im, 2, return_indices=True))
record("ops.avg_pool2d", case(im, 2, 2, (1, 0, 0, 0)))
record("ops.avg_pool1d", case(seq, 3, 2))
record(
    "ops.adaptive_avg_pool1d",
    case(seq, 5).via("functional.adaptive_avg_pool1d"),
    case(seq, 9).via("functional.adaptive_avg_pool1d"),
)
record("ops.adaptive_max_pool1d", case(seq, 4).via("functional.adaptive_max_pool1d"))
record(
    "ops.adaptive_avg_pool2d",
    case(im, (3, 2)),
    case(im, 1).via("functional.adaptive_avg_pool2d"),
    case(im, (3, None)).via("functional.adaptive_avg_pool2d"),
)
record("ops.adaptive_max_pool2d", case(im, 3, True).via("functional.adaptive_max_pool2d"))
record(
    "ops.unfold",
    case(im, 2, padding=1, stride=2),
    case(im, (2, 3), 1, (0, 1), (2, 1)).via("functional.unfold"),
)
