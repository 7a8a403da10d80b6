"""Linear algebra where singular values or eigenvalues are equal, zero, or left out."""

import numpy as np
import pytest
import scipy.linalg

import msnb as ms
from msnb import Tensor, ops

random = np.random.default_rng(0)


def noise(*shape, is_complex=False):
    return random.normal(size=shape) + (1j * random.normal(size=shape) if is_complex else 0)


def assert_has_two_derivatives(ours, theirs, a, h=1e-4):
    """Along one line, in each mode, against central differences of the peer's values."""
    step, weights = noise(*a.shape, is_complex=np.iscomplexobj(a)), noise(*theirs(a).shape, is_complex=True)

    def loss(t):
        return (ours(a + t * Tensor(step)) * weights).sum().real

    below, at, above = ((theirs(a + t * step) * weights).sum().real for t in (-h, 0, h))
    first, second = (above - below) / (2 * h), (above - 2 * at + below) / h**2
    zero = Tensor(0, ms.float64)
    np.testing.assert_allclose(loss(zero), at, 1e-9)
    np.testing.assert_allclose([ms.jit(ms.grad(loss))(zero), ms.jvp(loss, zero, zero + 1)[1]], first, 1e-4)
    np.testing.assert_allclose([ms.grad(ms.grad(loss))(zero), ops.derivative(loss, zero, 2)[1]], second, 1e-3)


@pytest.mark.parametrize("a", [np.eye(3), np.eye(4, 2), np.eye(2, 3) * 1j, noise(3, 2, is_complex=True)])
def test_the_pseudo_inverse_has_derivatives_where_singular_values_are_equal(a):
    assert_has_two_derivatives(ops.pinv, np.linalg.pinv, a)


def test_the_derivatives_of_the_pseudo_inverse_know_what_it_leaves_out():
    a = np.linalg.qr(noise(4, 3)).Q * [3, 2, 0.5] @ np.linalg.qr(noise(3, 3)).Q
    assert_has_two_derivatives(lambda a: ops.pinv(a, rtol=0.3), lambda a: np.linalg.pinv(a, 0.3), a)


def test_the_null_space_from_a_full_svd():
    def projector(a):
        null = np.linalg.svd(a)[2][2:]
        return null.conj().T @ null

    assert_has_two_derivatives(projector, projector, noise(2, 5, is_complex=True))


@pytest.mark.parametrize("a", [np.zeros((2, 2)), np.array([[1.0, 1], [0, 1]]), noise(3, 3) * 1e-9])
def test_the_exponential_has_derivatives_where_eigenvectors_have_none(a):
    assert_has_two_derivatives(ops.matrix_exp, scipy.linalg.expm, a)


@pytest.mark.parametrize("values", [ops.eigvals, np.linalg.eigvalsh, np.linalg.svdvals])
@pytest.mark.parametrize("dtype", [float, complex])
def test_a_loss_of_repeated_values_alone_has_its_gradient(values, dtype):
    """The sum of their squares is that of the elements."""
    a = np.diag([2, 2, 1]).astype(dtype)
    gradient = ms.grad(lambda a: (values(a) ** 2).sum().real)
    for run in gradient, ms.jit(gradient):
        np.testing.assert_allclose(run(Tensor(a)), 2 * a, atol=1e-12)


@pytest.mark.parametrize("order", [2, 3])
def test_a_simple_eigenvalue_beside_a_defective_one(order):
    a = scipy.linalg.block_diag(np.eye(order, k=1), 5.0)
    gradient = ms.grad(lambda a: ops.eigvals(a).real.max())(Tensor(a))
    np.testing.assert_allclose(gradient, np.diag([0] * order + [1]), atol=1e-12)


def test_the_logarithm_of_a_real_matrix_is_not_made_real_in_silence():
    with pytest.raises(ValueError, match="complex dtype"):
        ops.MatrixLogarithm()(Tensor(np.diag([1.0, -1])))
