"""Reshaping, reordering, joining, splitting and repeating."""

import numpy as np
from ops.records.kit import (
    TORCH,
    c,
    case,
    fixed,
    im,
    j,
    record,
    t,
    ties,
    v,
    w,
    x,
    y,
)

record("ops.reshape", case(x, (3, -1)))
record("ops.view_as", case(x, fixed(x.T)), like=lambda x, other: x.reshape(other.shape), shares="storage")
record("ops.ravel", case(t), like=np.ravel)
record("ops.flatten", case(t))
record("ops.expand_dims", case(x, -1))
record("ops.unsqueeze", case(x, 0).via("Tensor.unsqueeze"))
record("ops.squeeze", case(im).known_sizes(), case(im, 0))
record(
    "ops.atleast_1d",
    case(np.array(2.0)),
    case([v, np.array(1)]),
    like=lambda given: np.atleast_1d(*given) if isinstance(given, list) else np.atleast_1d(given),
)
record("ops.atleast_2d", case(v))
record("ops.atleast_3d", case(v))
record("ops.transpose", case(t, (2, 0, 1)), case(t, axes=(1, 0, 2)).via("numpy.transpose"), shares="storage")
record("ops.permute", case(t, (2, 0, 1)), like=np.transpose, shares="storage")
record("ops.t", case(x), case(v), like=np.transpose, shares="storage")
record("ops.swapaxes", case(t, 0, 1).via("Tensor.swapaxes"), shares="storage")
record("ops.swapdims", case(t, 0, 2).via("mint.transpose"), shares="storage")
record("ops.moveaxis", case(t, 0, -1).via("ops.movedim"), shares="storage")
record("ops.flip", case(t, (0, 2)), case(x, ()).ask(TORCH))
record("ops.reverse", case(x, [1]), like=np.flip)
record("ops.fliplr", case(x), like=np.fliplr)
record("ops.flipud", case(x), like=np.flipud)
record("ops.rot90", case(x, 1, (0, 1)), case(x, 3).via("numpy.rot90"))
record(
    "ops.roll",
    case(x, 1, 1).via("mint.roll"),
    case(x, -2).via("mint.roll"),
    case(t, (1, 1), (0, 1)).via("mint.roll"),
    case(x, shift=1, axis=0).via("numpy.roll"),
)
record("ops.concat", case([x, y], 1), case([x, y], dim=1).via("mint.cat"))
record("ops.stack", case([x, y], -1))
record("ops.vstack", case([x, y]))
record("ops.hstack", case([v, c]))
record("ops.dstack", case([x, y]))
record("ops.column_stack", case([v, w]))
record("ops.unstack", case(x, 1).known_sizes())
record("ops.unbind", case(x, 1).known_sizes(), like=lambda x, dim: list(x.T))
record("ops.split", case(ties, 4).known_sizes(), case(ties, [1, 5]))
record("ops.chunk", case(ties, 4).known_sizes(), case(x, 1).known_sizes())
record("ops.tensor_split", case(ties, 4), case(x, [1], 1))
record("ops.vsplit", case(x, 2), like=np.vsplit)
record("ops.hsplit", case(x, [1]), case(v, 3), like=np.hsplit)
record("ops.dsplit", case(t, 2), like=np.dsplit)
record("ops.broadcast_to", case(v, (2, -1)), case(v, (2, 3)).via("numpy.broadcast_to"))
record("ops.expand_as", case(v, x).via("Tensor.expand_as"))
record("ops.tile", case(x, (2, 1, 2)), case(v, reps=2).via("numpy.tile"))
record(
    "ops.repeat_interleave",
    case(x, 2, 1),
    case(v, j, 0).value_only(),
    case(x, j.astype("i8"), dim=1).via("mint.repeat_interleave"),
    case(x, j.astype("i8"), 1, output_size=6).via("mint.repeat_interleave"),
    case(x, 2, axis=0).via("numpy.repeat"),
)
record("ops.repeat_elements", case(x, 2))
