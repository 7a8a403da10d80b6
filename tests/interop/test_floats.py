"""A Python float that is being differentiated keeps its digits, and widens no tensor."""

import math

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, ops

SINGLES = np.float32([1, 2])
WEIGHTS = Tensor(SINGLES)


def root(x):
    y = 1.0
    while abs(y * y - x) > 1e-15:
        y = (y + x / y) / 2
    return y


def test_far_from_zero(mode):
    assert ms.grad(lambda x: (x - 1e8) ** 2)(1e8 + 1) == 2
    assert ms.grad(ms.grad(lambda x: (x - 1e8) ** 3))(1e8 + 1) == 6
    assert ms.hessian(lambda x: (x - 1e8) ** 3)(ms.mutable(1e8 + 1)) == 6


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: math.sin(x) + np.exp(-x), math.cos(0.3) - math.exp(-0.3)),
        (lambda x: np.array([x, 1]).prod() * np.ravel(x)[0] * x.real, 3 * 0.3**2),
        (lambda x: np.pad(np.ones(1), 1, constant_values=x).prod(), 0.6),
        (lambda x: np.where(x > 0, x, 0) * np.clip(x, 0, 1), 0.6),
        (lambda x: ops.stop_gradient(x) * x, 0.3),
        (root, 0.5 / math.sqrt(0.3)),
    ],
)
def test_all_digits_are_kept(function, slope, mode):
    value, gradient = ms.value_and_grad(function)(0.3)
    assert (value.item(), gradient.item()) == pytest.approx((function(0.3), slope), rel=1e-14)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: WEIGHTS + x**2 + ops.stop_gradient(x),
        lambda x: ops.lerp(WEIGHTS, -WEIGHTS, x),
        lambda x: WEIGHTS - ops.exp(-x),
        lambda x: WEIGHTS + Tensor([x, x]) + ops.full((2,), x),
        lambda x: np.clip(WEIGHTS, 0, x) + SINGLES * math.exp(x),
    ],
)
def test_float32_stays_float32(function, mode):
    def of_a_tensor(t):
        return function(float(t))

    for value, _ in ms.value_and_grad(function)(0.3), ms.value_and_grad(of_a_tensor)(Tensor(0.3)):
        assert value.dtype == ms.float32
        np.testing.assert_allclose(value.asnumpy(), function(0.3).asnumpy(), rtol=1e-6)


def test_an_element_of_an_array_counts_as_a_number_beside_a_tensor(mode):
    value, gradient = ms.value_and_grad(lambda a: ops.add(WEIGHTS, a[0]))(np.ones(2))
    assert (value.dtype, gradient.tolist()) == (ms.float32, [2, 0])


def chosen(x):
    return WEIGHTS.sum() if x < 0 else x * x


def summed(x):
    total = x
    while total < 4:
        total = total + (WEIGHTS * x).sum()
    return total * x


@pytest.mark.parametrize(
    ("function", "at", "slopes"),
    [(chosen, 3.0, (6, 2)), (chosen, -1.0, (0, 0)), (summed, 1.5, (12, 8)), (summed, 5.0, (10, 2))],
)
def test_it_meets_a_float32_tensor_where_paths_meet(function, at, slopes, mode):
    assert (ms.grad(function)(at), ms.grad(ms.grad(function))(at)) == slopes
