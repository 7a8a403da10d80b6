"""Many sizes get one graph, and a size that comes often gets its own."""

import math

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.compiler.cache import WARN_AT

pytestmark = pytest.mark.filterwarnings("ignore::msnb.RecompileWarning")
SIZES = [*range(2, 42)]


def rows(count, width=3):
    return Tensor(np.random.default_rng(count).normal(size=(count, width)), ms.float32)


def test_training_on_forty_batch_sizes_compiles_a_few_times_and_gives_what_eager_mode_gives():
    def losses(mode):
        ms.set_context(mode=mode)
        ms.set_seed(0)
        net = nn.SequentialCell(nn.Dense(3, 8), nn.BatchNorm1d(8), nn.Dropout(p=0.2), nn.Dense(8, 4))
        loss = nn.WithLossCell(net, nn.CrossEntropyLoss())
        step = nn.TrainOneStepCell(loss, nn.Momentum(net.trainable_params(), 0.01, 0.9)).set_train()
        return step, [step(rows(n), ops.arange(n) % 4).item() for n in SIZES + SIZES[::-1]]

    step, compiled = losses(ms.GRAPH_MODE)
    assert ms.cache_info(step).compilations == WARN_AT + 1
    assert ms.cache_info(step).reasons[-1] == "the sizes of its arguments keep changing"
    np.testing.assert_allclose(compiled, losses(ms.PYNATIVE_MODE)[1], rtol=1e-3)


def unstacked(x):
    return sum(ops.unstack(x))


def by_size(x):
    return x.sum(0) if len(x) > 20 else 0


def with_python(x):
    return x.sum(0) / math.comb(len(x), 2)


@pytest.mark.parametrize("function", [unstacked, by_size, with_python])
def test_code_that_needs_the_size_keeps_a_graph_for_each(function):
    f, sizes = ms.jit(function), range(2, 36)
    for n in [*sizes, *sizes]:
        actual, expected = f(rows(n)), function(rows(n))
        assert type(actual) is type(expected)
        np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), rtol=1e-4, atol=1e-5)
    assert ms.cache_info(f).compilations == len(sizes)


def paired_if_even(x):
    try:
        return x.reshape(2, -1, 3).sum(0)
    except ValueError:
        return x


@pytest.mark.parametrize(
    "function",
    [
        paired_if_even,
        lambda x: x * 2 ** (12 - len(x)),
        lambda x: ops.cross(x, x * x),
        lambda x: np.cov(x[1:]),
        lambda x: ms.numpy.cross(x[:3, 0], x[:3, 1]),
    ],
)
def test_a_late_size_that_means_something_else_gets_its_meaning(function):
    f = ms.jit(function)
    for n in [*range(4, 16), 3, 2]:
        np.testing.assert_allclose(f(rows(n)).asnumpy(), function(rows(n)).asnumpy(), atol=1e-5, strict=True)


def test_a_declared_size_that_means_something_else_is_an_error():
    f = ms.jit(lambda x: ops.cross(x, x * x), input_signature=Tensor(shape=[None, 3], dtype=ms.float32))
    np.testing.assert_allclose(f(x := rows(4)).asnumpy(), np.cross(x.asnumpy(), x.asnumpy() ** 2), atol=1e-5)
    with pytest.raises(ValueError, match="Give `dim`"):
        f(rows(3))


@pytest.fixture
def general():
    f = ms.jit(lambda x, y: ((x * y).sum(1) / len(x)).sum())
    for n in SIZES[:12]:
        f(rows(n), rows(n))
    assert ms.cache_info(f).compilations == WARN_AT + 1
    return f


def test_sizes_that_disagree_are_still_the_compilers_to_judge(general):
    with pytest.raises(ms.CompileError, match="20, 3"):
        general(rows(20), rows(21))
    assert general(ops.ones((1, 3)), ops.ones((5, 3))).item() == 15
    assert general(ops.ones((4, 7)), ops.ones((4, 7))).item() == 7


def test_explain_still_shows_the_graph_for_the_sizes_given(general):
    assert ms.explain(general, rows(30), rows(30)).graph.params[0].type.shape == (30, 3)


def test_what_the_general_graph_read_is_still_checked():
    scale = 2
    f = ms.jit(lambda x: x.sum() * scale)
    assert [f(ops.ones(n)).item() for n in SIZES] == [2 * n for n in SIZES]
    scale = 3
    assert [f(ops.ones(n)).item() for n in SIZES] == [3 * n for n in SIZES]
    assert ms.cache_info(f).compilations == WARN_AT + 2


def test_a_declared_size_that_comes_often_gets_native_code(monkeypatch):
    monkeypatch.setattr("msnb.backends.work.COMPILING_A_GRAPH", 1_000_000)
    f = ms.jit(lambda x: ops.tanh(x * 2).sum(), input_signature=Tensor(shape=[None, 100], dtype=ms.float32))
    x, cache = rows(1000, 100), ms.cache_info(f)
    results = [f(x).item() for _ in range(40)]
    np.testing.assert_allclose(results, np.tanh(2.0 * x.asnumpy()).sum(dtype=float), atol=1e-2)
    assert list(cache.reasons) == ["first call", "these sizes come often"]
    assert "native_1" in cache.entries[0].compilation.code
    assert f(ops.zeros((7, 100))).item() == 0 and cache.compilations == 2
    with pytest.raises(ValueError, match="declared as"):
        f(ops.zeros((7, 3)))
