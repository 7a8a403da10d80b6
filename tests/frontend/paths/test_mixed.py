"""A Python number that meets a tensor. The expected values are those of the same code, run eagerly."""

import numpy as np
import pytest
from helpers import ops_of

import msnb as ms
from msnb import Tensor, ops

W, HALF = Tensor([1.0, 2.0, 3.0]), Tensor(0.5)


def total_of(n, start=0):
    total = start
    while n > 0:
        total, n = total + W, n - 1
    return total


def decayed(n):
    h = 0
    while n > 0:
        h, n = h * HALF + W, n - 1
    return h + W


def recursive(n):
    return 0 if n <= 0 else W + recursive(n - 1)


def tiny(n):
    eps = 1e-9 if n == 0 else Tensor(1.0, ms.float16)
    return W * 0 / (W * 0 + eps)


def wide(n):
    scale = 0.1 if n == 0 else HALF
    return (Tensor([1.0], ms.float64) * scale - 0.1) * 1e9


def counted(n):
    i = 0
    while i < 5:
        i = i + n.astype(ms.int32) + 1
    return W * i


def rate(n):
    lr = 1
    while n > 0:
        lr, n = lr * 0.5, n - 1
    return W * (lr + 1)


def stored(n):
    table = ops.ones((2, 3))
    table[1] = total_of(n, 2)
    return table


RIGHT = [
    stored, lambda n: W * (2 if isinstance(total_of(n), Tensor) else 3),
    lambda n: W * (type(total_of(n)) is int),
    lambda n: total_of(n) + W, lambda n: (total_of(n, 1) / 4 - total_of(n - 1)) * W, decayed, tiny, wide,
    counted, lambda n: recursive(n) * W, rate, lambda n: ops.where(W > 1, total_of(n, 7), W),
]  # fmt: skip


@pytest.mark.parametrize("level", ["O0", "O1"])
@pytest.mark.parametrize("f", RIGHT)
def test_it_acts_as_that_number(f, level):
    for n in map(Tensor, range(3)):
        np.testing.assert_allclose(
            ms.jit(f, jit_level=level)(n).asnumpy(), f(n).asnumpy(), rtol=1e-6, strict=True
        )


def narrow(n):
    big = 100_000 if n == 0 else Tensor(3, ms.int32)
    return big * big + Tensor(0)


def small_half(n):
    eps = 1e-9 if n == 0 else Tensor(1.0, ms.float16)
    return eps * 1e4 + W


NEEDS_THE_PATH = [
    lambda n: (HALF + total_of(n)).sum(),
    lambda n: HALF * total_of(n, 2),
    lambda n: total_of(n, 1) + 1,
    lambda n: (HALF + recursive(n)).sum(),
    lambda n: ops.stack([total_of(n, 1.0) * HALF, total_of(n, 2.0) * HALF]),
    lambda n: Tensor([16777217], ms.int32) * (1 if n == 0 else 0.5),
    lambda n: ops.ones((HALF * total_of(n)).shape),
    lambda n: ops.ones_like(HALF * total_of(n)),
    narrow,
    small_half,
]


@pytest.mark.parametrize("f", NEEDS_THE_PATH)
def test_a_use_that_would_differ_fails_on_the_numbers_path_only(f):
    compiled = ms.jit(f)
    np.testing.assert_allclose(compiled(Tensor(2)).asnumpy(), f(Tensor(2)).asnumpy(), strict=True)
    with pytest.raises(ms.RunError, match="on one path and .* on another"):
        compiled(Tensor(0))


def test_handed_back_untouched_it_is_a_filled_tensor():
    assert ms.jit(total_of)(Tensor(0), 7).tolist() == [7, 7, 7]


@pytest.mark.parametrize("f", [decayed, lambda n: recursive(n) + W, rate])
def test_a_graph_that_needs_no_flag_has_none(f):
    graph = ms.explain(f, Tensor(1)).stages["parse"]
    assert "required" not in ops_of(graph) and "is_no_number" not in str(graph)


def test_the_gradient_is_checked_too():
    def f(loss, n):
        return (loss + total_of(n)).sum()

    assert float(ms.jit(ms.grad(f))(HALF, Tensor(1))) == 3
    with pytest.raises(ms.RunError, match="`total` is 0"):
        ms.jit(ms.grad(f))(HALF, Tensor(0))


def test_it_is_printed_as_that_number(capsys):
    def f(n):
        total, scale = total_of(n), 1 if n == 0 else 0.5
        print(total, scale, f"{total} {scale}")

    for n in 0, 1:
        ms.jit(f)(Tensor(n))
    assert capsys.readouterr().out == "0 1 0 1\n[1. 2. 3.] 0.5 [1. 2. 3.] 0.5\n"


def test_one_of_several_numbers_is_not_rounded_on_its_way_to_float64():
    def scaled(n, x):
        return x * (0.1 if n == 0 else 0.7 if n == 1 else HALF)

    assert ms.jit(scaled)(Tensor(2), Tensor([1.0], ms.float64)).tolist() == [0.5]
    with pytest.raises(ms.RunError, match="would differ"):
        ms.jit(scaled)(Tensor(0), Tensor([1.0], ms.float64))
