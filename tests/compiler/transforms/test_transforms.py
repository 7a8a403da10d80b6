"""vjp, jvp, Jacobians and custom gradients, against calculus and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.nn.derivatives import Jvp, Vjp

X, V = np.array([0.7, -1.3, 0.4]), np.array([0.5, 2.0, -1.0])
A = np.arange(6.0).reshape(2, 3) / 5


def straight(x):
    return (A @ (x * x)) ** 2 / (1 + x[0] ** 2)


def looping(x):
    y = x
    while (y * y).sum() < 30:
        y = y * x[1] if y[0] > 0 else y * 2 + x * x
    return y


def recursive(x):
    return x if (x * x).sum() > 9 else recursive(x * x[1] + 0.5) * x[0]


FUNCTIONS = pytest.mark.parametrize("f", [straight, looping, recursive])


def differences(f, x, step=1e-4):
    """The Jacobian of a NumPy function."""
    return np.stack([(f(x + step * e) - f(x - step * e)) / (2 * step) for e in np.eye(len(x))], -1)


def call(mode, function, *arrays):
    return (ms.jit(function) if mode == ms.GRAPH_MODE else function)(*map(Tensor, arrays))


@FUNCTIONS
def test_first_derivatives(mode, f):
    jacobian, u = differences(f, X), V[: len(f(X))]

    def products(x, u, v):
        y, pullback = ms.vjp(f, x)
        _, pushforward = ms.linearize(f, x)
        return y, pullback(u)[0], pullback(2 * u)[0], pushforward(v), ms.jvp(f, x, v)[1]

    expected = f(X), u @ jacobian, 2 * u @ jacobian, jacobian @ V, jacobian @ V
    for results in (call(mode, products, X, u, V), products(Tensor(X), Tensor(u), Tensor(V))):
        for actual, wanted in zip(results, expected, strict=True):
            assert_allclose(actual, wanted, rtol=1e-5)
    assert_allclose(ms.jacrev(f)(Tensor(X)), jacobian, rtol=1e-5, atol=1e-8)
    assert_allclose(ms.jacfwd(f)(Tensor(X)), jacobian, rtol=1e-5, atol=1e-8)


@FUNCTIONS
def test_second_derivatives_in_every_order(mode, f):
    hessian = differences(lambda x: differences(f, x), X)
    for outer in (ms.jacrev, ms.jacfwd):
        for inner in (ms.jacrev, ms.jacfwd):
            assert_allclose(outer(inner(f))(Tensor(X)), hessian, rtol=1e-4, atol=1e-4)
    assert_allclose(ms.jvp(ms.grad(f), Tensor(X), Tensor(V))[1], hessian.sum(0) @ V, rtol=1e-4)
    along = ms.grad(lambda x, v: ms.jvp(f, x, v)[1])
    assert_allclose(along(Tensor(X), Tensor(V)), hessian.sum(0) @ V, rtol=1e-4)


def test_fourth_derivative_through_a_loop(mode):
    def power(x):
        y = x
        while y < 20:
            y = y * x
        return y

    def forward(f):
        return lambda x: ms.jvp(f, x, x * 0 + 1)[1]

    assert ms.grad(forward(ms.grad(forward(power))))(Tensor(2.0)).item() == 5 * 4 * 3 * 2 * 2


def test_structures_are_mindspores(mode):
    x, y, w = Tensor([1.0, 2.0]), Tensor([3.0, 4.0]), Parameter(Tensor([2.0, 2.0]), "w")

    def two(a, b):
        return a * b, a + b

    def results():
        return (
            ms.vjp(two, x, y)[1](x, y),
            ms.vjp(two, x, y)[1]((x, y)),
            ms.vjp(lambda a, b: a * b * w, x, y, weights=[w])[1](x),
            ms.vjp(two, x, y, has_aux=True)[::2],
            ms.jvp(two, (x, y), (x, y)),
            ms.jvp(lambda a, b: (a * b, a + b, a), (x, y), (x, y), has_aux=True),
            ms.jacrev(two, (0, 1))(x, y),
            ms.jacfwd(two, (0, 1))(x, y),
            ms.jacfwd(two, has_aux=True)(x, y),
        )

    jacobians = (([[3, 0], [0, 4]], [[1, 0], [0, 2]]), ([[1, 0], [0, 1]], [[1, 0], [0, 1]]))
    assert lists(call(mode, results)) == (
        ([6, 12], [4, 8]),
        ([6, 12], [4, 8]),
        (([6, 16], [2, 8]), ([3, 16],)),
        ([3, 8], [4, 6]),
        (([3, 8], [4, 6]), ([6, 16], [4, 6])),
        ([3, 8], [6, 16], ([4, 6], [1, 2])),
        jacobians,
        jacobians,
        ([[3, 0], [0, 4]], [4, 6]),
    )


def lists(tree):
    return ms.core.trees.map_leaves(lambda x: x.tolist() if isinstance(x, Tensor) else x, tree)


def test_options_of_grad(mode):
    x, y = Tensor([1.0, 2.0]), Tensor([3.0, 4.0])
    w, unused = Parameter(Tensor([2.0, 2.0]), "w"), Parameter(Tensor(5.0), "unused")

    def f(a, b):
        return a * b * w

    by_all = ops.GradOperation(get_all=True)
    assert lists(ms.grad(f, (1, 0))(x, y)) == ([2, 4], [6, 8])
    assert lists(ms.grad(f, 0, [])(x, y)) == ([6, 8], ())
    assert lists(ms.grad(f, (0, 1))(2, y)) == [4, 4]
    assert lists(by_all(f)(2, y)) == ([4, 4],)
    assert lists(by_all(f)(x, b=y)) == ([6, 8], [2, 4])
    assert lists(by_all(lambda d, b: d["k"][1] * b)(ms.mutable({"k": [x, y]}), x)) == (
        {"k": [[0, 0], [1, 2]]},
        [3, 4],
    )
    assert lists(by_all(f)(ms.mutable(2.0), y)) == (14, [4, 4])
    found = ms.grad(f, (0, 1), [w, unused], return_ids=True)(x, y)
    assert lists([ms.get_grad(found, key) for key in (1, w, unused)]) == [[2, 4], [3, 8], 0]
    with pytest.raises(RuntimeError, match="no gradient for 2"):
        ms.get_grad(found, 2)


def test_a_weight_can_be_frozen_later(mode):
    a, b = Parameter(2.0), Parameter(3.0)
    gradient = ms.grad(lambda: a * b, None, [a, b])
    assert lists(gradient()) == (3, 2)
    a.requires_grad = False
    assert lists(gradient()) == (0, 2)


def test_a_loop_counter_is_a_constant(mode):
    def f(x):
        count = 0
        while x.sum() > count:
            count += 1
        return ops.GradOperation(get_all=True)(lambda n, x: n * x)(count, x)

    assert lists(call(mode, f, [1.5, 1.0])) == ([3, 3],)


@pytest.mark.parametrize("transform", [ms.jacrev, ms.jacfwd, lambda f: lambda x: ms.jvp(f, x, x)])
def test_each_effect_happens_once(mode, transform, capsys):
    calls = Parameter(Tensor(0))

    def f(x):
        print("once")
        ops.assign_add(calls, 1)
        return x * x

    call(mode, transform(f), X)
    assert (calls.item(), capsys.readouterr().out) == (1, "once\n")


def test_custom_vjp_composes(mode):
    @ms.custom_vjp
    def square(x):
        return x * x

    @square.defbwd
    def _(x, out, dout):
        return (dout * 10 * x,)

    x = Tensor(X)
    assert_allclose(ms.grad(square)(x), 10 * X)
    assert_allclose(ms.grad(ms.grad(square))(x), [10, 10, 10])
    assert_allclose(ms.jvp(square, x, Tensor(V))[1], 10 * X * V)
    assert_allclose(ms.grad(ms.vmap(square))(x), 10 * X)
    assert_allclose(ms.vmap(ms.grad(square))(x), 10 * X)
    differentiated = ms.grad(square)
    square.defbwd(lambda x, out, dout: (dout * 7,))
    assert_allclose(differentiated(x), [7, 7, 7])


def test_a_parameter_passed_to_a_bprop_gets_only_that_gradient(mode):
    class Double(nn.Cell):
        def construct(self, x):
            return x * 2

        def bprop(self, x, out, dout):
            return (dout * 100,)

    w, net = Parameter(Tensor(1.0)), Double()
    assert ms.grad(lambda: net(w), None, w)().item() == 100


@pytest.mark.parametrize("jacobian", [ms.jacrev, ms.jacfwd])
def test_jacobians_with_empty_tensors(mode, jacobian):
    empty, total = jacobian(lambda x, y: (x, x.sum() + y), (0, 1))(Tensor(np.zeros(0)), Tensor(X))
    assert [each.shape for each in (*empty, *total)] == [(0, 0), (0, 3), (3, 0), (3, 3)]
    assert_allclose(total[1], np.eye(3))


def test_as_cells(mode):
    x, v = Tensor([1.0, 2.0]), Tensor([1.0, 10.0])
    assert lists(Jvp(lambda x: x**3)(x, v)) == ([1, 8], [3, 120])
    assert lists(Vjp(lambda x, y: x * y)(x, v, v)) == ([1, 20], ([1, 100], [1, 20]))


def test_bad_tangents(mode):
    with pytest.raises(ValueError, match=r"float64\[3\], but its `v` is float64\[2\]"):
        ms.jvp(straight, Tensor(X), Tensor(V[:2]))
    with pytest.raises(ValueError, match="1 input tensors, but 2"):
        ms.jvp(straight, Tensor(X), (Tensor(V), Tensor(V)))
    with pytest.raises(TypeError, match="must be a Tensor"):
        ms.jvp(straight, 1.0, 1.0)


def test_a_loop_that_is_compiled_again_shows_each_gradient_once():
    slope = ms.grad(lambda x: (x - 3) ** 2)

    def descend(x):
        steps = 0
        while abs(slope(x)) > 1e-3:
            x, steps = x - slope(x) / 4, steps + 1
        return x, steps

    assert [name for name in ms.explain(descend, Tensor(0.0)).stages if name.startswith("grad")] == [
        "grad",
        "grad 2",
    ]
