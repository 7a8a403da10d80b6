"""The dtypes of results. Where a table does not say otherwise, they are MindSpore 2.10's."""

import operator

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, amp, mint, ops


@pytest.fixture(params=[lambda function: function, ms.jit], ids=["eager", "compiled"])
def run(request):
    return lambda function, *args: request.param(function)(*args)


PAIRS = [(ms.float32, ms.float64), (ms.float16, ms.float32), (ms.float16, ms.float64), (ms.int32, ms.int64)]


@pytest.mark.parametrize("narrow, wide", PAIRS)
def test_a_scale_with_no_axes_does_not_widen_a_product_or_a_quotient(narrow, wide, run):
    def results(x, s):
        return [x * s, s * x, ops.mul(x, s), ops.fmod(x, s)], [x / s, s / x], [x + s, x - s, x**s, x // s]

    for make in Tensor, lambda *args: Parameter(Tensor(*args)):
        products, quotients, others = run(results, Tensor([6], narrow), make(4, wide))
        assert [(each.dtype, each.item()) for each in products] == [(narrow, n) for n in (24, 24, 24, 2)]
        assert {each.dtype for each in quotients} == {ms.float32 if narrow is ms.int32 else narrow}
        assert {each.dtype for each in others} == {wide}


@pytest.mark.parametrize(
    "x, scale, dtype",
    [
        (Tensor(1, ms.float16), Tensor(2.0), ms.float32),
        (Tensor([1], ms.float16), Tensor([2.0]), ms.float32),
        (Tensor([1], ms.int32), Tensor(2, ms.float64), ms.float64),
        (Tensor([True]), Tensor(2), ms.int64),
        (Tensor([1], ms.float64), Tensor(2, ms.float16), ms.float64),
    ],
)
def test_other_products_are_promoted_as_usual(x, scale, dtype, run):
    assert run(operator.mul, x, scale).dtype == dtype


def test_an_integer_scale_is_whole_in_a_quotient(run):
    assert run(operator.truediv, Tensor([150], ms.uint8), Tensor(300)).tolist() == [0.5]


def test_a_scale_need_not_fit_float16(run):
    x, scale = Tensor([0, 2**-10], ms.float16), Tensor(65536.0)
    assert run(operator.mul, x, scale).tolist() == run(operator.mul, scale, x).tolist() == [0, 64]
    assert run(operator.truediv, x * 2**20, scale).tolist() == [0, 2**-6]
    assert run(lambda x, s: x * s.item(), x, scale).tolist() == [0, 64]
    scaler = amp.StaticLossScaler(65536)
    assert run(lambda x: scaler.unscale(scaler.scale(x)), x).tolist() == x.tolist()
    of_x, of_scale = run(ms.grad(lambda x, s: (x / s).sum() * 2**15, (0, 1)), x, scale)
    assert (of_x.dtype, of_x.tolist()) == (ms.float16, [0.5, 0.5])
    assert (of_scale.dtype, of_scale.item()) == (ms.float32, -(2.0**-27))


@pytest.mark.parametrize("narrow, wide", PAIRS)
def test_vmap_goes_by_the_axes_of_one_example(narrow, wide, run):
    x, scales = ops.ones((2, 3), narrow), Tensor([2, 3], wide)
    assert run(ms.vmap(ops.mul), x, scales).dtype == narrow
    assert run(ms.vmap(ops.mul, (0, None)), x[:, 0], scales[0]).dtype == wide


BYTES = Tensor([200, 100, 200], ms.uint8)


@pytest.mark.parametrize(
    "function, dtype, expected",
    [
        (lambda x: x.cumsum(0), ms.int32, [200, 300, 500]),
        (lambda x: (x > 0).cumsum(0), ms.int32, [1, 2, 3]),
        (lambda x: mint.cumsum(x, 0, ms.int16), ms.int16, [200, 300, 500]),
        (lambda x: ops.CumSum()(x, 0), ms.uint8, [200, 44, 244]),
        (lambda x: x.cumprod(0), ms.int64, [200, 20_000, 4_000_000]),
        (lambda x: x.tile((3, 1)).trace(), ms.int64, 500),
        (lambda x: x.astype(float), ms.float64, [200, 100, 200]),
        # MindSpore wraps around in these.
        (lambda x: ops.cumsum(x, 0), ms.int32, [200, 300, 500]),
        (lambda x: ops.vecdot(x, x), ms.int64, 90_000),
        (lambda x: ops.cdist(x[1:2, None], x[:1, None]), ms.float32, [[100]]),
        (lambda x: ops.trapz(ops.ones(2), x[:2]), ms.float32, -100),
    ],
)
def test_small_integers(function, dtype, expected, run):
    result = run(function, BYTES)
    assert (result.dtype, result.tolist()) == (dtype, expected)


@pytest.mark.parametrize("rank, axis", [(1, 0), (2, 1), (3, 0), (4, 1), (5, 1)])
def test_the_axis_of_a_softmax_with_no_dim(rank, axis):
    x = ops.zeros((2, 3, 4, 5, 6)[:rank])
    np.testing.assert_allclose(mint.nn.functional.softmax(x), 1 / x.shape[axis], 1e-6)
    np.testing.assert_allclose(mint.nn.functional.log_softmax(x), -np.log(x.shape[axis]), 1e-6)


def test_a_float_that_is_rounded_to_an_integer_has_no_slope(run):
    """As calculus says. MindSpore passes the gradient on."""
    assert run(ms.grad(lambda x: (x * x.astype(ms.int32)).sum()), Tensor([2.5])).tolist() == [2]
