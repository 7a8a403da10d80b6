"""Complex numbers through the whole product. tests/primitives checks each rule by itself."""

import warnings

import numpy as np
import pytest
import scipy.fft
import scipy.linalg

import msnb as ms
from msnb import Parameter, Tensor, mint, nn, ops
from msnb.core.record import flops
from msnb.experimental import optim
from msnb.notebook import graph_check, graph_debug

random = np.random.default_rng(0)
Z, A = (random.normal(size=shape) + 1j * random.normal(size=shape) for shape in [(3,), (3, 3)])

both = pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "compiled"])


@pytest.mark.parametrize(
    "dtype, other, expected",
    [
        (ms.float32, 1j, ms.complex64), (ms.float64, 1j, ms.complex128), (ms.float16, 1e6j, ms.complex64),
        (ms.int64, 1j, ms.complex64), (ms.complex64, 2.5, ms.complex64),
        (ms.float16, np.complex64(1j), ms.complex64),
        (ms.complex64, Tensor([1], ms.float64), ms.complex128), (ms.complex64, Tensor(2j), ms.complex64),
    ],
)  # fmt: skip
@both
def test_promotion(dtype, other, expected, wrap):
    product = wrap(lambda x: x * other)(Tensor([2], dtype))
    assert (product.dtype, product.item()) == (expected, 2 * complex(other))


@both
def test_the_convention_for_gradients(wrap):
    """A step against the gradient goes downhill, and a complex result stands for its real part."""
    z, x = Tensor(Z), Tensor(Z.real)
    np.testing.assert_allclose(wrap(ms.grad(lambda z: (abs(z) ** 2).sum()))(z), 2 * Z)
    np.testing.assert_allclose(wrap(ms.grad(ops.exp))(z), np.exp(Z).conj())
    np.testing.assert_allclose(wrap(ms.grad(lambda x: (x * z).imag))(x), Z.imag, strict=True)
    np.testing.assert_allclose(wrap(ms.grad(lambda n: (n * z).imag))(Tensor([1, 2, 3])), Z.imag, strict=True)
    np.testing.assert_allclose(wrap(lambda z: ms.jvp(ops.exp, z, z)[1])(z), np.exp(Z) * Z)
    np.testing.assert_allclose(wrap(lambda z: ms.linearize(ops.exp, z)[1](z))(z), np.exp(Z) * Z)
    np.testing.assert_allclose(wrap(lambda z: ops.derivative(ops.sin, z, 3)[1])(z), -np.cos(Z))
    assert wrap(ms.grad(abs))(Tensor(0j)).item() == 0


@pytest.mark.parametrize("jacobian", [ms.jacrev, ms.jacfwd])
def test_a_jacobian_of_complex_results_has_both_parts(jacobian):
    np.testing.assert_allclose(jacobian(lambda x: A @ x)(Tensor(Z.real)), A)
    with pytest.raises(TypeError, match="real and imaginary parts"):
        jacobian(ops.exp)(Tensor(Z))


def test_a_users_rule_is_turned_round_for_forward_mode():
    class Scale(nn.Cell):
        def construct(self, z):
            return z * (2 + 1j)

        def bprop(self, z, out, dout):
            return (dout * (2 - 1j),)

    np.testing.assert_allclose(ms.jvp(Scale(), Tensor(Z), Tensor(Z))[1], Z * (2 + 1j))


def spiral(z):
    total, turns = 0j, 0
    while abs(z).sum() < 100:
        z = z * (1.5 + 0.5j)
        total, turns = total + z.sum() * (1j * turns).conjugate(), turns + 1
    return total.real + z.imag.sum() * (turns + 1j).real


def test_a_loop_with_python_numbers_in_each_tier_and_as_text(always_native):
    expected = spiral(Z)
    text = str(ms.explain(spiral, Tensor(Z)).stages["parse"])
    for run in spiral, ms.jit(spiral, jit_level="O0"), ms.jit(spiral, jit_level="O1"):
        np.testing.assert_allclose(run(Tensor(Z)), expected)
    slopes = [(spiral(Z + step) - spiral(Z - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(ms.jit(ms.grad(spiral))(Tensor(Z)).real, slopes, 1e-6)
    np.testing.assert_allclose(ms.from_ir(text)(Tensor(Z)), expected)


def test_a_differentiated_float_may_become_complex():
    slope = ms.jit(ms.grad(lambda x: abs(float(x) * 1j + 4)))(Tensor(3.0))
    np.testing.assert_allclose(slope, 3 / 5)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_every_sort_of_constant_survives_ir_text(dtype):
    parts = [0.0, -0.0, 1e-30, -1.5e20, 0.1, np.inf, -np.inf, np.nan]
    every = Tensor(np.array([complex(a, b) for a in parts for b in parts], dtype))
    text = str(ms.explain(lambda z: ops.concat([z, every]), every[:0]).stages["parse"])
    assert ms.from_ir(text)(every[:0]).asnumpy().tobytes() == every.asnumpy().tobytes()


@np.errstate(all="ignore")
def test_simplifying_keeps_the_side_of_a_branch_cut_and_what_infinities_do():
    z = np.array([complex(-4, -0.0), complex(np.inf, 1)])

    def f(z):
        return np.sqrt(z + 0), z * 1

    np.testing.assert_equal(
        [each.asnumpy().view(float) for each in ms.jit(f)(Tensor(z))], [each.view(float) for each in f(z)]
    )


@both
def test_the_parts_are_views_and_can_be_called(wrap):
    def f(z):
        z = z.copy()
        before = z.imag()
        z.imag[0] = 7
        return z, before

    found, before = wrap(f)(Tensor(Z))
    assert (found[0].item(), before.tolist()) == (Z[0].real + 7j, Z.imag.tolist())


def test_numpy_code_can_set_a_part():
    def f(z):
        z = z.copy()
        z.real, z.imag = z.imag * 2, 1
        return z

    np.testing.assert_array_equal(ms.jit(f)(Z), f(Z))


@both
@pytest.mark.parametrize(
    "f",
    [
        lambda z: z < 0, lambda z: z.max(), lambda z: Tensor(z, ms.float32), lambda z: float(z[0]), ops.relu,
        ops.sort, ops.softmax, ops.erf, lambda z: ops.mse_loss(z, z), lambda z: z.real.copy_(z),
        lambda z: ops.max_pool2d(z.reshape(1, 1, 1, 3), 1), ops.rfft,
    ],
)  # fmt: skip
def test_what_is_only_for_real_numbers_says_so(f, wrap):
    with pytest.raises(TypeError, match="complex"):
        wrap(f)(Tensor(Z))


@both
def test_asking_for_a_real_dtype_warns(wrap):
    with pytest.warns(np.exceptions.ComplexWarning):
        assert wrap(lambda z: z.astype(ms.float64))(Tensor(Z)).tolist() == Z.real.tolist()


@pytest.mark.parametrize(
    "ours, expected",
    [
        (lambda z, a: mint.vdot(z, a[0]), np.vdot(Z, A[0])),
        (lambda z, a: ops.vecdot(a, z), A.conj() @ Z),
        (lambda z, a: (ops.var(z), ops.std(z)), (Z.var(), Z.std())),
        (lambda z, a: (ops.norm(z), ops.norm(a, 2)), (np.linalg.norm(Z), np.linalg.norm(A, 2))),
        (lambda z, a: ops.cov(a), np.cov(A)),
        (lambda z, a: ops.sign(z), Z / abs(Z)),
        (lambda z, a: ops.matrix_solve(a, a, True), np.linalg.solve(A.conj().T, A)),
        (lambda z, a: ops.MatrixTriangularSolve(True, True)(a, a), np.linalg.solve(np.tril(A).conj().T, A)),
        (lambda z, a: ops.cholesky_inverse(a), np.linalg.inv(np.tril(A) @ np.tril(A).conj().T)),
        (lambda z, a: ops.csr_mm(a.to_csr(), a, adjoint_a=True, trans_b=True), A.conj().T @ A.T),
        (lambda z, a: ops.orgqr(*ops.geqrf(a)), np.linalg.qr(A).Q),
        (lambda z, a: ops.qr(a[:, :2], "complete")[0], np.linalg.qr(A[:, :2], "complete").Q),
        (lambda z, a: ops.clip_by_global_norm([z], 0.1)[0], Z * 0.1 / np.linalg.norm(Z)),
        (lambda z, a: ms.jit(ms.vmap(ops.fft))(a), np.fft.fft(A)),
    ],
)  # fmt: skip
def test_the_library_conjugates_where_it_must(ours, expected):
    np.testing.assert_allclose(ours(Tensor(Z), Tensor(A)), expected, atol=1e-12)


OPTIMIZERS = [
    *(getattr(nn, name) for name in "SGD Adam AdamWeightDecay RMSProp Adagrad AdaMax Rprop FTRL".split()),
    *(getattr(optim, name) for name in "Adam AdamW NAdam RAdam Adagrad RMSprop ASGD".split()),
    lambda weights: nn.SGD(weights, momentum=0.9, dampening=0.1), lambda weights: nn.Lamb(weights, 0.1),
]  # fmt: skip


@pytest.mark.parametrize("make", OPTIMIZERS)
def test_an_optimizer_steps_the_two_parts_as_two_real_numbers(make):
    found = []
    for form in Tensor, ops.view_as_real:
        weight = Parameter(form(Tensor(Z, ms.complex64)), "w")
        optimizer = make([weight])
        for gradient in Tensor(A, ms.complex64):
            optimizer((form(gradient),))
        found.append(weight)
    np.testing.assert_allclose(ops.view_as_real(found[0]), found[1], 1e-6)


def test_checkpoints(tmp_path):
    for dtype, kind in (ms.complex128, "ckpt"), (ms.complex64, "safetensors"):
        path, z = str(tmp_path / f"z.{kind}"), Tensor(Z, dtype)
        ms.save_checkpoint([{"name": "z", "data": z}], path, format=kind)
        np.testing.assert_array_equal(ms.load_checkpoint(path, format=kind)["z"], z, strict=True)
    with pytest.raises(TypeError, match="complex128"):
        ms.save_checkpoint([{"name": "z", "data": Tensor(Z)}], path, format="safetensors")
    np.testing.assert_array_equal(ms.load_checkpoint(path, format=kind)["z"], z)


def test_the_nan_check_sees_an_imaginary_part():
    ms.set_context(check_nan=True)
    with pytest.raises(FloatingPointError, match="`div` made the first"):
        ms.jit(lambda z: 1 / (z - z[0]))(Tensor(np.tile(Z, 10)))


def test_the_checker_passes_a_right_gradient_and_finds_a_missing_conjugate():
    class Square(nn.Cell):
        def construct(self, z):
            return z * z

        def bprop(self, z, out, dout):
            return (dout * 2 * z,)

    def spectrum(z, x):
        return ops.fft(z * x).exp() + ops.rfft(x).abs().sum()

    z = Tensor(Z, ms.complex64)
    assert [each.ok for each in graph_check(spectrum, z, z.real()).findings] == [True] * 4
    assert "The rule of `Square.bprop` is wrong" in str(graph_check(Square(), z))


def test_compare_sees_an_imaginary_part():
    assert ms.compare(ops.fft, lambda z: np.fft.fft(np.eye(3)) @ z, Tensor(Z)).ok
    assert not ms.compare(ops.conj, lambda z: z + 0, Tensor(Z)).ok


def test_the_debugger_shows_the_sizes_of_many_numbers():
    with warnings.catch_warnings(action="error", category=np.exceptions.ComplexWarning):
        recording = graph_debug(lambda z: 1 / (z - 3j), Tensor(np.arange(40) * 1j))
        assert recording._repr_mimebundle_() and "sizes: min 0, max 36" in str(recording)


def test_a_complex_product_costs_four_real_ones():
    graph = ms.explain(ops.matmul, Tensor(A), Tensor(A)).graph
    assert sum(map(flops, graph.nodes())) == 4 * 2 * 3**3


def test_numpys_functions_keep_its_order():
    z = np.array([[1 + 2j, 1 - 2j, 0], [3j, 1 + 2j, -1]])

    def f(z):
        extremes = z.max(), np.min(z, 1), np.amax(z, 0, keepdims=True), z.argmax(), np.argmin(z, 1)
        return *extremes, np.sort(z), np.argsort(z, None), z > 1, z[0] <= z[1], np.maximum(z, 1j)

    for ours, theirs in zip(ms.jit(f)(z), f(z)):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    assert "python" not in {node.op for node in ms.explain(f, z).graph.nodes()}


@both
def test_the_lowest_eigenvalue_of_a_real_matrix(wrap):
    """The eigenvalues are 2 -+ sqrt(1 + 3 * k)."""

    def lowest(k):
        return np.sort(np.linalg.eigvals(np.array([[1.0, 0], [3, 3]]) + k * np.eye(2, k=1)))[0] ** 2

    np.testing.assert_allclose(wrap(ms.value_and_grad(lowest))(np.array(5.0)), [4, 2 * -2 * -3 / 8])


def in_a_loop(a):
    total = 0.0
    while total < 20:
        w = np.linalg.eigvals(a * (1 + total))
        total = total + np.abs(w).max()
    return total


@pytest.mark.parametrize(
    "f, needs_numpy",
    [
        (np.linalg.eigvals, True),
        (lambda a: np.linalg.eig(a)[1] * 2, True),
        (lambda a: np.roots(a.ravel()[:3]), True),
        (lambda a: np.sqrt(np.linalg.eigvals(a)).real, True),
        (lambda a: a * np.iscomplexobj(np.linalg.eigvals(a)), True),
        (lambda a: a * (np.linalg.eigvals(a).dtype == float), True),
        (lambda a: (np.linalg.eigvals(a) ** 2).real.max(), False),
        (lambda a: scipy.linalg.eigvals(a), False),
        (in_a_loop, False),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_eigenvalues_are_real_where_numpys_are(f, needs_numpy):
    for a in np.array([[1.0, 4], [2, -3]]), np.array([[1.0, -1], [2, 1]]):
        np.testing.assert_allclose(ms.jit(f)(a), f(a), strict=True)
    assert needs_numpy or "python" not in str(ms.explain(f, a).graph)


def test_a_gradient_that_depends_on_real_eigenvalues_checks_them():
    def frequency(k):
        return np.sqrt(np.linalg.eigvals(np.array([[0.0, 0], [1, 0]]) + k * np.eye(2, k=1)).max())

    found = ms.jit(ms.value_and_grad(frequency))(np.array(16.0))  # of k ** (1 / 4)
    np.testing.assert_allclose(found, [2, 1 / 32], strict=True)
    with pytest.raises(ValueError, match="has complex eigenvalues"):
        ms.jit(ms.value_and_grad(frequency))(np.array(-16.0))
    k = np.array(0.5)  # its eigenvalues are complex, and only their size is used
    size = ms.jit(ms.grad(lambda k: in_a_loop(k * np.array([[0.0, -1], [1, 0]]))))(k)
    np.testing.assert_allclose(size, 8 * 1.5**7)  # of (1 + k) ** 8 - 1


def test_a_list_of_them_can_grow_in_a_loop_of_the_graph():
    def orbit(z):
        points, weights = [], []
        while abs(z).sum() < 50:
            z = z * (1.2 + 1j)
            points.append(z)
            weights.append(1j * len(points))
        return (ops.stack(points) * weights[-1]).real.sum()

    np.testing.assert_allclose(ms.jit(ms.grad(orbit))(Tensor(Z)), ms.grad(orbit)(Tensor(Z)))


@pytest.mark.parametrize("name", "dct idct dst idst dctn idstn".split())
def test_scipys_cosine_and_sine_transforms(name):
    def transforms(x):
        return [
            getattr(scipy.fft, name)(x, type, norm=norm)
            for type in (1, 2, 3, 4)
            for norm in (None, "forward")
        ]

    value, change = ms.jvp(transforms, A.real, A.imag)
    np.testing.assert_allclose([value, change], [transforms(A.real), transforms(A.imag)], atol=1e-12)


def test_the_inverse_of_the_adjoint_conjugates():
    a = np.array([[1 + 2j, 1j], [3, 2 - 1j]])
    found = ops.MatrixInverse(adjoint=True)(Tensor(a))
    np.testing.assert_allclose(found.asnumpy(), np.linalg.inv(a.conj().T))
