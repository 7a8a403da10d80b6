"""Where a Tensor meets a Parameter or an array, and other ways in which two objects only seem alike."""

import math

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor


@pytest.mark.parametrize("use", [lambda b: b.mean(), lambda b: b.max(0), lambda b: b.nonzero()])
def test_a_method_that_differs_for_an_array_is_refused_where_it_may_be_one(use):
    def f(a, x):
        return use(a if x[0] > 0 else x)

    with pytest.raises(ms.CompileError, match="may be either"):
        ms.jit(f)(np.array([2, 1]), Tensor([1, 2]))


def test_an_array_can_start_a_loop_of_tensors():
    def f(x):
        h = np.zeros(2, "f4")
        while h.sum() < 5:
            h = h + x
        h /= 2
        return h.max(), h.mean()

    assert [each.item() for each in ms.jit(f)(Tensor([1.0, 2.0]))] == [2, 1.5]


def test_an_update_that_writes_on_only_some_paths_is_refused():
    def f(first, x):
        q = first if x[0] > 0 else x
        q += 1
        return q

    for first in ms.Parameter(Tensor([1.0])), np.ones(1, "f4"):
        with pytest.raises(ms.CompileError, match="some paths"):
            ms.jit(f)(first, Tensor([1.0]))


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
