"""A new record either works throughout the compiler, or is refused when it is made."""

from unittest import mock

import numpy as np
import pytest
from sharding.support import assert_any_split_works, real

import msnb as ms
from msnb import Tensor
from msnb.core.record import NO_GRADIENT, Kind, Op, each, flops
from msnb.core.registry import OPS
from msnb.core.rules.batching import by_loop
from msnb.ir.dtypes import FLOATS
from msnb.ir.signatures import SIGNATURES
from msnb.passes.optimize.fuse import fuse
from msnb.primitives.elementwise import elementwise
from msnb.primitives.reductions import reduction, with_axes_kept


@pytest.fixture(autouse=True)
def own_table():
    with mock.patch.dict(OPS), mock.patch.dict(SIGNATURES):
        yield
    ms.reset_auto_parallel_context()


def cube():
    return elementwise("cube", lambda x: x**3, lambda g, out, x: g * 3 * x * x, takes=FLOATS)


def test_an_elementwise_record_needs_nothing_more():
    op, x = cube(), real(4, 6)
    mapped = ms.vmap(lambda row: op(row * 2) + 1)
    np.testing.assert_allclose(ms.jit(mapped)(x), (x.asnumpy() * 2) ** 3 + 1)
    graph = ms.explain(lambda x: op(x * 2) + 1, x).stages["cse"]
    assert "loop" not in {node.op for node in ms.explain(mapped, x).graph.nodes()}
    assert [flops(node) for node in graph.nodes() if node.op == "cube"] == [24]
    [group] = fuse(graph, can_share_loop=lambda node: True).body.nodes
    assert [node.op for node in group.regions[0].nodes] == ["mul", "cube", "add"]
    np.testing.assert_allclose(op.push_forward([x * 0 + 2], op(x), [x], {}), 6 * x.asnumpy() ** 2)
    plans = assert_any_split_works(ms.value_and_grad(lambda x: op(x).sum()), [x])
    shapes = {
        node.outputs[0].type.shape for plan in plans for node in plan.graph.nodes() if node.op == "cube"
    }
    assert shapes - {(4, 6)}


def norm_gradient(g, out, x, axes, keepdims):
    return with_axes_kept(g / out, x, axes, keepdims) * x


def squares_gradient(g, out, x, axes, keepdims):
    return with_axes_kept(g, x, axes, keepdims) * 2 * x


def squares(x, axes, keepdims):
    return (x * x).sum(axes, keepdims=keepdims)


@pytest.mark.parametrize("combine", [None, "sum"])
def test_a_new_reduction_is_sharded_batched_and_pushed_forward(combine):
    power, x = 1 if combine else 0.5, real(12, 12)
    rule = squares_gradient if combine else norm_gradient
    op = reduction("length", lambda x, **over: squares(x, **over) ** power, rule, combine=combine)
    over, data = {"axes": (0,), "keepdims": False}, x.asnumpy()
    np.testing.assert_allclose(ms.jit(ms.vmap(lambda row: op(row, **over)))(x), (data**2).sum(1) ** power)
    scaled = op.push_forward([x], op(x, **over), [x], over)  # Euler: it is homogeneous, of degree 2 * power
    np.testing.assert_allclose(scaled, 2 * power * (data**2).sum(0) ** power)
    plans = assert_any_split_works(ms.value_and_grad(lambda x: op(x, **over).sin().sum()), [x], seeds=3)
    shards = {
        node.inputs[0].type.shape for plan in plans for node in plan.graph.nodes() if node.op == "length"
    }
    assert any(rows < 12 for rows, _ in shards) == bool(combine)
    assert any(columns < 12 for _, columns in shards)


def same(x):
    return x


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Op("new", Kind.ELEMENTWISE, same, np.cbrt), "say NO_GRADIENT"),
        (lambda: elementwise("new", np.cbrt), "gradient rule, or NO_GRADIENT"),
        (lambda: elementwise("new", same), "gradient rule, or NO_GRADIENT"),
        (lambda: elementwise("new", np.hypot, lambda g, out, x, y: g * x / out), "each of its 2"),
        (lambda: reduction("new", squares), "rule"),
        (lambda: reduction("new", squares, NO_GRADIENT, combine="mean"), "cannot combine"),
        (lambda: Op("new", Kind.OTHER, same, same, NO_GRADIENT), "batch=by_loop"),
        (lambda: Op("new", Kind.OTHER, same, same, each(lambda g, out, x: g), batch=by_loop), "forward"),
    ],
)
def test_a_record_that_lacks_a_rule_is_refused(make, message):
    with pytest.raises(TypeError, match=message):
        make()
    assert "new" not in OPS


def test_a_rule_that_is_missing_for_a_later_operand_is_never_taken_for_zero():
    op = elementwise("times", lambda x, y: x * y, lambda g, out, x, y: g * y)
    for function in op, ms.jit(lambda x, y: op(x, y)):
        with pytest.raises(TypeError, match="no gradient rule for operand 1"):
            ms.grad(function, 1)(Tensor(2.0), Tensor(3.0))


def test_no_gradient_gives_zeros_once_it_is_said():
    op = elementwise("rint", np.rint, NO_GRADIENT)
    assert ms.grad(lambda x: op(x) + x)(Tensor(2.2)).item() == 1


def test_a_name_is_taken_once():
    first, exp = cube(), OPS["exp"]
    with pytest.raises(ValueError, match="already a primitive named `cube`"):
        cube()
    with pytest.raises(ValueError, match="msnb.primitives.elementwise made"):
        elementwise("exp", np.exp2, NO_GRADIENT)
    with pytest.raises(ValueError, match="word of the IR"):
        elementwise("loop", np.exp2, NO_GRADIENT)
    assert (OPS["cube"], OPS["exp"]) == (first, exp)


def test_running_a_module_again_replaces_its_own_record():
    def run(module, factor):
        """As `importlib.reload` and a notebook do."""
        names = {"__name__": module, "elementwise": elementwise}
        exec(f"op = elementwise('scaled', lambda x: x * {factor}, lambda g, out, x: g * {factor})", names)
        return names["op"]

    ops = [run("mine", factor) for factor in (2, 3, 4)]
    for op in ops:  # an old record must not mean one thing eagerly and another in a graph
        assert op(Tensor(1.0)).item() == ms.jit(lambda x, op=op: op(x))(Tensor(1.0)).item() == 4
    with pytest.raises(ValueError, match="which mine made"):
        run("yours", 5)
