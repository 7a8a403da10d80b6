"""Bad input, edge points, and what the comparison with peers cannot cover."""

import math
import re

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, mint, ops

X, IMAGE = ops.ones((2, 3)), ops.ones((1, 2, 4, 4))


def both_ways(function):
    return function, ms.jit(function)


@pytest.mark.parametrize("label", [-1, 3])
@pytest.mark.parametrize(
    "function",
    [
        lambda labels: ops.cross_entropy(X, labels),
        lambda labels: ms.mint.nn.functional.one_hot(labels, 3),
        lambda labels: ops.embedding(labels, X.T),
    ],
)
def test_a_label_out_of_range_is_named(function, label):
    for version in both_ways(function):
        with pytest.raises(IndexError, match=f"{label} is out of range.* less than 3"):
            version(Tensor([0, label]))


@pytest.mark.parametrize(
    "function, kind, message",
    [
        (lambda: ops.conv2d(IMAGE, ops.ones((1, 3, 2, 2))), ValueError, "2 channels"),
        (lambda: ops.conv2d(IMAGE, ops.ones((1, 2, 5, 5))), ValueError, "does not fit"),
        (lambda: ops.conv2d(IMAGE, IMAGE, padding=1), ValueError, 'pad_mode="pad"'),
        (lambda: ops.conv2d(IMAGE, IMAGE, stride=0), ValueError, "`stride`"),
        (lambda: ops.Conv2D(1, 3)(IMAGE, IMAGE), ValueError, "kernel_size"),
        (lambda: ops.Conv2D(1, 3, strides=2), TypeError, "strides"),
        (lambda: ops.cross_entropy(X, Tensor([0, 1, 2])), ValueError, "labels"),
        (lambda: ops.cross_entropy(X, Tensor([0.0, 1.0])), ValueError, "probabilities"),
        (lambda: ops.mse_loss(X, X, "average"), ValueError, "`reduction`"),
        (lambda: ops.dropout(X, 1.5), ValueError, "between 0 and 1"),
        (lambda: ops.gather(X, Tensor([3]), 1), IndexError, "3"),
        (lambda: ops.gather(X, Tensor([True, False]), 0), TypeError, "integers"),
        (lambda: ops.topk(X, 4), ValueError, "do not fit"),
        (lambda: ops.split(X, [1, 1], 1), ValueError, "cannot split"),
        (lambda: ops.einsum("ij,ij->k", X, X), ValueError, "come from an input"),
        (lambda: ops.einsum("ij,ji", X, X), ValueError, "different sizes"),
        (lambda: ops.inverse(X), ValueError, "square"),
        (lambda: ops.qr(X, "raw"), ValueError, "`mode` must be"),
        (lambda: ops.multinomial(-X, 1), ValueError, "none negative"),
        (lambda: ops.randint(3, 3, (1,)), ValueError, "low bound"),
        (lambda: X.sum(axis=0, dim=1), TypeError, "two names"),
        (lambda: ops.conv4d, AttributeError, "nearest that it has is `conv"),
        (lambda: ops.Conv4D, AttributeError, "nearest that it has is `Conv"),
        (lambda: mint.softmaxx, AttributeError, "`softmax`"),
        (lambda: ms.numpy.busday_count, AttributeError, "has no `busday_count`"),
    ],
)
def test_bad_input_is_refused_in_both_modes(function, kind, message):
    for version in both_ways(function):
        with pytest.raises(kind, match=re.escape(message)):
            version()


@pytest.mark.parametrize(
    "function, point, first, second",
    [
        (lambda x: x**2, 0, 0, 2),
        (lambda x: x ** (x * 0 + 1), 0, 1, None),
        (lambda x: ops.softplus(x), 0, 1 / 2, 1 / 4),
        (lambda x: ops.softplus(x), 1000, 1, 0),
        (lambda x: ops.logsigmoid(x), -1000, 1, 0),
        (lambda x: ops.elu(x), 1000, 1, 0),
        (lambda x: ops.sigmoid(x), -1000, 0, 0),
        (lambda x: ops.sinc(x), 0, 0, -(math.pi**2) / 3),
        (lambda x: ops.norm(x[None]), 0, 0, None),
        (lambda x: ops.cumprod(ops.stack([x, x + 3, x]), 0)[2], 0, 0, 6),
        (lambda x: ops.det(ops.eye(2) * x + 1), 0, 2, 2),
        (lambda x: ops.binary_cross_entropy(x, Tensor(0.0)), 0, 1, 1),
        (lambda x: ops.binary_cross_entropy_with_logits(x, Tensor(1.0)), 0, -1 / 2, 1 / 4),
        (lambda x: ops.cross_entropy(ops.stack([x, x * 0, x - math.inf]), Tensor(0)), 0, -1 / 2, 1 / 4),
    ],
)
def test_edge_points_get_their_derivatives(function, point, first, second):
    for version in both_ways(function):
        for expected in first, second:
            version = ms.grad(version)
            derivative = float(version(Tensor(float(point))))
            assert math.isfinite(derivative) if expected is None else derivative == pytest.approx(expected)


def test_batch_norm_moves_its_running_statistics():
    def train(x):
        return ops.batch_norm(x, mean, variance, training=True)

    for version in both_ways(train):
        mean, variance = Parameter(ops.zeros(1)), Parameter(ops.ones(1))
        version(Tensor([[0.0], [3.0]]))
        assert [float(mean), float(variance)] == pytest.approx([0.1 * 1.5, 0.9 + 0.1 * 4.5])


def changed_in_place(x, p):
    same, untouched = ops.dropout(x, training=False), x.reshape(2)
    same.add_(1).mul_(2)
    p.clamp_(max=0.5)
    return same, untouched, x


def test_in_place_methods_change_one_object():
    for version in both_ways(changed_in_place):
        p = Parameter([0.0, 1.0])
        assert [each.tolist() for each in version(Tensor([1.0, 2.0]), p)] == [[4, 6], [1, 2], [1, 2]]
        assert p.tolist() == [0, 0.5]


def test_the_compiler_knows_which_values_are_constants():
    @ms.jit
    def ask(x, n):
        return ops.isconstant((n, x.shape)), ops.isconstant([n, x]), ops.scalar_cast(x.item(), ms.int32)

    assert ask(Tensor(2.5), 3) == (True, False, 2)


def test_float16_is_averaged_without_overflow():
    assert float(ops.full((70_000,), 2, dtype=ms.float16).mean()) == 2


def test_factors_multiply_back():
    a = Tensor(np.random.default_rng(0).normal(size=(4, 3)))
    (s, u, v), (q, r), gram = ops.svd(a), ops.qr(a), a.T @ a
    for product in u * s @ v.T, q @ r, ops.cholesky_solve(gram @ a.T, ops.cholesky(gram, True), True).T:
        np.testing.assert_allclose(product, a)


def test_bucketize_counts_the_boundaries_below():
    assert ops.bucketize(Tensor([0.0, 1.0, 5.0]), [1.0, 2.0], right=True).tolist() == [0, 1, 2]


@pytest.mark.parametrize("module", [ops, mint, mint.nn.functional, ms.numpy])
def test_every_listed_name_exists_once(module):
    assert len(set(module.__all__)) == len(module.__all__)
    assert all(hasattr(module, name) for name in module.__all__)


def test_identity_keeps_a_tuple_of_gradients_apart():
    assert [each.tolist() for each in ops.identity((Tensor([1.0, 2.0]), Tensor(3.0)))] == [[1, 2], 3]


def test_one_hot_takes_a_negative_label_for_padding():
    assert ops.one_hot(Tensor([1, -1]), 2).tolist() == [[0, 1], [0, 0]]
    with pytest.raises(IndexError, match="label 2 is out of range"):
        ms.jit(ops.one_hot)(Tensor([2, -1]), 2)
    with pytest.raises(IndexError, match="label -1 is out of range"):
        ops.cross_entropy(ops.ones((1, 2)), Tensor([-1]), label_smoothing=0.1)


def test_pad_takes_a_pair_for_each_axis_as_in_mindspore_1():
    x, pairs = np.arange(6).reshape(2, 3), ((1, 0), (0, 2))
    assert ops.pad(Tensor(x), paddings=pairs).tolist() == np.pad(x, pairs).tolist()
    with pytest.raises(ValueError, match="one for each axis"):
        ops.pad(Tensor(x), pairs[:1])


@pytest.mark.parametrize("side", ["left", "right"])
def test_nan_is_searched_for_at_the_end_of_each_row(side):
    rows, values = np.array([[1, 2, 3], [1, 2, np.nan]]), np.array([[np.nan, 2], [np.nan, 2]])
    found = ops.searchsorted(Tensor(rows), Tensor(values), side=side)
    assert found.tolist() == [np.searchsorted(*pair, side).tolist() for pair in zip(rows, values)]
