"""Making tensors."""

import numpy as np
from ops.records.kit import (
    c,
    case,
    fixed,
    i,
    idx,
    j,
    labels,
    record,
    v,
    x,
)

record("ops.tensor", case([1, 2]), case(x, np.dtype("float16")), like=np.array)
record("ops.full", case((2, 1), 1.5), like=np.full)
record("ops.fill", case(np.dtype("float32"), (2,), 3))
record("ops.zeros", case((2, 1)))
record("ops.ones", case(2, np.dtype("int32")))
record("ops.full_like", case(x, 2))
record("ops.zeros_like", case(i))
record("ops.ones_like", case(x), like=np.ones_like)
record("ops.arange", case(5, 0, -2), case(0, 1, 0.3))
record("ops.linspace", case(0, 1, 4))
record("ops.logspace", case(fixed(0.0), fixed(2.0), 3))
record("ops.eye", case(2, 3))
record("ops.one_hot", case(labels, 3), case(idx, 2, fixed(2.0), fixed(-1.0), 1).value_only())
record("ops.sequence_mask", case(j, 4))
record("ops.meshgrid", case(v, c), case(v, c, indexing="ij"))
record("ops.scalar_to_tensor", case(1))
record("ops.tuple_to_array", case((1, 2)))
