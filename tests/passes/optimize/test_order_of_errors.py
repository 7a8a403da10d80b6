"""Of two operations that would both fail, a compiled call reports the one that Python meets first."""

import pytest

import msnb as ms
from msnb import ops


def divides_first(v, n):
    quotient = 7 // (n - 3)
    return v[n] + quotient


def indexes_first(v, n):
    picked = v[n]
    return 7 // (n - 3) + picked


def divides_for_nothing(v, n):
    _ = 7 % (n - 3)
    return ops.sin(ops.gather(v, n, 0))


@pytest.mark.parametrize("level", [None, "O1"])
@pytest.mark.parametrize(
    ("function", "error"),
    [
        (divides_first, ZeroDivisionError),
        (indexes_first, IndexError),
        (divides_for_nothing, ZeroDivisionError),
    ],
)
def test_the_first_error_is_the_one_that_is_raised(function, error, level):
    arguments = ms.Tensor([1.0, 2.0]), ms.Tensor(3)
    with pytest.raises(error):
        function(*arguments)
    with pytest.raises(error) as caught:
        (ms.jit(function, jit_level=level) if level else ms.jit(function))(*arguments)
    assert caught.value.source.line == function.__code__.co_firstlineno + 1
