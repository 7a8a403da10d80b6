"""What a record's few cases cannot show, for special functions, factors, sparse tensors and indices.

The expected values are mpmath's, NumPy's or closed forms.
"""

import math
import re

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import msnb as ms
from msnb import COOTensor, CSRTensor, Tensor, ops

X = np.random.default_rng(0).normal(size=(2, 5, 3))
BOTH_MODES = pytest.mark.parametrize("run", [lambda f: f, ms.jit], ids=["eager", "compiled"])


def wide(number):
    return Tensor(number, ms.float64)


@pytest.mark.parametrize(
    "ours, theirs, points",
    [
        (lambda a: ops.igamma(a, 2.0), lambda a: mp.gammainc(a, 0, 2, regularized=True), [1e-3, 0.5, 2, 40]),
        (lambda a: ops.igammac(a, 300.0), lambda a: mp.gammainc(a, 300, regularized=True), [0.1, 9, 290]),
        (lambda s: ops.zeta(s, 0.3), lambda s: mp.zeta(s, 0.3), [1.01, 2, 30]),
        (lambda b: ops.Betainc()(3.0, b, 0.25), lambda b: mp.betainc(3, b, 0, 0.25,
        regularized=True), [0.01, 2, 60]), (ops.bessel_i1, lambda x: mp.besseli(1, x), [0, -3, 50]),
        (ops.bessel_j1, lambda x: mp.besselj(1, x), [0, -3, 50]),
        (ops.bessel_i0e, lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [-3, 900]),
        (ops.bessel_k1e, lambda x: mp.besselk(1, x) * mp.exp(x), [0.1, 4]),
        (ops.digamma, mp.digamma, [-1.5, 1e-3, 1e4]),
    ],
)  # fmt: skip
def test_two_derivatives_keep_their_digits(ours, theirs, points):
    slopes = ms.grad(ours)(wide(points)), ms.grad(ms.grad(ours))(wide(points))
    with mp.workdps(30):
        for order, (found, tolerance) in enumerate(zip(slopes, (1e-8, 1e-5)), 1):
            expected = [float(mp.diff(theirs, point, order)) for point in points]
            assert_allclose(found.asnumpy(), expected, rtol=tolerance, atol=1e-300 if all(points) else 1e-12)


def test_the_slope_of_igamma_is_right_at_the_ends():
    by_a, by_x = ms.grad(ops.igamma, (0, 1))(wide([1, 2, 2]), wide([0, 0, math.inf]))
    assert (by_a.tolist(), by_x.tolist()) == ([0, 0, 0], [1, 0, 0])


def test_a_masked_element_makes_no_nan_in_a_running_logsumexp():
    x = Tensor([-math.inf, 1000, -math.inf, 1000])
    assert ms.grad(lambda x: ops.logcumsumexp(x, 0)[1:].sum())(x).tolist() == [0, 2.5, 0, 0.5]


def test_ldexp_needs_only_its_result_to_fit():
    assert ops.ldexp(Tensor(2.0**-100), Tensor(200)).item() == 2.0**100
    assert ops.ldexp(wide(2.0**-1000), Tensor(2000)).item() == 2.0**1000


def test_the_mean_of_gamma_draws_has_the_slope_of_the_distributions_mean():
    ms.set_seed(0)
    slope = ms.grad(lambda alpha: ops.gamma((2000,), alpha, 2.0).mean())(Tensor(3.0))
    assert slope.item() == pytest.approx(2, abs=0.06)


@BOTH_MODES
@pytest.mark.parametrize("matrices", [X, X.mT, X[..., [0, 1, 1]]], ids=["tall", "wide", "singular"])
def test_full_factors_are_orthogonal_and_give_the_matrix_back(run, matrices):
    s, u, v = (each.asnumpy() for each in run(lambda x: ops.svd(x, full_matrices=True))(Tensor(matrices)))
    assert_allclose(u[..., :3] * s[:, None] @ v[..., :3].mT, matrices, atol=1e-12)
    for factor, order in zip((u, v), matrices.shape[1:]):
        assert_allclose(factor.mT @ factor, [np.eye(order)] * 2, atol=1e-12)


@pytest.mark.parametrize("align", ["RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"])
@pytest.mark.parametrize("k", [(-2, 1), (1, 2), (-4, -1), (0, 0)])
def test_a_band_goes_back_where_it_came_from(align, k):
    band = ops.matrix_diag_part(Tensor(X), k, 7, align)
    assert_allclose(ops.matrix_diag(band, k, 5, 3, 0, align).asnumpy(), np.triu(np.tril(X, k[1]), k[0]))


@BOTH_MODES
def test_sparse_tensors_go_in_and_out_of_functions_and_have_gradients(run):
    matrix, column = CSRTensor([0, 2, 3], [0, 2, 1], Tensor([1.0, 2, 3]), (2, 3)), Tensor([[4.0], [5], [6]])
    doubled = run(lambda x: (x + x).to_coo())(matrix)
    assert isinstance(doubled, COOTensor) and doubled.to_dense().tolist() == [[2, 0, 4], [0, 6, 0]]
    by_matrix, by_column = run(ms.grad(lambda x, y: x.mv(y).sum(), (0, 1)))(matrix, column)
    assert (by_matrix.values.tolist(), by_column.tolist()) == ([4, 6, 5], [[1], [3], [2]])
    assert by_matrix.to_dense().tolist() == [[4, 0, 6], [0, 5, 0]]


def test_a_long_convolution_is_taken_in_parts(monkeypatch):
    monkeypatch.setattr("msnb.numpy.signals.MAX_PRODUCTS", 12)
    a, v = X.ravel(), X[0, :, 0]
    assert_allclose(ms.numpy.convolve(a, v).asnumpy(), np.convolve(a, v))


@BOTH_MODES
@pytest.mark.parametrize(
    "call, words",
    [
        (lambda x: ops.quantile(x, 1.5), "between 0 and 1"),
        (lambda x: x.masked_scatter(x > 0, x[:1]), "fewer elements"),
        (lambda x: ops.SegmentSum()(x, Tensor([1, 0, 1])), "must rise"),
        (lambda x: ops.gamma((3,), -x, 1.0), "`alpha` must be"),
        (lambda x: x.bernoulli(), "between 0 and 1"),
        (lambda x: x.take(Tensor([3]), mode="raise"), "out of bounds"),
        (lambda x: x.repeat_interleave(Tensor([1, 1, 2]), output_size=3), "output_size"),
        (lambda x: COOTensor(Tensor([[0], [1], [-1]]), x, (3,)).to_dense(), "index -1 is out of range"),
        (lambda x: CSRTensor([0, 1, 2], [0, 1, 2], x, (2, 3)).to_dense(), "`indptr` must rise"),
        (lambda x: ms.numpy.pad(x, 1, "edge", constant_values=2), "not for the mode 'edge'"),
        (lambda x: ops.Assert(2)(x.sum() < 0, [x]), "[1. 2.]"),
        (lambda x: ms.mint.rand(2, device="abacus"), "`device` must be"),
    ],
)
def test_bad_input_is_refused(run, call, words):
    with pytest.raises((ValueError, IndexError, RuntimeError), match=re.escape(words)):
        run(call)(Tensor([1.0, 2, 3]))
