import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, ops

X = Tensor(np.arange(6.0).reshape(2, 3))


def outline(function, *args):
    """The operations of the last stage, with a list for each group."""
    nodes = ms.explain(function, *args).graph.body.nodes
    return [
        [inner.op for inner in node.regions[0].nodes] if node.op == "fused" else node.op for node in nodes
    ]


def test_a_chain_and_its_total_share_a_loop():
    assert outline(lambda x: (ops.exp(x) * x + 1).sum(), X) == [["exp", "mul", "add", "sum"]]


def test_nothing_in_a_loop_uses_its_total():
    def normalize(x):
        y = ops.exp(x)
        return y / y.sum(1, keepdims=True) * 3

    assert outline(normalize, X) == [["exp", "sum"], ["div", "mul"]]


def test_readers_of_one_tensor_share_a_loop_if_their_axes_agree():
    assert outline(lambda x: ((x * x).sum(0), x.amax(0)), X) == [["mul", "sum", "max"]]
    assert outline(lambda x: ((x * x).sum(0), x.amax(1)), X) == [["mul", "sum"], "max"]


def test_a_group_does_not_close_a_circle_round_another_node():
    def f(x):
        y = x * 2
        return y + (y @ y.T).sum(1, keepdims=True) - y

    assert outline(f, X) == ["mul", "transpose", "matmul", "sum", ["add", "sub"]]


def test_an_update_waits_for_the_other_uses_of_its_tensor():
    def f(x, i):
        y = x + 0.5
        before = y.copy()
        y[i] = 0
        return y, before[i]

    assert outline(f, X, Tensor(1)) == ["add", "getitem", "setitem"]


@pytest.mark.parametrize("level", ["O0", "O1"])
def test_an_error_still_comes_before_a_later_write(level):
    p = Parameter(0.0)

    def f(n):
        share = (n + 1) // n
        p.set_data(1.0)
        return share

    with pytest.raises(ZeroDivisionError):
        ms.jit(f, jit_level=level)(Tensor(0))
    assert p.item() == 0


def test_the_gradient_of_reading_a_row_touches_only_that_row():
    gradient = ms.grad(lambda x: (x[0] * x[1]).sum())
    assert "add" not in [node.op for node in ms.explain(gradient, X).graph.nodes()]
    assert ms.jit(gradient)(X).tolist() == [[3, 4, 5], [0, 1, 2]]
