"""The methods and attributes of Tensor that no function of `ops` stands for."""

import numpy as np
from ops.records.kit import (
    TORCH,
    b,
    c,
    case,
    fixed,
    i,
    idx,
    im,
    j,
    labels,
    m,
    p,
    record,
    same,
    t,
    ties,
    v,
    value,
    x,
    y,
)

record("Tensor.reshape_as", case(x, fixed(x.T)), like=lambda x, other: x.reshape(other.shape))
record("Tensor.sum_to_size", case(t, 3, 1).ask(TORCH))
record("Tensor.gather", case(x, labels, 1), case(x, 1, idx).ask(TORCH))
record("Tensor.take", case(x, j), value(x, j * 5 - 6, 1), case(x, j, 1, mode="wrap").via("numpy.take"))
record(
    "Tensor.select",
    case(t, 1, -1).ask(TORCH),
    case(x, b, y),
    like=lambda x, condition, y: np.where(condition, x, y),
)
record(
    "Tensor.scatter_add",
    case(m, 0, idx, x).ask(TORCH),
    case(x, idx[:, :2], c).known_sizes(),
    like=lambda x, places, c: x + [[c[1], 0, 0], [c[0], 0, 0]],
)
record("Tensor.index_put", case(m, (labels, labels), c, True).ask(TORCH), case(m, (labels,), x).ask(TORCH))
record("Tensor.diagonal", case(t, 0, 0, 2), like=np.diagonal)
record("Tensor.trace", case(t, 1), like=np.trace)
record("Tensor.astype", case(x, np.dtype("int32")), case(x, np.dtype("float32"), False), shares="operand")
record(
    "Tensor.move_to",
    case(x * 3, np.dtype("int32")),
    case(x, "CPU"),
    like=lambda x, to: x if isinstance(to, str) else x.astype(to),
)
record("Tensor.bool", case(ties).rough().ask(TORCH))
record("Tensor.byte", case(p * 9).ask(TORCH))
record("Tensor.short", case(x * 9).ask(TORCH))
record("Tensor.int", case(x * 9).ask(TORCH))
record("Tensor.long", case(x * 9).ask(TORCH))
record("Tensor.half", case(x).ask(TORCH))
record("Tensor.float", case(i).ask(TORCH), case(x).ask(TORCH))
record("Tensor.double", case(x).ask(TORCH))
record("Tensor.view", case(x, 3, 2), shares="storage")
record("Tensor.reshape", case(x, -1))
record("Tensor.transpose", case(t, 0, 2), case(t), shares="storage")
record("Tensor.flatten", case(t), case(t, start_dim=1))
record("Tensor.squeeze", case(im, 0), case(im).known_sizes(), like=np.squeeze)
record("Tensor.repeat", case(x, 2, 2).ask(TORCH))
record("Tensor.sum", case(b), case(x, axis=0, keepdims=True), case(x, 1, True))
record("Tensor.max", case(x), case(x, 1), case(x, axis=1))
record("Tensor.min", case(x, axis=0, return_indices=True))
record("Tensor.var", case(x, ddof=1))
record("Tensor.std", case(x), case(x, dim=1).ask(TORCH))
record("Tensor.clone", case(x), like=same)
record("Tensor.dim", case(t), like=np.ndim)
record("Tensor.numel", case(x))
record("Tensor.is_floating_point", case(x).ask(TORCH), case(i).ask(TORCH))
record("Tensor.permute", case(t, 1, 0, 2), shares="storage")
record("Tensor.broadcast_to", case(v, (2, 3)), like=np.broadcast_to)
record("Tensor.fill", case(x, 2), like=np.full_like)
record("Tensor.new_zeros", case(i, (2,)).ask(TORCH))
record("Tensor.new_ones", case(i, (2,)).ask(TORCH))
record("Tensor.new_full", case(i, (2,), 3).ask(TORCH))
record("Tensor.where", case(x, b, y).ask(TORCH))
record("Tensor.relu", case(x).ask(TORCH))
record("Tensor.allclose", case(x, x + 1e-7), case(x, y), like=np.allclose)
record("Tensor.count_nonzero", case(b, 1).ask(TORCH))
record("Tensor.ptp", case(x, 1))
record("Tensor.argmax_with_value", case(x, 1), like=lambda x, axis: (x.max(axis), x.argmax(axis)))
record("Tensor.argmin_with_value", case(x, 1), like=lambda x, axis: (x.min(axis), x.argmin(axis)))
record("Tensor.T", case(x), shares="storage")
record("Tensor.mT", case(t), shares="storage")
record("Tensor.itemsize", case(labels), like=lambda x: x.itemsize)
record("Tensor.nbytes", case(x))
record("Tensor.strides", case(x))
record("Tensor.copy_", case(x, v), like=lambda x, v: np.broadcast_to(v, x.shape))
record("Tensor.assign_value", case(x, i), like=lambda x, i: i)
record("Tensor.kthvalue", case(x, 2).ask(TORCH))
record("Tensor.searchsorted", case(np.sort(v), x, "right"), like=np.searchsorted)
record(
    "Tensor.unique", case(ties, return_inverse=True, return_counts=True).rough().unbatched(), like=np.unique
)
record("Tensor.__add__", case(i, 1.5), case(b, i), case(x.astype("f2"), i))
record("Tensor.__mul__", case(i, True))
record("Tensor.__pow__", case(i, 2))
record("Tensor.asnumpy", case(fixed(x)).unbatched(), like=same)
record("Tensor.const_arg", case(x), like=lambda x: False)
record("Tensor.dtype", case(i).through(lambda _, i: str(i.dtype) == "Int32"), like=lambda i: True)
record("Tensor.from_dlpack", case().through(lambda make: make(np.arange(3))), like=lambda: np.arange(3))
record("Tensor.from_numpy", case().through(lambda make: make(np.arange(3))), like=lambda: np.arange(3))
record("Tensor.item", case(j[:1]).unbatched(), like=np.ndarray.item)
record("Tensor.ndim", case(t), like=np.ndim)
record("Tensor.numpy", case(fixed(x)).unbatched(), like=same)
record(
    "Tensor.set_const_arg", case(x).through(lambda method, x: method(x.copy()).const_arg), like=lambda x: True
)
record("Tensor.shape", case(t), like=np.shape)
record("Tensor.size", case(t), like=np.size)
record("Tensor.tolist", case(i).unbatched(), like=np.ndarray.tolist)
record("Tensor.bfloat16", case(fixed([1.001, 3])).through(lambda f, x: f(x).float()), like=np.round)
record("Tensor.storage_offset", case(t).through(lambda f, t: (f(t), f(t[1, 1:]))), like=lambda t: (0, 8))
record("Tensor.flush_from_cache", case(x).through(lambda f, x: x + (f(x) is None)), like=lambda x: x + 1)
record(
    "Tensor.convert_bytes_to_tensor",
    case().through(lambda make: make(b"\1\0\2\0", (2, 1), "int16")),
    like=lambda: np.array([[1], [2]]),
)
