"""Forward mode and Taylor mode, against calculus."""

import math

import numpy as np
import pytest
from helpers import peak_bytes
from numpy.testing import assert_allclose

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.exercises import count_ops


def wide(value):
    return Tensor(value, ms.float64)


ONE = wide(1.0)


def power(x):
    y = x
    while y < 20:
        y = y * x
    return y


def test_a_loop_stays_one_loop_with_no_stack():
    compiled = ms.explain(lambda x, v: ms.jvp(power, x, v), wide(2.0), ONE)
    counts = count_ops(compiled.stages["dce"])
    assert (counts["loop"], counts["push"], counts["if"], counts["mul"]) == (1, 0, 0, 3)
    nodes = {node.uid: node for node in compiled.stages["jvp"].nodes()}
    added = [node for node in nodes.values() if node.tangent_of]
    assert [(node.op, nodes[node.tangent_of].op) for node in added] == [("mul", "mul")] * 2 + [("add", "mul")]


@pytest.mark.parametrize("level", ["eager", "O0", "O1"])
def test_memory_does_not_grow_with_the_passes(level):
    def settle(x, passes):
        for _ in range(passes):
            x = ops.sin(x)
        return x

    def tangent(x, passes):
        return ms.jvp(lambda x: settle(x, passes), x, x)

    run, x = tangent if level == "eager" else ms.jit(tangent, jit_level=level), ops.ones(5000)
    run(x, Tensor(1))
    assert peak_bytes(run, x, Tensor(300)) < 20 * x.nbytes


def root_of_what_a_branch_chose(x):
    y = x if x > 5 else wide(0.0)
    return ops.sqrt(y) + 3 * x


def root_before_a_loop_reaches_it(x):
    y, total = wide(0.0), x
    while total < 3:
        total, y = total + ops.sqrt(y) + x, x * x
    return total


def root_in_a_recursion(x, y=None):
    y = wide(0.0) if y is None else y
    return x + ops.sqrt(y) if x > 1.5 else root_in_a_recursion(2 * x, y * y)


def product_with_one_side_constant(x):
    y = x if x > 5 else wide(2.0)
    return (-x) ** y  # by y, the slope has the logarithm of a negative number


@pytest.mark.parametrize(
    "f, first, second",
    [
        (root_of_what_a_branch_chose, 3, 0),
        (root_before_a_loop_reaches_it, 4, 0),
        (root_in_a_recursion, 2, 0),
        (product_with_one_side_constant, 2, 2),
    ],
)
def test_a_tangent_that_no_path_gives_makes_no_nan(mode, f, first, second):
    def slope(x):
        return ms.jvp(f, x, ONE)[1]

    assert slope(ONE).item() == ms.jacfwd(f)(ONE).item() == first
    assert ms.jvp(slope, ONE, ONE)[1].item() == ms.grad(slope)(ONE).item() == second
    assert ops.derivative(f, ONE, 2)[1].item() == second


def test_every_read_of_a_parameter_has_its_tangent(mode):
    p = Parameter(wide(2.0))

    def f(x, y, same):
        a = p * x
        p.set_data(10 * p)
        return a + same * y

    value, tangent = ms.jvp(f, (wide(5.0), wide(7.0), p), (wide(100.0), wide(1000.0), ONE))
    assert (value.item(), tangent.item(), p.item()) == (150, 2 * 100 + 20 * 1000 + 12, 20)


def test_writes_through_views(mode):
    def f(x):
        table = ops.zeros((3, 2), ms.float64)
        for row in table:
            row.add_(x * x)
        table.T[0][1] = x[1]
        return table

    assert ms.jvp(f, wide([1.0, 2.0]), wide([1.0, 10.0]))[1].tolist() == [[2, 40], [10, 40], [2, 40]]


def test_an_eager_write_copies_no_tangent_and_harms_none():
    def fill(x):
        table = ops.zeros((1000, 100), ms.float64)
        table[0] = x
        before = table.copy()
        table[1] = 2 * x
        assert peak_bytes(table.__setitem__, 2, 3 * x) < table.nbytes / 10
        return before[:3, 0], table[:3, 0]

    assert [each.tolist() for each in ms.jvp(fill, ONE, ONE)[1]] == [[1, 0, 0], [1, 2, 3]]
    x, v = wide([1.0, 2.0]) * 1, wide([3.0, 4.0])
    assert ms.jvp(lambda x: x.__setitem__(0, 5) or x, x, v)[1].tolist() == [0, 4] and v.tolist() == [3, 4]


def test_with_vmap_either_way_round(mode):
    xs = wide([2.0, 5.0])
    assert ms.vmap(lambda x: ms.jvp(power, x, ONE)[1])(xs).tolist() == [80, 10]
    assert ms.jvp(ms.vmap(power), xs, xs)[1].tolist() == [160, 50]


def test_an_integers_tangent_is_not_rounded(mode):
    assert ms.jvp(lambda n: n * n, Tensor(3), Tensor(2))[1].item() == 12
    assert ms.jvp(lambda n: n * 1.5, Tensor(3), Tensor(0.5))[1].item() == 0.75


def test_a_number_as_a_tangent_keeps_its_digits(mode):
    assert ms.jvp(lambda x: x, ONE, 0.1)[1].item() == 0.1


def test_jacfwd_with_sizes_that_are_known_only_when_it_runs():
    def halved(x):
        return x if x.sum() < 4 else halved(x / 2) * x

    jacobian = ms.jit(ms.jacfwd(halved), input_signature=Tensor(shape=[None], dtype=ms.float64))
    for x in [1.0, 4.0], [1.0, 2.0, 3.0]:
        assert_allclose(jacobian(wide(x)), np.diag(x))


def test_the_tangent_of_a_sparse_gradient_has_its_rows(mode):
    table, rows = wide(np.arange(6.0).reshape(3, 2)), Tensor([2, 0])
    slope = ms.grad(lambda table: (ops.SparseGatherV2()(table, rows, 0) ** 2).sum())
    assert ms.jvp(slope, table, table)[1].to_dense().tolist() == [[0, 2], [0, 0], [8, 10]]


def test_a_result_that_is_a_python_float():
    def f(x):
        return math.sin(x) * 2, x * x, x.item()

    @ms.jit
    def derivatives(x):
        value, pullback = ms.vjp(f, x)
        pulled = pullback(3.0, ONE, 5.0)[0]
        return value[0], ms.jvp(f, x, ONE)[1], pulled, ms.jacrev(f)(x), ms.jacfwd(f)(x)

    value, tangents, pulled, by_rows, by_columns = derivatives(wide(0.5))
    assert type(value) is float and value == pytest.approx(2 * math.sin(0.5))
    assert pulled.item() == pytest.approx(6 * math.cos(0.5) + 1)
    for slope, of_square, cut in tangents, by_rows, by_columns:
        assert (slope.item(), of_square.item(), cut) == (pytest.approx(2 * math.cos(0.5)), 1, None)
    assert ms.jvp(f, wide(0.5), ONE)[1][0].item() == pytest.approx(2 * math.cos(0.5))


def test_hessian(mode, capsys):
    def f(p, scale):
        print("once")
        return scale * p[0] ** 2 * p[1] + power(p[1]), p

    ((pp, ps), (sp, ss)), aux = ms.hessian(f, (0, 1), has_aux=True)(wide([3.0, 2.0]), ONE)
    assert (pp.tolist(), ps.tolist(), sp.tolist(), ss.item()) == ([[4, 6], [6, 160]], [12, 9], [12, 9], 0)
    assert (aux.tolist(), capsys.readouterr().out) == ([3, 2], "once\n")


# Rules of the user's


def with_gradient(rule):
    own = ms.custom_vjp(lambda x: x * 1)
    own.defbwd(lambda x, out, dout: (rule(dout),))
    return own


NOT_LINEAR = {
    "clip": lambda g: g.clip(-5, 5),
    "relu": ops.relu,
    "negative part": lambda g: -ops.relu(-g),
    "sign": ops.sign,
    "normalized": lambda g: g / abs(g).sum(),
    "offset": lambda g: g + 0.01,
    "constant": ops.ones_like,
    "in NumPy": lambda g: Tensor(g.asnumpy() * 2),
}


@pytest.mark.parametrize("name", NOT_LINEAR)
def test_a_bprop_that_is_not_linear_is_refused(mode, name):
    own, x = with_gradient(NOT_LINEAR[name]), Tensor(0.5 if len(name) % 2 else [0.5, 2.0, 3.0])
    with pytest.raises(ValueError, match="not linear in `dout`"):
        ms.jvp(own, x, x)
    with pytest.raises(ValueError, match="not linear in `dout`"):
        ms.linearize(own, x)[1](x) if mode else ms.jit(lambda x: ms.linearize(own, x)[1](x))(x)


@pytest.mark.parametrize("dtype", [ms.float16, ms.float32, ms.float64])
def test_a_linear_bprop_is_not_refused_where_its_terms_cancel(mode, dtype):
    own, x = with_gradient(lambda g: g - g.mean()), Tensor(np.linspace(1, 2, 300), dtype)
    assert_allclose(ms.jvp(own, x, ops.ones_like(x))[1], np.zeros(300), atol=2e-3)
    assert_allclose(ms.jvp(own, x, x)[1], np.linspace(-0.5, 0.5, 300), atol=4e-3)


def test_through_a_bprop_with_a_branch_and_a_parameter_inside(mode):
    class Scaled(nn.Cell):
        def __init__(self):
            super().__init__()
            self.w = Parameter(wide(3.0))

        def construct(self, x):
            return x * self.w

        def bprop(self, x, out, dout):
            if x.sum() > 0:
                return (dout * x * self.w,)
            return (-dout,)

    net, x = Scaled(), wide([1.0, 2.0])
    assert ms.jvp(lambda x, w: net(x), (x, net.w), (x, wide(100.0)))[1].tolist() == [103, 212]
    assert ms.jacfwd(net)(x).tolist() == [[3, 0], [0, 6]] and ms.jacfwd(net)(-x).tolist() == [
        [-1, 0],
        [0, -1],
    ]
    assert ops.derivative(net, x, 2)[1].tolist() == [3, 3]


def test_through_a_primitive_of_your_own(mode):
    cube = ms.primitive(lambda a: a**3, gradient=lambda a, out, dout: 3 * a * a * dout)
    assert ms.jvp(cube, wide(2.0), ONE)[1].item() == 12
    assert ops.derivative(cube, wide(2.0), 3)[1].item() == 6


def test_tangents_pass_backward_hooks_by(mode, capsys):
    layer = nn.Dense(1, 1, 3, has_bias=False)
    layer.register_backward_hook(lambda cell, inputs, outputs: print("backward"))
    hooked = ops.HookBackward(lambda g: (g[0].clip(0, 1),))
    x = Tensor([[2.0]])
    assert (ms.jvp(lambda x: hooked(layer(x)), x, x)[1].item(), capsys.readouterr().out) == (6, "")


@ms.custom_jvp
def softplus(x, scale):
    return scale * ops.log(1 + ops.exp(x))


@softplus.defjvp
def _(primals, tangents):
    (x, scale), (x_dot, scale_dot) = primals, tangents
    return softplus(x, scale), scale * ops.sigmoid(x) * x_dot + scale_dot * ops.logaddexp(x, 0 * x)


def test_custom_jvp_serves_both_directions_to_any_order(mode):
    far, zero = wide(1000.0), wide(0.0)  # where the plain rules give NaN
    assert ms.jvp(lambda x: softplus(x, 2), far, ONE)[1].item() == ms.grad(softplus)(far, 2).item() == 2
    assert ms.grad(softplus, 1)(far, ONE).item() == 1000
    assert ms.grad(ms.grad(softplus))(zero, 4).item() == ms.hessian(softplus)(zero, 4).item() == 1
    assert ms.vmap(ms.grad(softplus), (0, None))(wide([0.0, 1000.0]), 2).tolist() == [1, 2]
    assert ops.derivative(lambda x: softplus(x, 8), zero, 4)[1].item() == pytest.approx(-1)


def test_bad_tangent_rules(mode):
    own = ms.custom_jvp(lambda x: x * 1)
    x = wide([1.0, 2.0])
    own.defjvp(lambda primals, tangents: (primals[0], tangents[0] ** 2))
    with pytest.raises(ValueError, match="not linear in the tangents"):
        ms.grad(own)(x)
    own.defjvp(lambda primals, tangents: tangents[0])
    with pytest.raises(TypeError, match="must return a pair"):
        ms.jvp(own, x, x)
    own.defjvp(lambda primals, tangents: (primals[0], ops.ones(3)))
    with pytest.raises(ValueError, match="A tangent has its result's shape"):
        ms.jvp(own, x, x)


# Taylor mode


def test_high_orders(mode):
    x = wide(0.0)
    bell = [ops.derivative(lambda x: ops.exp(ops.exp(x) - 1), x, order)[1].item() for order in (1, 5, 10)]
    assert bell == pytest.approx([1, 52, 115975])
    assert ops.derivative(ops.tan, x, 9)[1].item() == pytest.approx(7936)
    assert ops.derivative(lambda x: 1 / (1 - x), x, 8)[1].item() == pytest.approx(math.factorial(8))
    assert ops.jet(power, wide(2.0), wide([1.0, 0, 0, 0, 0, 0]))[1].tolist() == [80, 160, 240, 240, 120, 0]


def test_a_loop_carries_one_variable_for_each_order():
    graph = ms.explain(lambda x: ops.derivative(power, x, 6), wide(2.0)).stages["dce"]
    assert [len(node.outputs) for node in graph.nodes() if node.op == "loop"] == [7]


def test_jet_of_several_inputs_and_results(mode):
    series = Tensor([1.0, 2.0]), Tensor([3.0, 0.0])
    values, found = ops.jet(lambda a, b: (a * b, a + 1), (Tensor(2), Tensor(5)), series)
    assert [each.item() for each in values] == [10, 3] and values[0].dtype == ms.float32
    assert [each.tolist() for each in found] == [[11, 16], [1, 2]]


def test_the_gradient_of_a_higher_derivative(mode):
    third = ms.grad(lambda w: ops.derivative(lambda x: ops.sin(w * x), wide(0.0), 3)[1])
    assert third(wide(2.0)).item() == pytest.approx(-12)


def test_bad_orders_and_series():
    x = Tensor([1.0, 2.0])
    with pytest.raises(ValueError, match="1 or more"):
        ops.derivative(ops.sin, x, 0)
    with pytest.raises(TypeError, match="must be an int"):
        ops.derivative(ops.sin, x, 1.5)
    with pytest.raises(ValueError, match="its derivative in `series` is float32\\[\\]"):
        ops.jet(ops.sin, x, x)
    with pytest.raises(ValueError, match="counts the orders"):
        ops.jet(ops.add, (x, x), (x[None], ops.stack([x, x])))
