"""The cases for every primitive. One that has none here gets those of the records in tests/ops/records/.

`test_table.py` fails if a primitive then has neither cases nor a reason.
"""

from typing import Any, NamedTuple

import numpy as np
from ops.spellings import calls_of_primitives

from msnb.core.data import Rows
from msnb.primitives import OPS, Parameter

_random = np.random.default_rng(0)


class Case(NamedTuple):
    operands: tuple
    attrs: dict
    is_smooth: bool = True  # so that finite differences can check its gradient


class Ref(NamedTuple):
    """Stands for a Parameter."""

    data: Any


def case(*operands, **attrs):
    return Case(operands, attrs)


def rough(*operands, **attrs):
    return Case(operands, attrs, is_smooth=False)


def real(*shape, low=-2.0, high=2.0):
    return np.asarray(_random.uniform(low, high, shape))


def whole(*shape, low=1, high=5):
    return np.asarray(_random.integers(low, high, shape), np.int32)


def flags(*shape):
    return np.asarray(_random.random(shape) < 0.5)


def positive(*shape):
    return real(*shape, low=0.3)


def unit(*shape):
    return real(*shape, low=-0.8, high=0.8)


def regular(*shape):
    return real(*shape) + 5 * np.eye(shape[-1])


def plane(*shape):
    """Complex numbers, away from the axes, where the branch cuts are."""
    return np.asarray(
        real(*shape, low=0.2, high=1.2) * np.exp(1j * real(*shape, low=0.2, high=1.3)) * 1j ** whole(*shape)
    )


def ints(*values):
    return np.array(values, np.int64)


def unary(*makers, **attrs):
    return [case(make(*shape), **attrs) for make in makers for shape in [(2, 3), (), (0, 2)]]


def binary(*makers):
    shapes = [((2, 1, 3), (4, 1)), ((), (3,)), ((), ()), ((0, 2), (1, 2))]
    return [case(make(*a), make(*b)) for make in makers for a, b in shapes]


def reductions(*makers, empty=True):
    places = [((2, 3, 2), (1,), False), ((2, 3), (0, 1), True), ((), (), False), ((0, 2), (1,), True)]
    places += [((2, 0), (1,), False)] * empty
    return [case(make(*shape), axes=axes, keepdims=keep) for make in makers for shape, axes, keep in places]


def along(*makers, count=1, **attrs):
    places = [((2, 4), 1), ((3, 2), 0), ((1,), 0), ((0, 2), 0), ((0, 2), 1)]
    return [
        case(*(make(*shape) for _ in range(count)), axis=axis, **attrs)
        for make in makers
        for shape, axis in places
    ]


CASES = {}


def add(names, *cases):
    for name in names.split():
        CASES.setdefault(name, []).extend(cases)


# Elementwise
add("neg abs sign floor ceil trunc relu isnan isinf isfinite", *unary(real, whole))
add("exp expm1 sin cos tanh sigmoid atan sinh cosh asinh erf erfc", *unary(real))
add("log log1p sqrt", *unary(positive))
add("tan asin acos atanh", *unary(unit))
add("acosh", *unary(lambda *shape: real(*shape, low=1.2)))
add("round", *unary(real, whole, decimals=1))
add("stop_gradient", *(rough(*each.operands) for each in unary(real, flags)))
add("logical_not", *unary(flags))
add("invert", *unary(flags, whole))
add("add mul maximum minimum", *binary(real, whole, flags))
add("less less_equal greater greater_equal equal not_equal", *binary(real, whole))
add("sub floordiv mod fmod", *binary(real, whole))
add("div atan2 hypot logaddexp", *binary(real))
add("logaddexp", case(np.zeros(2), np.zeros(2)))
add("pow", *binary(positive, whole))
add("logical_and logical_or", *binary(flags))
add("bitwise_and bitwise_or bitwise_xor", *binary(flags, whole))
add("left_shift right_shift", *binary(whole))
add(
    "where",
    case(flags(2, 1), real(3), real()),
    case(flags(), real(), real()),
    case(flags(0), real(1), real(0)),
)
add("cast", *unary(real, whole, dtype="float64"), *unary(real, dtype="int32"), *unary(real, dtype="bool"))
add("cast", case(3, dtype="float32"), rough(real(2), dtype="float16"))
add("in_range", *(case(*each.operands, 5, what="label") for each in unary(whole)))
add("required", *(case(*each.operands, np.ones(2, bool), message="no") for each in unary(real)))

# Reductions, and operations along an axis
add("sum prod", *reductions(real, whole), case(real(2, 3, 2), axes=(0, 2), keepdims=False))
add("prod", *(case(np.array([[0.0, 2, 3], [0, 0, 5], [1, 2, 3]]), axes=(i,), keepdims=False) for i in (0, 1)))
add("max min argmax argmin", *reductions(real, whole, empty=False))
add("all any", *reductions(flags, real))
add("softmax log_softmax", *along(real))
add("cumsum cumprod", *along(real, whole), case(np.array([2.0, 0, 3, 0, 5]), axis=0))
add("recurrence", *along(real, count=2))
add("running_max", *(rough(*each.operands, **each.attrs) for each in along(real, whole)))
add("argsort", *along(real, whole, descending=False), *along(real, descending=True))
add("searchsorted", *(case(np.sort(real(4)), *each.operands, side="left") for each in unary(real)))

# Shapes
add("reshape", case(real(2, 3), 3, -1), case(real(), 1, 1), case(real(1)), case(real(0, 2), 2, 0))
add("transpose", case(real(2, 3, 4), axes=(1, 2, 0)), case(real(), axes=()), case(real(0, 2), axes=(1, 0)))
add("broadcast_to", case(real(3, 1), 2, 3, 2), case(real()), case(real(), 2), case(real(1), 0))
add("sum_to", case(real(2, 3, 2), 3, 1), case(real(2)), case(real()), case(real(0, 2), 1, 2))
add("concat", case(real(2, 1), real(2, 0), real(2, 3), axis=1), case(real(0), axis=0))
add("dim", case(real(2, 3), axis=1), case(real(0), axis=0))
add("iota", case(3), case(0))

# Indexing
for _x, _key, _indices, _value in [
    (real(3, 4), "1, ::-2", (), real(2)),
    (real(3, 4), "?, None, ...", (ints(0, 2, 0),), real(3, 1, 4)),
    (real(3, 2, 4), "?, :, ?", (ints(0, -1)[:, None], ints(1, 1, 3)), real(2)),
    (real(3, 2), "?", (np.array([True, False, True]),), real()),
    (real(4), "?:?", (1, 3), real(1)),
    (real(4), "?", (np.array(2),), real()),
    (real(), "", (), real()),
    (real(0, 2), "?", (ints(),), real(2)),
]:
    add("getitem", case(_x, *_indices, key=_key))
    add("setitem add_at", case(_x, _value, *_indices, key=_key))

# Products and convolutions
for _a, _b in [
    ((2, 3), (3, 4)), ((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((2, 4, 3), (3, 2)),
    ((2, 1, 2, 3), (4, 3, 2)), ((2, 0), (0, 3)), ((0, 2, 3), (3, 2)),
]:  # fmt: skip
    add("matmul", case(real(*_a), real(*_b)))

for _x, _w, _y, _stride, _padding, _dilation, _groups in [
    ((2, 2, 4, 5), (3, 2, 2, 3), (2, 3, 3, 3), (1, 1), (0, 0, 0, 0), (1, 1), 1),
    ((1, 4, 6, 5), (6, 2, 2, 2), (1, 6, 3, 3), (2, 3), (1, 0, 2, 1), (2, 1), 2),
    ((0, 1, 3, 3), (2, 1, 3, 3), (0, 2, 1, 1), (1, 1), (0, 0, 0, 0), (1, 1), 1),
]:
    _attrs = {"stride": _stride, "padding": _padding, "dilation": _dilation, "groups": _groups}
    add("conv2d", case(real(*_x), real(*_w), **_attrs))
    add("conv2d_transpose", case(real(*_y), real(*_w), *_x[2:], **_attrs))
    add("conv2d_weights", case(real(*_x), real(*_y), *_w[2:], **_attrs))

for _shape, _kernel, _stride, _dilation in [
    ((2, 4, 5), (2, 2), (2, 2), (1, 1)),
    ((5, 4), (2, 3), (1, 1), (2, 1)),
    ((0, 2, 2), (2, 2), (1, 1), (1, 1)),
]:  # fmt: skip
    _attrs = {"kernel": _kernel, "stride": _stride, "dilation": _dilation}
    _x = whole(*_shape, high=9)  # integers, so that finite differences leave them and their maxima alone
    _spans = [gap * (width - 1) + 1 for width, gap in zip(_kernel, _dilation)]
    _windows = np.lib.stride_tricks.sliding_window_view(_x, _spans, (-2, -1))
    _maxima = _windows[..., :: _stride[0], :: _stride[1], :: _dilation[0], :: _dilation[1]].max((-2, -1))
    add("max_pool", case(real(*_shape), **_attrs), case(_x, **_attrs))
    add("spread_to_maxima", case(real(*_maxima.shape), _x, _maxima, **_attrs))
    add("pick_at_maxima", case(real(*_shape), _x, _maxima, **_attrs))

# Linear algebra
add(
    "solve",
    case(regular(3, 3), real(2, 3, 2)),
    case(regular(2, 2, 2), real(2, 1)),
    case(regular(0, 2, 2), real(2, 1)),
)
add("det slogdet", *(case(regular(*shape)) for shape in [(3, 3), (2, 2, 2), (1, 1), (0, 2, 2)]))
add("det", case(np.array([[1.0, 2], [2, 4]])), case(regular(13, 13) / 5))
add("svd qr", *(case(real(*shape)) for shape in [(3, 3), (2, 4, 2), (2, 3), (0, 2, 2)]))
add("cholesky", case(regular(3, 3)), case(regular(2, 2, 2)), case(regular(0, 2, 2)))
add("eigh", case(regular(3, 3)), case(regular(2, 2, 2)))
add(
    "watch_vectors",
    case(real(3, 2), real(2, 1, 2), of="values", is_derivative=False),
    case(real(2, 2, 2), real(1, 2), of="values", is_derivative=True),
)
SYMMETRIC = {"cholesky", "eigh"}  # these are given `x + x.T`

for _distribution, _dtype in [
    ("uniform", "float32"),
    ("uniform", "float16"),
    ("normal", "float64"),
    ("bits", "int64"),
]:
    add(
        "random",
        *(case(ints(1, 2), *shape, distribution=_distribution, dtype=_dtype) for shape in [(2, 3), (), (0,)]),
    )

# Python numbers
for _name in "add sub mul div floordiv mod pow lt le gt ge eq ne".split():
    add(f"scalar_{_name}", case(7, 2), case(-1.5, 2), case(True, 2.0))
add("scalar_and scalar_or scalar_xor scalar_lshift scalar_rshift", case(7, 2), case(True, True))
add("scalar_neg scalar_abs scalar_not", case(-3), case(2.5), case(True))
add("to_number", rough(real(), kind="float"), rough(whole(1), kind="int"), case(2.5, kind="bool"))

# Rows and Parameters
for _indices in ints(2, 0, 2), ints():
    _values = real(len(_indices), 2)
    add("make_rows", case(_indices, _values, shape=(4, 2)))
    add("row_indices row_values rows_to_dense merge_rows", case(Rows(_indices, _values, (4, 2))))
    add("distinct_rows", rough(Rows(_indices, _values, (4, 2))))  # only optimizers use it: no gradient
    add("gather_rows", case(real(4, 2), _indices))
    add("LoadRows", case(Ref(real(4, 2)), _indices))
    add("AssignRows", rough(Ref(real(4, 2)), _indices, _values))
add("gather_rows", case(real(4, 2), np.array(1)), case(real(4), ints(1, 1, 0, 3).reshape(2, 2)))
add("Load", *(case(Ref(*each.operands)) for each in unary(real)))
add(
    "Assign", *(rough(Ref(*each.operands), each.operands[0] + 1) for each in unary(real))
)  # a write cuts the gradient

add("again", case(real(2, 3)))
add("as_written", rough(real(2), real(2)))

# Stacks. The gradient pass differentiates these itself, and tests/random_programs checks that.
add("push", rough((), real(2), 3))
add("pop", rough(((), real(2))))
add("has_items", rough(()), rough(((), real())))
add("add_stacks", rough(((), real(2)), ((), real(2))), rough((), ((), real())))

add("log2 log10", case(np.array([0.5, 3.0, 1000.0])))  # the records also take that of 0, which has no slope

# The quantile functions, which only random draws use
_shares = np.array([0.02, 0.5, 0.9])
add("normal_quantile", case(_shares))
add("gamma_quantile", case(np.array([0.7, 3.0, 40.0]), _shares))
add("poisson_quantile", rough(np.array([0.0, 3.0, 40.0]), _shares))

# Complex numbers
add("real imag conj", *unary(plane))
add("complex", *binary(real))
add("neg abs exp expm1 log log2 log10 log1p sqrt sigmoid isnan isinf isfinite", case(plane(2, 3)))
add("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", case(plane(8)))
add("add sub mul div pow equal not_equal", case(plane(2, 3), plane(3)))
add("round", case(plane(3), decimals=1))
add("where", case(flags(3), plane(3), plane()))
add("cast", case(real(3), dtype="complex128"), case(plane(3), dtype="bool"), case(2j, dtype="complex64"))
add("sum prod all any", case(plane(2, 3), axes=(1,), keepdims=False))
add("cumsum cumprod", case(plane(2, 3), axis=1))
add("recurrence", case(plane(4), plane(4), axis=0))
add("matmul", case(plane(2, 3), plane(3, 2)), case(plane(3), plane(3)))
add("getitem", case(plane(3), ints(0, 2, 0), key="?"))
add("setitem add_at", case(plane(3), plane(2), ints(0, 2), key="?"))
add("gather_rows", case(plane(3, 2), ints(0, 2, 0)))
add("make_rows", case(ints(2, 0, 2), plane(3, 2), shape=(4, 2)))
add("rows_to_dense merge_rows", case(Rows(ints(2, 0, 2), plane(3, 2), (4, 2))))
_attrs = {"stride": (1, 2), "padding": (1, 0, 0, 1), "dilation": (1, 1), "groups": 1}
add("conv2d", case(plane(1, 2, 3, 3), plane(2, 2, 2, 2), **_attrs))
add("conv2d_transpose", case(plane(1, 2, 3, 2), plane(2, 2, 2, 2), 3, 3, **_attrs))
add("conv2d_weights", case(plane(1, 2, 3, 3), plane(1, 2, 3, 2), 2, 2, **_attrs))
add("scalar_add scalar_mul scalar_div scalar_pow scalar_eq", case(1 + 2j, 3))
add("scalar_real scalar_imag scalar_conjugate scalar_abs", case(1 + 2j), case(2.5))
add("solve", case(plane(3, 3) + 3 * np.eye(3), plane(3, 2)))
add("det slogdet cholesky eigh", case(plane(2, 3, 3) + 3 * np.eye(3)))
add("svd qr lu", *(case(plane(*shape)) for shape in [(3, 3), (2, 3, 2), (3, 4), (2, 7), (7, 2)]))
add("lu", case(real(3, 3)), case(real(0, 2, 2)))
add("whole_bases", rough(real(3, 2)), rough(plane(2, 2, 3)))
add("watch_vectors", case(plane(2, 2), plane(1, 2), of="values", is_derivative=False))
add("eig", case(plane(3, 3)), case(real(1, 1)))
add(
    "eig", case(np.array([[[1.0, -3], [0.5, 2]], [[1, 2], [0.5, -2]]]))
)  # a conjugate pair, and two real ones
for _function in "exp", "log", "sqrt":
    add(
        "matrix_function",
        *(case(make(2, 3, 3) / 2 + 2 * np.eye(3), function=_function) for make in (real, plane)),
    )
# Its second operand has to follow the first, so test_matrices.py checks its rules.
add("pinv", *(rough(_a, np.linalg.pinv(_a)) for _a in (real(3, 2), plane(2, 2, 3))))
add("assignment", case(real(2, 3, 4)))
for _wave in "cosine", "sine":
    add("wave_transform", *(case(real(4, 2), axis=0, wave=_wave, type=each) for each in (1, 2, 3, 4)))
add("wave_transform", case(plane(2, 3), axis=1, wave="cosine", type=2))
for _length, _axis, _norm in (4, 1, "backward"), (5, 0, "ortho"), (1, 1, "forward"):
    _shape, _half = ((size, 2)[:: -1 if _axis else 1] for size in (_length, _length // 2 + 1))
    add("fft ifft", case(plane(*_shape), axis=_axis, norm=_norm))
    add("rfft", case(real(*_shape), axis=_axis, norm=_norm))
    add("irfft", case(plane(*_half), _length, axis=_axis, norm=_norm))
add("concat", case(real(2, 1), real(2, 3), axis=1))

WITHOUT_CASES = {
    "print python raise to_tensor": "They run the user's Python. tests/frontend checks them.",
    "custom_grad primitive stateful_primitive": "Their kernel, type and gradient are the user's.",
    "AllReduce ReduceScatter AllGather AllToAll own_slice as_partial own_position matmul_over_rows": (
        "They need several devices. tests/sharding checks them."
    ),
    "list_put list_get list_drop list_has list_join list_split list_add": "test_lists.py checks them.",
    "which_parameter": "It asks which object its operand is. tests/frontend/paths checks it.",
    "communicate": "It needs several ranks. tests/backends/ranks checks it.",
}


def symmetric(x):
    return x + x.mT.conj()


def direction_for(array, random):
    """A random step, which for complex numbers has both parts."""
    step = random.normal(size=array.shape)
    return np.asarray(step + 1j * random.normal(size=array.shape) if np.iscomplexobj(array) else step)


def cases_from_records(names):
    """For each of these primitives, the calls of it that the public names' records make."""
    found = {}
    for name, data, attrs, origin in calls_of_primitives() if names else ():
        if name in names:
            operands = [Ref(each.asnumpy()) if isinstance(each, Parameter) else each for each in data]
            is_finite = all(np.isfinite(each).all() for each in data if isinstance(each, np.ndarray))
            found.setdefault(name, []).append(Case(tuple(operands), attrs, origin.is_smooth and is_finite))
    return found


CASES |= cases_from_records(OPS.keys() - CASES.keys() - set(" ".join(WITHOUT_CASES).split()))
