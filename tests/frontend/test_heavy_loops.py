"""A `for` that changes sizes or Python numbers is unrolled, unless that would make too many nodes."""

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, ops


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr("msnb.frontend.syntax.loops.MOST_NODES_UNROLLED", 300)


def decode(cache, steps):
    for step in range(steps):
        place = step + 2
        for layer in range(3):
            new = ops.tanh(cache.mean(0, True) * place + layer)
        cache = ops.cat([cache, new])
    return cache


def has_loop(function, *args):
    return any(node.repeats for node in ms.explain(function, *args).graph.nodes())


@pytest.mark.parametrize(("steps", "stays"), [(18, False), (40, True)])
def test_a_growing_cache(steps, stays, monkeypatch):
    monkeypatch.setattr("msnb.frontend.syntax.loops.MOST_NODES_UNROLLED", 600)
    x, total = Tensor([[0.1, -0.7], [0.2, 0.3]]), lambda x: decode(x, steps).sum()
    assert has_loop(decode, x, steps) == stays
    np.testing.assert_allclose(ms.jit(decode)(x, steps).asnumpy(), decode(x, steps).asnumpy(), rtol=1e-5)
    np.testing.assert_allclose(ms.jit(ms.grad(total))(x).asnumpy(), ms.grad(total)(x).asnumpy(), rtol=1e-4)


def test_it_is_unrolled_after_all_if_what_follows_needs_the_size():
    def rows(x):
        return ops.unstack(decode(x, 40))

    assert len(ms.jit(rows)(ops.ones((2, 2)))) == 42 and not has_loop(rows, ops.ones((2, 2)))


def test_a_number_is_still_right_after_the_loop():
    def f(x):
        count = 0
        for _ in range(200):
            x, count = ops.sin(x) * 2, count + 3
        return x, count, [0, 1][count % 7 == 5]

    assert ms.jit(f)(Tensor(1.0))[1:] == (600, 1) and has_loop(f, Tensor(1.0))
