"""A recursion's plain form shares nodes with the one that saves for its gradient, and needs less of them."""

import operator

import numpy as np
import pytest

import msnb as ms
from msnb import ops


def nested(x, n):
    y = ops.cumprod(ops.cumsum(x, 0), 0)[1]
    return y if n == 0 else nested(x, n - 1) + y


@pytest.mark.parametrize("level", ["O0", "O1"])
def test_a_recursion_that_runs_plainly_and_then_again_for_its_gradient(level):
    """It gives 3 * a * (a + b), for the first two elements."""
    gradient = ms.jit(ms.grad(lambda x, n: ms.recompute(nested, x, n) ** 2), jit_level=level)
    x = ms.Tensor(np.pad([1.0, 2.0], (0, 500), constant_values=-0.006))
    np.testing.assert_allclose(gradient(x, ms.Tensor(2)).asnumpy(), np.pad([18 * 12, 18 * 3], (0, 500)))


def squaring(x, n):
    y = np.cumsum(np.sin(x @ x) @ x, 0)
    return y if n == 0 else squaring(y / 4, n - 1) + y


def twice_recursive(x, n, again=ms.recompute):
    y = (again(squaring, x, n) ** 2).sum()
    return y if n == 0 else y + twice_recursive(x, n - 1, again)


X = np.random.default_rng(0).normal(size=(3, 3))


def by_complex_steps(function, x):
    steps = np.eye(9).reshape(9, 3, 3) * 1e-20j
    return np.reshape([function(x + step).imag * 1e20 for step in steps], (3, 3))


@pytest.mark.parametrize("back_end", ["always_native", "always_xla"])
def test_each_form_has_compiled_parts_of_its_own(back_end, request):
    """Both forms start with the same product, and only one of them needs it afterwards."""
    request.getfixturevalue(back_end)
    gradient = ms.jit(ms.grad(twice_recursive), jit_level="O1")(ms.Tensor(X), ms.Tensor(1))
    expected = by_complex_steps(lambda x: twice_recursive(x, 1, operator.call), X)
    np.testing.assert_allclose(gradient.asnumpy(), expected, rtol=1e-9)


def test_the_gradient_of_a_graph_that_has_both_forms():
    def first(x, n):
        return ms.grad(lambda x: (ms.recompute(squaring, x, n) ** 2).sum())(x).sum()

    above, below = (
        by_complex_steps(lambda x: (squaring(x, 2) ** 2).sum(), X + step) for step in (1e-6, -1e-6)
    )
    second = ms.jit(ms.grad(first))(ms.Tensor(X), ms.Tensor(2))
    np.testing.assert_allclose(second.asnumpy(), (above - below) / 2e-6, rtol=1e-5)
