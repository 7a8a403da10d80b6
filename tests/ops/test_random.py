import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, mint, ops
from msnb.notebook import graph_mode
from msnb.ops.random import Generator, get_rng_state, set_rng_state


def draws(x):
    ops.rand(1)  # unused, but it still moves the stream on
    total = ops.dropout(x) + ops.randn(4) + ops.randint(0, 9, (4,))
    while total.sum() < 40:
        total = total + ops.rand(4) * 5
    return total + ops.randperm(4) + ops.rand(4, seed=3)


def three_calls(function, seed):
    ms.set_seed(seed)
    return np.array([function(ops.ones(4)).asnumpy() for _ in range(3)])


def test_a_seed_gives_the_same_numbers_in_every_mode_and_each_call_gives_new_ones():
    eager = three_calls(draws, 7)
    assert len(np.unique(eager)) == eager.size and ms.get_seed() == 7
    assert not np.allclose(eager, three_calls(draws, 8))
    for level in "O0", "O1":
        np.testing.assert_allclose(three_calls(ms.jit(draws, jit_level=level), 7), eager, rtol=1e-6)


def dropped_sum(x):
    return ops.dropout(x, 0.75).sum()


@pytest.mark.parametrize("function", [dropped_sum, ms.jit(dropped_sum)])
def test_the_gradient_of_dropout_uses_the_mask_of_the_forward_pass(function):
    ms.set_seed(0)
    value, gradient = ms.value_and_grad(function)(ops.arange(2000.0))
    assert set(gradient.tolist()) == {0, 4} and float(gradient.mean()) == pytest.approx(1, abs=0.15)
    assert float(value) == float((gradient * ops.arange(2000.0)).sum())


def test_the_state_can_be_saved_and_a_generator_has_its_own():
    state = get_rng_state()
    first = ops.rand(3).tolist()
    set_rng_state(state)
    mint.rand(3, generator=Generator().manual_seed(1))
    assert ops.rand(3).tolist() == first


@pytest.mark.parametrize(
    "draw, mean, variance",
    [
        (lambda n: ops.rand(n), 1 / 2, 1 / 12),
        (lambda n: ops.rand(n, dtype=ms.float16), 1 / 2, 1 / 12),
        (lambda n: ops.normal((n,), 3, 2), 3, 4),
        (lambda n: ops.uniform((n,), Tensor(-1.0), Tensor(3.0)), 1, 16 / 12),
        (lambda n: mint.randint(4, (n,)), 1.5, 1.25),
        (lambda n: ops.bernoulli(ops.zeros(n), 0.2), 0.2, 0.16),
        (lambda n: ops.multinomial(Tensor([1.0, 0, 3]), n), 1.5, 0.75),
        (lambda n: mint.multinomial(Tensor([[1.0, 0, 3]]).tile((n, 1)), 2)[:, 0], 1.5, 0.75),
        (lambda n: ops.random_categorical(Tensor([[1.0, 0, 3]]).log(), n), 1.5, 0.75),
        (lambda n: ops.gumbel_softmax(Tensor([[1.0, 3]]).log().tile((n, 1)), hard=True)[:, 1], 0.75, 3 / 16),
    ],
)
def test_distributions_have_their_moments(draw, mean, variance):
    ms.set_seed(0)
    sample = draw(20_000).asnumpy().astype(float)
    assert sample.mean() == pytest.approx(mean, abs=4 * (variance / sample.size) ** 0.5)
    assert sample.var() == pytest.approx(variance, rel=0.05)


def test_a_shuffle_keeps_every_element():
    shuffled = ops.shuffle(ops.arange(50)).tolist()
    assert shuffled != sorted(shuffled) == list(range(50))


def seeded(x, seed):
    ms.set_seed(seed)
    return x + ops.rand(4) + ops.rand(4, seed=918) + np.random.rand()


def seeded_in_a_loop(x, seed):
    while x.sum() < 12:
        ms.manual_seed(seed)
        x, seed = x + ops.rand(4), seed + 1
    return x


def seeded_on_one_path(x, seed):
    if x.sum() > 2:
        ms.set_seed(seed)
    return ops.rand(4) + np.random.rand()


@pytest.mark.parametrize("function", [seeded, seeded_in_a_loop])
def test_a_seed_that_compiled_code_sets_holds_on_each_call(function):
    compiled = ms.jit(function)
    calls = [compiled(ops.ones(4), 11).asnumpy() for _ in range(4)]
    np.testing.assert_allclose(calls, [function(ops.ones(4), 11).asnumpy()] * 4, rtol=1e-6)


def test_get_seed_sees_what_each_compiled_call_set():
    compiled = ms.jit(seeded)
    for _ in range(2):
        ms.set_seed(0)
        compiled(ops.ones(4), 5)
        assert ms.get_seed() == 5


def test_a_seed_on_a_path_that_does_not_run_is_not_set():
    def calls(function):
        ms.set_seed(1)
        return [function(x, 2).asnumpy() for x in (ops.zeros(4), ops.zeros(4), ops.ones(4), ops.zeros(4))]

    np.testing.assert_allclose(calls(ms.jit(seeded_on_one_path)), calls(seeded_on_one_path), rtol=1e-6)


@pytest.mark.parametrize(
    "source",
    [
        "ms.set_seed(3)\nnet = ms.nn.Dense(4, 1)\nnet(x + ops.rand(4))",
        "def seed():\n    np.random.seed(3)\n    ms.set_seed(3)\nseed()\nnet = ms.nn.Dense(4, 1)\nnet(x)",
        "ms.set_seed(3)\np = ms.Parameter(ops.rand(4))\np * x",
        "ms.set_seed(3)\na = ops.rand(4)\nms.set_seed(3)\na - ops.rand(4)",
        "a = ops.rand(4)\nms.set_seed(3)\nnet = ms.nn.Dense(4, 1)\nnet(ops.rand(4))",
        "y = x\nfor i in range(3):\n    ms.set_seed(i)\n    y = y + ops.rand(4)\ny",
        "y = seeded(x, 3)\ny",
        "seeded(x, 3)",
    ],
)
def test_a_seed_in_a_graph_cell_comes_before_what_follows_it(source):
    names = {"ms": ms, "np": np, "ops": ops, "seeded": seeded, "x": ops.ones(4)}
    *statements, last = source.split("\n")
    exec("\n".join(statements), names)
    expected = eval(last, names)
    np.testing.assert_allclose(graph_mode(source, names).run().value, expected, rtol=1e-6)
