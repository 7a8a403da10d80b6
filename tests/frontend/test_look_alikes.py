"""Objects that only seem alike: a clone and a Tensor, a NaN and itself, the two zeros."""

import math

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor


@pytest.mark.parametrize("run", [lambda f: f, ms.jit])
def test_an_update_writes_a_clone_and_a_row_of_a_parameter(run):
    p = ms.Parameter(Tensor([1, 2]))

    def f():
        q = r = p.clone()
        q += 1
        return r * 1

    def set_a_bit(row):
        row |= 4
        return row * 1

    assert run(f)().tolist() == [2, 3]
    assert run(ms.vmap(set_a_bit))(p).tolist() == p.tolist() == [5, 6]


def test_a_list_contains_its_own_item_though_that_is_nan():
    assert ms.jit(lambda x: x in [x])(Tensor(math.nan))


def test_constants_that_are_only_equal_get_graphs_of_their_own():
    f = ms.jit(lambda x, zero: x * math.copysign(1, zero.real))
    for zero, negative in (np.float32(0), -np.float32(0)), (0j, -0j):
        assert (f(Tensor(1), zero).item(), f(Tensor(1), negative).item()) == (1, -1)
