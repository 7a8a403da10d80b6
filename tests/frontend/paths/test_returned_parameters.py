"""Compiled code that returns a Parameter returns that object, so a later write shows, as in Python."""

import pytest

import msnb as ms
from msnb import nn

MODES = pytest.mark.parametrize(
    "mode", [lambda f: f, ms.jit, lambda f: ms.jit(f, jit_level="O1")], ids=["eager", "jit", "native"]
)


class Pair(nn.Cell):
    def __init__(self):
        super().__init__()
        self.p, self.q = ms.Parameter([1.0, 2.0]), ms.Parameter([10.0, 20.0])

    def count(self):
        self.p += 1
        return self.p, self.p * 1, self.p.value()

    def choose(self, x):
        if x > 0:
            return {"chosen": self.p}
        return {"chosen": self.q}

    def swap(self, n):
        a, b = self.p, self.q
        while n > 0:
            a, b, n = b, a, n - 1
        return a, b


@MODES
def test_a_returned_parameter_shows_later_writes_and_a_returned_read_does_not(mode):
    net = Pair()
    count = mode(net.count)
    itself, product, value = count()
    count()
    assert itself is net.p
    assert (itself.tolist(), product.tolist(), value.tolist()) == ([3, 4], [2, 3], [2, 3])


@MODES
def test_a_parameter_that_a_tensor_chose_is_returned_as_itself(mode):
    net = Pair()
    choose, swap = mode(net.choose), mode(net.swap)
    assert choose(ms.Tensor(1.0))["chosen"] is net.p
    assert choose(ms.Tensor(-1.0))["chosen"] is net.q
    for n in range(4):
        a, b = swap(ms.Tensor(n))
        assert (a is net.p, b is net.p) == (n % 2 == 0, n % 2 == 1)


@MODES
def test_the_gradient_reaches_a_parameter_that_was_returned(mode):
    net = Pair()
    choose = mode(net.choose)
    dp, dq = ms.grad(lambda x: (choose(x)["chosen"] ** 2).sum(), None, [net.p, net.q])(ms.Tensor(-1.0))
    assert (dp.tolist(), dq.tolist()) == ([0, 0], [20, 40])


@MODES
def test_a_parameter_that_is_passed_in_comes_back(mode):
    p = ms.Parameter(1.0)
    assert mode(lambda x: x)(p) is p


def test_a_recursion_returns_the_parameter_too():
    net = Pair()

    def deepest(n):
        return net.p if n == 0 else deepest(n - 1)

    assert ms.jit(deepest)(ms.Tensor(2)) is deepest(ms.Tensor(2)) is net.p
