"""Gradients by integers and by Python floats. The expected values are worked by hand."""

import pytest

import msnb as ms
from msnb import Tensor


def in_a_loop(x, n):
    y = x
    while n > 0:
        y, n = y * 2 if n > 1 else y + x, n - 1
    return (0.25 * y).sum()


def by_recursion(x, n):
    return 0.1 * x[0] if n <= 0 else by_recursion(x * 3, n - 1)


@pytest.mark.parametrize(
    "f, slope",
    [
        (lambda x, n: (0.3 * x * x).sum(), [0.6, 1.2]),
        (lambda x, n: x[0] * 3 + (x * n)[1] / 8 + x[1], [3, 1.25]),
        (in_a_loop, [0.75, 0.75]),
        (by_recursion, [0.9, 0]),
    ],
)
def test_an_integer_that_is_used_as_a_float_gets_a_float(mode, f, slope):
    x, n = Tensor([1, 2]), Tensor(2)
    pulled = ms.jit if mode == ms.GRAPH_MODE else lambda g: g
    for gradient in (
        ms.grad(f)(x, n),
        pulled(lambda x, n: ms.vjp(lambda x: f(x, n), x)[1](Tensor(1.0))[0])(x, n),
    ):
        assert gradient.dtype == ms.float32 and gradient.tolist() == pytest.approx(slope)


def test_an_integer_that_stays_one_gets_an_integer(mode):
    gradients = ms.grad(lambda a, b: (a * a, b * 0.5), (0, 1))(Tensor(3), Tensor(3))
    assert [(each.dtype, each.item()) for each in gradients] == [(ms.int64, 6), (ms.float32, 0.5)]


def test_python_floats_have_gradients_if_nothing_else_is_asked_for(mode):
    assert float(ms.grad(ms.grad(lambda x: x**3))(2.0)) == 12
    assert [*map(float, ms.grad(lambda x, y: x * y, (0, 1))(2.0, 5.0))] == [5, 2]
    assert float(ms.grad(lambda x, y: x * y, (0, 1))(Tensor(2.0), 5.0)) == 5
