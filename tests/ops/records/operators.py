"""The operator classes that no function stands for."""

import numpy as np
from ops.records.kit import (
    MINDSPORE,
    b,
    c,
    case,
    fixed,
    i,
    idx,
    im,
    j,
    k,
    labels,
    m,
    odd,
    p,
    record,
    t,
    ties,
    v,
    w,
    x,
    y,
)

record("ops.GeLU", case(x))
record("ops.Softmax", case(x))
record("ops.LogSoftmax", case(x, axis=0))
record("ops.Elu", case(x))
record("ops.BiasAdd", case(im, c))
record("ops.Conv2D", case(im, k, out_channel=2, kernel_size=(3, 2), pad_mode="pad", pad=(1, 0, 0, 2)))
record("ops.Conv2DTranspose", case(im, k, (1, 2, 11, 8), out_channel=2, kernel_size=(3, 2), stride=2))
record(
    "ops.MaxPool",
    case(im, kernel_size=2, strides=2),
    case(im, kernel_size=3, strides=2, pad_mode="same"),
    case(fixed(im.round()), kernel_size=2, strides=1),
)
record("ops.AvgPool", case(im, kernel_size=2, strides=2, pad_mode="same"))
record("ops.AdaptiveAvgPool2D", case(im, output_size=(3, 2)))
record("ops.Pad", case(x, paddings=((1, 0), (0, 2))))
record(
    "ops.MirrorPad",
    case(x, np.array([[1, 0], [2, 2]]), mode="SYMMETRIC").known_sizes().ask(MINDSPORE),
    case(x, ((1, 0), (2, 2)), mode="SYMMETRIC"),
    like=lambda x, widths, mode: np.pad(x, widths, "symmetric"),
)
record("ops.BatchNorm", case(x, w, v, fixed(j * 0.5), fixed(j * 1.0)).first())
record("ops.LayerNorm", case(x, w, v))
record("ops.L2Normalize", case(x, axis=1))
record("ops.L2Loss", case(x))
record("ops.SoftmaxCrossEntropyWithLogits", case(x, np.exp(y) / np.exp(y).sum(1, keepdims=True)).value_only())
record("ops.SparseSoftmaxCrossEntropyWithLogits", case(x, labels))
record("ops.SigmoidCrossEntropyWithLogits", case(x, fixed(p.round())))
record(
    "ops.BCEWithLogitsLoss",
    case(x, fixed(p), fixed(w), fixed(j)),
    like=lambda x, y, weight, positive: (
        weight * (positive * y * np.log1p(np.exp(-x)) + (1 - y) * np.log1p(np.exp(x)))
    ).mean(),
)
record("ops.SmoothL1Loss", case(x, y, beta=0.5))
record("ops.RealDiv", case(i, j))
record("ops.DivNoNan", case(ties, ties))
record(
    "ops.MulNoNan",
    case(x, y),
    case(fixed(odd), fixed(odd == 1.5)),
    like=lambda x, y: np.where(y == 0, 0, x * y),
)
record("ops.SquaredDifference", case(x, v))
record("ops.IsClose", case(x, y, atol=0.5), like=np.isclose)
record("ops.OneHot", case(labels, 3, fixed(2.0), fixed(-1.0), axis=0))
record(
    "ops.Meshgrid",
    case((v, c), indexing="ij"),
    like=lambda vectors, indexing: np.meshgrid(*vectors, indexing=indexing),
)
record("ops.ReduceProd", case(i))
record("ops.ReduceMax", case(x, 0))
record("ops.ReduceMin", case(x, 0, keep_dims=True))
record("ops.ReduceAll", case(b, 0))
record("ops.ReduceAny", case(b, 0, keep_dims=True))
record("ops.ReduceMean", case(x, ()))
record("ops.ReduceSum", case(i, 0, keep_dims=True))
record("ops.Argmax", case(x))
record("ops.Argmin", case(x, axis=0))
record("ops.ArgMaxWithValue", case(x, axis=1))
record("ops.ArgMinWithValue", case(x, axis=-1, keep_dims=True))
record("ops.CumSum", case(x, 1, exclusive=True, reverse=True))
record("ops.CumProd", case(x, 0, exclusive=True))
record("ops.Sort", case(x, axis=0, descending=True))
record("ops.TopK", case(v, 2))
record("ops.Flatten", case(im))
record("ops.Squeeze", case(im, axis=0))
record("ops.BroadcastTo", case(v, shape=(2, -1)))
record(
    "ops.Unstack",
    case(x, axis=1).known_sizes(),
    case(x, num=2),
    like=lambda x, axis=0, num=None: list(np.moveaxis(x, axis, 0)),
)
record("ops.Split", case(x, axis=1, output_num=3))
record("ops.ReverseV2", case(x, axis=[1]))
record("ops.Roll", case(x, shifts=1, dims=1), like=lambda x, shifts, dims: np.roll(x, shifts, dims))
record("ops.Gather", case(x, idx, 0))
record(
    "ops.StridedSlice",
    case(
        t,
        (1, 1),
        (2, 2),
        (1, 1),
        begin_mask=1,
        end_mask=0,
        ellipsis_mask=0,
        new_axis_mask=0,
        shrink_axis_mask=2,
    ).value_only(),
)
record("ops.TensorScatterElements", case(m, idx, x, axis=1, reduction="add"))
record("ops.Tril", case(m, diagonal=-1))
record("ops.Triu", case(m, diagonal=1))
record("ops.MatMul", case(x, y, transpose_a=True))
record("ops.BatchMatMul", case(t, t, transpose_a=False, transpose_b=True))
record(
    "ops.Einsum",
    case((x, y), equation="ij,kj->ik"),
    like=lambda operands, equation: np.einsum(equation, *operands),
)
record("ops.MatrixInverse", case(m, adjoint=True), like=lambda m, adjoint: np.linalg.inv(m.T))
record("ops.Cholesky", case(m @ m.T, upper=True).rough(), like=lambda m, upper: np.linalg.cholesky(m).T)
