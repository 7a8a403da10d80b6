"""Convolution and padding."""

import numpy as np
from ops.records.kit import (
    TORCH,
    c,
    case,
    fixed,
    im,
    k,
    k1,
    k3,
    kg,
    record,
    seq,
    t,
    vol,
    x,
    y,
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
record(
    "ops.unfold",
    case(im, 2, padding=1, stride=2),
    case(im, (2, 3), 1, (0, 1), (2, 1)).via("functional.unfold"),
)
record(
    "ops.fold",
    case(im.reshape(1, 4, 10), (4, 3), (2, 1), 1, (1, 0), (1, 2)).via("functional.fold"),
    case(k.reshape(6, 4), (3, 4), (2, 3)).via("functional.fold"),
)
record("ops.conv3d", case(vol, k3, c, (2, 1, 2)).ask(TORCH))
record(
    "functional.conv3d",
    case(vol, k3[:, :1], None, (2, 1, 1), (1, 0, 1), (2, 1, 1), 2),
    case(vol[0], k3[:1], padding="same"),
)
record(
    "ops.conv3d_transpose", case(vol[:, :, :2, :1], k3, "pad", (1, 0, 0, 0, 1, 1), (2, 1, 2), 1, 1, (1, 0, 0))
)
record("ops.Conv3D", case(vol, k3, out_channel=2, kernel_size=(2, 1, 2), pad_mode="same", stride=2))
record(
    "ops.Conv3DTranspose",
    case(vol[:, :, :2, :1], k3, in_channel=2, out_channel=2, kernel_size=(2, 1, 2), dilation=(1, 1, 2)),
)


def dilated(x, added, stride, dilation, pad_mode):
    windows = np.lib.stride_tricks.sliding_window_view(x, added.shape[1:], (2, 3))[:, :, ::stride, ::stride]
    return (windows + added[:, None, None]).max((-2, -1))


record("ops.Dilation2D", case(im, k[0], stride=2, dilation=1, pad_mode="valid"), like=dilated)
record("ops.channel_shuffle", case(k.reshape(1, 6, 2, 2), 2).ask(TORCH))
record("ops.ChannelShuffle", case(k.reshape(1, 6, 2, 2), group=3).value_only())
record(
    "ops.mirror_pad",
    case(x, ((1, 0), (2, 2)), "REFLECT"),
    like=lambda x, widths, _: np.pad(x, widths, "reflect"),
)
record(
    "ops.PadV3",
    case(x, (1, 0, 2, 1), fixed(3.0), paddings_contiguous=False),
    case(seq, (2, 1), mode="edge"),
)
record(
    "ops.bidense",
    case(x, y[:, :2], t, c),
    like=lambda a, b, w, bias: np.einsum("ni,oij,nj->no", a, w, b) + bias,
)


def turned(x, cos, sin, mode):
    first, second = ([0, 2], [1, 3]) if mode else ([0, 1], [2, 3])
    across = np.empty_like(x)
    across[..., first], across[..., second] = -x[..., second], x[..., first]
    return x * cos + across * sin


record(
    "ops.rotary_position_embedding",
    *(case(im, np.cos(im[0, 0]), np.sin(im[0, 0]), mode).known_sizes() for mode in (0, 1)),
    like=turned,
)
