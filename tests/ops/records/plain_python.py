"""Python's own operations, questions about a tensor's memory, and the collectives as functions."""

import operator

import numpy as np
from ops.records.kit import (
    b,
    case,
    i,
    j,
    labels,
    p,
    record,
    same,
    t,
    v,
    value,
    x,
    y,
)

record(
    "ops.make_dict",
    case(("a", "b"), (x, v)).unbatched(),
    like=lambda keys, values: dict(zip(keys, values)),
    shares="operand",
)
record(
    "ops.make_slice",
    case(x).through(lambda f, x: x[:, f(1, None, 1)]),
    like=lambda x: x[:, 1:],
    shares="operand",
)
record("ops.dict_getitem", case({"a": x}, "a"), like=operator.getitem, shares="operand")
record("ops.dict_setitem", case({"a": x}, "b", v).unbatched(), like=lambda *_: (x, v), shares="operand")
record("ops.in_dict", case("a", {"a": 1}), like=lambda *_: True)
record("ops.not_in_dict", case("a", {"a": 1}), like=lambda *_: False)
record("ops.list_setitem", case([x, y], 1, v), like=lambda *_: [x, v], shares="operand")
record("ops.tuple_setitem", case((x, y), 0, v), like=lambda *_: (v, y), shares="operand")
record("ops.tuple_reversed", case((x, v)), like=lambda items: items[::-1], shares="operand")
record("ops.tail", case((x, v)), like=lambda items: items[1:], shares="operand")
record(
    "ops.zip_operation",
    case((x, v), (1, 2)).unbatched(),
    like=lambda *given: [*zip(*given)],
    shares="operand",
)
record("ops.tuple_div", case((6, 4), (3, 1)), like=lambda *_: (2, 4))
record("ops.tuple_equal", case((1, 2), (1, 2)), case("a", "b"), like=operator.eq)
record("ops.string_concat", case().through(lambda f: f("a", "b") == "ab"), like=lambda: True)
record("ops.is_", case(None, None), case(1, None), like=operator.is_)
record("ops.is_not", case(None, None), case(1, None), like=operator.is_not)
record(
    "ops.switch_layer",
    case(np.array(1), x).through(lambda f, index, x: f(index, (lambda x: x, lambda x: 2 * x))(x)),
    like=lambda index, x: 2 * x,
)
record("ops.scalar_ne", case(1, 2), like=operator.ne)
record("ops.scalar_uadd", case(-2), like=operator.pos)
record("ops.scalar_log", case(3), like=np.log)
record("ops.scalar_max", case(1, 2.5), like=max)
record("ops.scalar_min", case(1, 2.5), like=min)
record("ops.bool_not", case(True), like=operator.not_)
record("ops.bool_and", case(True, False), like=operator.and_)
record("ops.bool_or", case(True, False), like=operator.or_)
record(
    "ops.Assert",
    case(p).through(lambda cls, x: x + (cls()((x > 0).all(), [x]) is None)),
    like=lambda x: x + 1,
)
record("ops.is_nonzero", case(j[:1]).unbatched(), like=lambda x: True)
record("ops.is_sequence_shape_unknown", case((1, 2)), like=lambda x: False)
record("ops.array_to_scalar", case(j[:1]).unbatched(), like=np.ndarray.item)
record("mint.item", case(j[:1]).unbatched(), like=np.ndarray.item)
record("ops.TensorToTuple", case(j).known_sizes().unbatched(), like=tuple)
record("ops.move_to", case(x, "CPU"), like=lambda x, to: x)
record("ops.mixed_precision_cast", case(np.dtype("f2"), (x, i)), like=lambda dtype, _: (x.astype(dtype), i))
record("ops.reduced_shape", case((2, 3, 4), (0, -1)), like=lambda *_: (1, 3, 1))
record("ops.broadcast_gradient_args", case((2, 1), (4, 1, 3)), like=lambda *_: ((0, 2), (1,)))

record(
    "Tensor.to",
    case(x * 3, np.dtype("i4")),
    case(x * 3, "CPU", np.dtype("i4")),
    like=lambda x, *to: x.astype(to[-1]),
)
record("Tensor.type", case(x * 3, np.dtype("i4")))
record(
    "Tensor.new_empty", case(i, (2,)), holds=lambda result: (result.shape, result.dtype) == ((2,), np.int32)
)
record("mint.empty_like", case(i), holds=lambda result: (result.shape, result.dtype) == (i.shape, i.dtype))
record("Tensor.resize", value(x, 3, 3), value(x, (2, 2)))
record("Tensor.itemset", value(x, (0, 1), 4.0), value(x, 4, 4.0))
record(
    "Tensor.is_contiguous",
    case(x).through(lambda f, x: (f(x), f(x.T), f(x[1]))),
    like=lambda x: (True, False, True),
)
record("Tensor.stride", case(t).through(lambda f, t: (f(t), f(t.T[::2], 0))), like=lambda t: ([6, 2, 1], 2))
record("Tensor.element_size", case(labels), like=lambda x: x.itemsize)
record("Tensor.is_signed", case(x), case(b), like=lambda x: x.dtype != bool)
record("Tensor.get_bytes", case().through(lambda f: f(two_shorts()) == b"\1\0\2\0"), like=lambda: True)
record("Tensor.to_dlpack", case().through(lambda f: "dltensor" in repr(f(two_shorts()))), like=lambda: True)
record("Tensor.device", case(x).through(lambda _, x: x.device == "CPU"), like=lambda x: True)
record("Tensor.to_", case(x, "CPU"), like=lambda x, device: x, shares="operand")
record("Tensor.init_data", case(x), like=same, shares="operand")
record("Tensor.is_pinned", case(x), like=lambda x: False)
record("Tensor.has_init", case(x), like=lambda x: False)


def two_shorts():
    from msnb import Tensor

    return Tensor([1, 2], "int16")


# On one rank each collective is a copy. tests/backends/ranks has them on several.


def into_zeros(call):
    def use(function, x):
        output = x * 0
        call(function, output, x)
        return output

    return case(x).through(use)


for name in "Reduce", "CollectiveGather", "CollectiveScatter":
    record(f"ops.{name}", case(x).through(lambda cls, x: cls(0)(x)), like=same)
record("ops.get_rank", case(), like=lambda: 0)
record("ops.get_world_size", case(), like=lambda: 1)
record("ops.get_process_group_ranks", case(), like=lambda: [0])
record("ops.get_global_rank", case(None, 0), like=lambda *_: 0)
record("ops.get_group_rank", case(None, 0), like=lambda *_: 0)
record("ops.barrier", case().through(lambda f: f(async_op=True).wait() is None), like=lambda: True)
record("ops.all_reduce", into_zeros(lambda f, output, x: f(output.copy_(x))), like=same)
for name in "reduce", "broadcast":
    record(f"ops.{name}", into_zeros(lambda f, output, x: f(output.copy_(x), 0)), like=same)
record("ops.all_gather", into_zeros(lambda f, output, x: f([output], x)), like=same)
record("ops.reduce_scatter", into_zeros(lambda f, output, x: f(output, [x])), like=same)
for name in """all_gather_into_tensor all_gather_into_tensor_uneven gather_into_tensor scatter_tensor
reduce_scatter_tensor reduce_scatter_tensor_uneven all_to_all_single""".split():
    record(f"ops.{name}", into_zeros(lambda f, output, x: f(output, x)), like=same)
