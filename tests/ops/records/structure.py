"""Types, tuples and numbers; and the collectives, which on one rank change nothing."""

import math
import operator

import numpy as np
from ops.records.kit import (
    case,
    i,
    made,
    record,
    same,
    t,
    v,
    x,
)

record(
    "ops.ReduceOp", case(x).through(lambda ways, x: x * (ways.SUM == "sum" and ways.MAX == "max")), like=same
)
record("ops.AllReduce", case(x), case(x, op="max"), like=same)
record("ops.ReduceScatter", case(x), like=same)
record("ops.AllGather", case(x), like=same)
record("ops.AlltoAll", case(x, split_count=1, split_dim=0, concat_dim=1), like=same)
record("ops.Broadcast", case((x, v), root_rank=0), like=same)
record("ops.Barrier", case(x).through(lambda cls, x: x + (cls()() is None)), like=lambda x: x + 1)
record("ops.shape", case(t))
record("ops.dyn_shape", case(t).via("ops.TensorShape"))
record("ops.rank", case(t))
record("ops.size", case(t).via("ops.Size"))
record("ops.dtype", case(i).through(lambda f, i: str(made(f)(i)) == "Int32"), like=lambda i: True)
record("ops.is_tensor", case(x), case([1.0]), like=lambda thing: isinstance(thing, np.ndarray))
record("ops.is_floating_point", case(x), case(i), like=lambda x: x.dtype.kind == "f")
record("ops.identity", case(x), like=same)
record("ops.scalar_cast", case(2.5, np.dtype("int64")), like=lambda number, dtype: 2)
record("ops.isconstant", case((1, [2.0])), like=lambda given: True)
record("ops.is_sequence_value_unknown", case((1, 2)), like=lambda given: False)
record("ops.make_range", case(1, 7, 2), like=lambda *bounds: tuple(range(*bounds)))
record("ops.make_tuple", case(x, i), like=lambda *items: items, shares="operand")
record("ops.make_list", case(x, i), like=lambda *items: items, shares="operand")
record("ops.tuple_len", case((x, 2)), like=len)
record("ops.tuple_getitem", case((x, v), 1), like=operator.getitem, shares="operand")
record("ops.shape_mul", case((2, 3, 4)), like=math.prod)
record("ops.invert_permutation", case((1, 2, 0)).via("ops.InvertPermutation"))
record("ops.reduce_sum", case(x, 1), like=np.sum)
record("ops.reduce_max", case(x, 1), like=np.max)
record("ops.reduce_min", case(x), like=np.min)
record("ops.scalar_add", case(7, 2), like=operator.add)
record("ops.scalar_sub", case(7, 2), like=operator.sub)
record("ops.scalar_mul", case(7, 2), like=operator.mul)
record("ops.scalar_div", case(7, 2), like=operator.truediv)
record("ops.scalar_floordiv", case(-7, 2), like=operator.floordiv)
record("ops.scalar_mod", case(-7, 2), like=operator.mod)
record("ops.scalar_pow", case(7, 2), like=operator.pow)
record("ops.scalar_eq", case(7, 2), case(2, 2), like=operator.eq)
record("ops.scalar_lt", case(1, 2), case(2, 2), like=operator.lt)
record("ops.scalar_le", case(7, 2), case(2, 2), like=operator.le)
record("ops.scalar_gt", case(7, 2), case(2, 2), like=operator.gt)
record("ops.scalar_ge", case(1, 2), case(2, 2), like=operator.ge)
record("ops.scalar_usub", case(7), like=operator.neg)
