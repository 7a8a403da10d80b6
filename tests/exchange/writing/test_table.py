"""On the cases of the table of primitives, each lowering gives in onnxruntime what the kernel gives."""

import math

import numpy as np
import pytest
from exchange.runtime import Exported
from primitives.cases import CASES

import msnb as ms
from msnb.exchange.writing.table import CONDITIONS, LOWERINGS
from msnb.primitives import OPS, Kind

MOST = 12
"""Cases of one primitive, spread over all that it has."""


def is_plain(operand):
    if isinstance(operand, np.ndarray):
        return not np.iscomplexobj(operand)
    return isinstance(operand, int | float)


def cases_of(name):
    plain = [each for each in CASES[name] if all(map(is_plain, each.operands))]
    return [each for each in plain if each.attrs.get("dtype", "").count("complex") == 0]


NAMES = [
    name
    for name in sorted(LOWERINGS.keys() & CASES.keys())
    if cases_of(name) and name != "random" and OPS[name].kind not in (Kind.STACK, Kind.LIST)
]


def test_every_lowering_is_of_an_operation():
    assert LOWERINGS.keys() <= OPS.keys()
    assert CONDITIONS.keys() == {name for name in LOWERINGS if OPS[name].kind is Kind.COMPOSITE}


def as_argument(operand):
    if not isinstance(operand, np.ndarray):
        return ms.mutable(operand)
    return ms.Tensor(operand.astype(np.float32) if operand.dtype == np.float64 else operand)


def unsized(argument):
    if not isinstance(argument, ms.Tensor) or not argument.ndim:
        return argument
    return ms.Tensor(shape=[None] * argument.ndim, dtype=argument.dtype)


@pytest.mark.parametrize("name", NAMES)
@np.errstate(all="ignore")
def test_onnxruntime_agrees_with_the_kernel(name, tmp_path):
    cases = cases_of(name)
    for number, case in enumerate(cases[:: len(cases) // MOST + 1]):

        def call(*operands, attrs=case.attrs):
            return OPS[name](*operands, **attrs)

        arguments = [*map(as_argument, case.operands)]
        declared = map(unsized, arguments) if number % 2 and name != "gather_rows" else arguments
        given = [a if isinstance(a, ms.Tensor) else number for a, number in zip(arguments, case.operands)]
        Exported(tmp_path, call, *declared).agrees(call, *given)


EDGES = np.array(
    [-np.inf, -7.5, -2, -1, -1e-6, -0.0, 0, 1e-6, 0.5, 1, 2, 7.5, 1e30, np.inf, np.nan], np.float32
)
WHOLE = np.array([-128, -7, -2, -1, 1, 2, 3, 7, 40, 127])


@pytest.mark.parametrize("name", "log1p expm1 trunc cbrt isfinite hypot atan2 logaddexp mod floordiv".split())
@np.errstate(all="ignore")
def test_a_formula_holds_at_the_edges(name, tmp_path):
    count = len(cases_of(name)[0].operands)
    operands = [ms.Tensor(each) for each in np.meshgrid(*[EDGES] * count)]
    [actual] = Exported(tmp_path, lambda *given: OPS[name](*given), *operands)(*operands)
    np.testing.assert_allclose(actual, OPS[name](*operands).asnumpy(), rtol=2e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64])
def test_integers_wrap_around_and_round_down(dtype, tmp_path):
    def everything(x, y):
        shifts = ms.ops.bitwise_left_shift(x, abs(y)), ms.ops.bitwise_right_shift(x, abs(y))
        return x + y, x * y, -x, x // y, x % y, x & y, ~x, x < y, ms.ops.maximum(x, y), *shifts

    operands = [ms.Tensor(each) for each in np.meshgrid(*[WHOLE.astype(dtype)] * 2)]
    for actual, expected in zip(Exported(tmp_path, everything, *operands)(*operands), everything(*operands)):
        np.testing.assert_array_equal(actual, expected.asnumpy(), strict=True)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@np.errstate(all="ignore")
def test_large_integers_keep_every_digit(dtype, tmp_path):
    def everything(x, y):
        reductions = x.sum(), x.sum(1, keepdims=True), x.prod(0), x[:0].prod(), np.max(x, 0), np.min(x, 1)
        return *reductions, x ** (y & 63), x // y, x.clip(0)

    limits = np.iinfo(dtype)
    x, y = np.random.default_rng(0).integers(limits.min, limits.max, (2, 6, 8), dtype) | 1
    operands = ms.Tensor(x), ms.Tensor(y)
    exported = Exported(tmp_path, everything, *operands)
    for results in exported(*operands), exported.loaded_again(*operands):
        for actual, expected in zip(results, everything(x, y), strict=True):
            np.testing.assert_array_equal(actual, expected.astype(actual.dtype))


def test_a_sigmoid_keeps_its_far_tail(tmp_path):
    x = np.float32([-80, -20, -1, 0, 20, 100])
    [actual] = Exported(tmp_path, lambda x: ms.ops.sigmoid(x), ms.Tensor(x))(x)
    np.testing.assert_allclose(actual, 1 / (1 + np.exp(-x.astype(float))), rtol=1e-6)


def test_a_nan_is_the_largest_and_the_smallest(tmp_path):
    def extremes(x):
        return np.max(x), np.min(x, 1), np.argmax(x), np.argmin(x, 1), np.maximum(x, 2), np.minimum(2, x)

    x = np.float32([[1, np.nan, 3], [4, 6, 0]])
    for actual, expected in zip(Exported(tmp_path, extremes, ms.Tensor(x))(x), extremes(x), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("grow", [lambda k: k * 2, lambda k: k + k, lambda k: k << 1])
def test_a_python_int_stops_the_model_before_it_wraps_around(grow, tmp_path):
    def doubled(times):
        k = 1
        while times > 0:
            k, times = grow(k), times - 1
        return k

    exported = Exported(tmp_path, doubled, ms.Tensor(1))
    assert exported(62) == [2**62]
    with pytest.raises(Exception, match="an_int_needs_more_than_64_bits"):
        exported(63)


@pytest.mark.parametrize(("dtype", "end"), [(np.float32, 9), (np.float64, 26)])
def test_erfc_keeps_its_far_tail(dtype, end, tmp_path):
    x = np.array([*np.linspace(-6, end, 200), 0, -np.inf, np.inf, np.nan], dtype)
    exported = Exported(tmp_path, lambda x: ms.ops.erfc(x), ms.Tensor(x))
    assert exported.operators == ["Erfc"]
    for [actual] in exported(x), exported.loaded_again(x):
        np.testing.assert_allclose(actual, [*map(math.erfc, x.tolist())], rtol=8 * np.finfo(dtype).eps)


def test_max_pooling_finds_a_nan_and_minus_infinity(tmp_path):
    def pooled(x):
        windows = ms.ops.max_pool2d(x, 2)
        return windows, ms.ops.adaptive_max_pool2d(x, 1), ms.grad(lambda x: ms.ops.max_pool2d(x, 2))(x)

    lowest = np.finfo(np.float32).min
    windows = np.float32([[1, np.nan, 3, 2], [-np.inf] * 4, [-np.inf, -np.inf, lowest, lowest], [1, 5, 5, 2]])
    x = windows.reshape(1, 4, 2, 2)
    expected = windows.max(1), windows.max(1), np.eye(4)[windows.argmax(1)]
    for actual, wanted in zip(Exported(tmp_path, pooled, ms.Tensor(x))(x), expected, strict=True):
        np.testing.assert_array_equal(actual.ravel(), wanted.ravel())


def test_a_long_sum_keeps_its_digits(tmp_path):
    x = np.full((100_000, 2), 0.1, np.float32)
    found = Exported(tmp_path, lambda x: (x.sum(0), x.cumsum(0)[-1]), ms.Tensor(x))(x)
    np.testing.assert_allclose(found, 10_000, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (ms.nn.Embedding(3, 2, embedding_table="ones"), "an_index_is_out_of_range"),
        (lambda ids: ms.ops.cross_entropy(ms.ops.ones((1, 3)) * ids, ids), "an_index_is_out_of_range"),
        (lambda powers: 2**powers, "an_integer_has_a_negative_power"),
        (ms.grad(lambda x: math.sqrt(x.float())), "math domain error"),
    ],
)
def test_what_msnb_refuses_stops_the_model(function, reason, tmp_path):
    exported = Exported(tmp_path, function, ms.Tensor([1]))
    exported.agrees(function, ms.Tensor([2]))
    with pytest.raises(Exception, match=reason):
        exported(np.array([-1]))
