import pytest
from helpers import assert_compiles_like_python, ops_of

import msnb as ms
from msnb import Parameter, Tensor, ops


def fib(n):
    if n < 2:
        return n
    return fib(n - 1) + fib(n - 2)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def ackermann(m, n):
    if m == 0:
        return n + 1
    if n == 0:
        return ackermann(m - 1, n + 1)
    return ackermann(m - 1, ackermann(m, n - 1))


def ping(n, x):
    if n <= 0:
        return x
    return pong(n - 1, x + 1) + ping(n - 2, x)


def pong(n, x):
    if n <= 0:
        return -x
    return pong(n - 1, x * 2) + ping(n - 1, x)


def collatz(n, steps=0):
    if n == 1:
        return {"steps": steps, "last": n}
    return collatz(n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1)


def countdown(n):
    def step(k):
        if k > 0:
            print(k, n)
            step(k - 1)

    step(n)


def needs_its_depth(x, depth=2):
    if depth == 0 or x > 5:
        return x
    return needs_its_depth(x + len("ab"[:depth]) + ops.ones(depth).sum(depth * 0), depth - 1)


@pytest.mark.parametrize(
    ("function", "calls"),
    [
        (fib, [(0,), (9,)]),
        (is_even, [(6,), (7,)]),
        (ackermann, [(2, 2), (0, 3)]),
        (ping, [(5, 1.0), (0, 2.0)]),
        (collatz, [(6,), (1,)]),
        (countdown, [(3,), (0,)]),
        (needs_its_depth, [(0.0,), (4.0,)]),
    ],
)
def test_recursion_gives_what_python_gives(function, calls):
    assert_compiles_like_python(function, *(tuple(map(Tensor, args)) for args in calls))


def test_one_graph_serves_every_depth():
    def depth_of(n):
        return n * 0 if n == 0 else 1 + depth_of(n - 1)

    compiled = ms.jit(depth_of)
    assert [compiled(Tensor(n)).item() for n in (5000, 0, 3, 5000)] == [5000, 0, 3, 5000]
    assert ms.cache_info(compiled).compilations == 1
    assert ops_of(ms.explain(compiled, Tensor(1)).graph).count("call") == 2


@pytest.mark.parametrize("level", ["O0", "O1"])
def test_recursion_that_never_ends_is_stopped_at_its_line(level, monkeypatch):
    monkeypatch.setattr("msnb.backends.calls.MAX_CALL_DEPTH", 300)

    def down(n):
        return n if n == 0 else down(n - 1)

    with pytest.raises(RecursionError, match="more than 300 calls deep") as caught:
        ms.jit(down, jit_level=level)(Tensor(-1))
    assert caught.value.source.text == "down(n - 1)"


def test_derivatives_of_any_order_through_recursion(mode):
    def power(x, n):
        return 1.0 if n == 0 else x * power(x, n - 1)

    function = power
    for expected in (4 * 2**3, 12 * 2**2, 24 * 2):
        function = ms.grad(function)
        assert function(Tensor(2.0), Tensor(4)).item() == expected


def test_recursion_reads_and_writes_parameters_in_order(mode):
    p = Parameter(Tensor(1.0))

    def f(x, n):
        if n == 0:
            return x
        before = p * x
        ops.assign(p, p * 2)
        return before + f(x, n - 1)

    assert [each.item() for each in ms.grad(f, 0, p)(Tensor(5.0), Tensor(3))] == [1 + 2 + 4 + 1, 15]
    assert p.item() == 8


def test_an_unused_nan_inside_a_recursion_stays_out_of_the_second_derivative(mode):
    def f(x, n):
        other = x * x * x if n == 0 else f(x, n - 1)
        root = ops.sqrt(x) * other
        return root if x > 0 else other

    assert ms.grad(ms.grad(f))(Tensor(-2.0), Tensor(2)).item() == 6 * -2
