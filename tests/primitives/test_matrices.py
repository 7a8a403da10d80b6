"""Linear algebra where singular values or eigenvalues are equal, zero, or left out."""

import numpy as np
import pytest
import scipy.linalg

import msnb as ms
from msnb import Tensor, ops

pytestmark = pytest.mark.filterwarnings("error:a derivative goes through")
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

    with pytest.warns(RuntimeWarning, match="further columns of a full SVD"):
        assert_has_two_derivatives(projector, projector, noise(2, 5, is_complex=True))


def test_a_full_svd_does_not_warn_of_columns_that_are_unused_or_leave_no_choice(mode, recwarn):
    ms.grad(lambda a: np.linalg.svd(a)[0][:, :2].sum() + np.linalg.svd(a[:3])[0].sum())(noise(4, 2))
    assert not recwarn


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
    np.testing.assert_allclose(ms.jvp(lambda a: (values(a) ** 2).sum().real, Tensor(a), Tensor(a))[1], 18)


def by_eigh(a):
    w, v = np.linalg.eigh(a)
    return (v * np.log(w) @ v.T)[0, 1]


def by_eig(a):
    w, v = ops.eig(a)
    return (v * w @ ops.inverse(v))[0, 1].real


def by_svd(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return (u * s @ vh)[2, 1]


def through_a_gradient(a):
    return ms.grad(lambda a: (np.linalg.eigvalsh(a) ** 2).sum())(a)[1, 0]


@pytest.mark.parametrize("mode", [lambda f: f, ms.jit])
@pytest.mark.parametrize("derivative", [ms.grad, lambda f: lambda a: ms.jvp(f, a, a * 0 + 1)])
@pytest.mark.parametrize(
    "loss, repeated",
    [
        (by_eigh, np.eye(3)),
        (by_eig, np.eye(3)),
        (by_svd, np.eye(3)),
        (by_svd, np.eye(3, 2) * [1, 0]),  # the second left vector could be any that is normal to the first
        (through_a_gradient, np.eye(3)),
    ],
)
def test_a_derivative_through_the_vectors_of_equal_values_says_so(mode, derivative, loss, repeated):
    run = mode(derivative(loss))
    run(Tensor(np.eye(*repeated.shape) * np.arange(1, 1 + repeated.shape[1])))
    mode(loss)(Tensor(repeated))
    with pytest.warns(RuntimeWarning, match="equal eigenvalues") as caught:
        run(Tensor(repeated))
    assert {each.filename for each in caught} == {__file__}


@pytest.mark.parametrize("derivative", [ms.grad, lambda f: lambda a: ms.jvp(f, a, a * 0 + 1j)])
@pytest.mark.parametrize("vectors", [lambda a: np.linalg.eigh(a)[1], lambda a: np.linalg.svd(a)[0]])
def test_a_derivative_through_a_phase_that_a_small_element_fixes_says_so(derivative, vectors):
    run = derivative(lambda a: vectors(a).imag[1].sum())
    run(Tensor([[1, 0.5 - 0.5j], [0.5 + 0.5j, 3]]))
    with pytest.warns(RuntimeWarning, match="phase"):
        run(Tensor([[1, 1e-5 - 1e-5j], [1e-5 + 1e-5j, 3]]))


def test_values_that_differ_only_by_rounding_count_as_equal():
    """The projector on the space of the eigenvalue 2 is smooth, so finite differences give its gradient."""
    basis, weights, step = np.linalg.qr(noise(4, 4)).Q, noise(4, 4), noise(4, 4)
    a = basis * [1, 2, 2, 2] @ basis.T

    def loss(t):
        space = np.linalg.eigh(a + t * (step + step.T))[1][:, 1:]
        return (space @ space.T * weights).sum()

    with pytest.warns(RuntimeWarning):
        slope = ms.grad(loss)(Tensor(0, ms.float64))
    np.testing.assert_allclose(slope, (loss(1e-6) - loss(-1e-6)) / 2e-6, 1e-6)


@pytest.mark.parametrize("order", [2, 3])
def test_a_simple_eigenvalue_beside_a_defective_one(order):
    a = scipy.linalg.block_diag(np.eye(order, k=1), 5.0)
    gradient = ms.grad(lambda a: ops.eigvals(a).real.max())(Tensor(a))
    np.testing.assert_allclose(gradient, np.diag([0] * order + [1]), atol=1e-12)


def test_the_logarithm_of_a_real_matrix_is_not_made_real_in_silence():
    with pytest.raises(ValueError, match="complex dtype"):
        ops.MatrixLogarithm()(Tensor(np.diag([1.0, -1])))
