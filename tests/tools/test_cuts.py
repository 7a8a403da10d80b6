"""Gradients that are cut on purpose: the checker reports them, and the gradient's picture marks them."""

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn, ops, viz
from msnb.notebook import grad_graph, graph_check, graph_mode

X = Tensor([0.5, 1.5])
held = ops.stop_gradient


def by_asnumpy(x):
    return (x * Tensor(np.sin(x.asnumpy()))).sum()


def by_tolist(x):
    return (x * Tensor(x.tolist())).sum()


def by_item(x):
    return (x * x.sum().item()).sum()


def by_another_name(x):
    return (x * held(x)).sum()


def wholly(x):
    return Tensor(x.asnumpy()).sum()


def in_a_loop(x):
    while (x := x * x.max().item()).sum() < 9:
        pass
    return x.sum()


def in_a_recursion(x):
    return x.sum() if x.sum() > 9 else in_a_recursion(x * x.max().item())


CUTS = [
    (by_asnumpy, "asnumpy"),
    (by_tolist, "tolist"),
    (by_item, "item"),
    (by_another_name, "stop_gradient"),
    (wholly, "asnumpy"),
    (in_a_loop, "item"),
    (in_a_recursion, "item"),
]


def marks(explorer):
    return explorer.to_dot().count("cuts the gradient")


@pytest.mark.parametrize("function, name", CUTS)
def test_the_checker_names_a_cut_and_its_line(function, name):
    report = graph_check(function, X)
    [cut] = report.cuts
    assert cut.title == f"`{name}` cuts the gradient at line {function.__code__.co_firstlineno + 1}"
    assert report.ok == (name == "stop_gradient") and "CUT" in str(report)
    assert "finite differences, apart from the cuts" in str(report)


@pytest.mark.parametrize("function, name", CUTS)
def test_the_picture_marks_a_cut(function, name):
    in_a_cell = graph_mode("f(x)", {"f": function, "x": X}, grad=["x"]).compilation
    for explorer in (grad_graph(function, X), viz.Explorer(in_a_cell, "grad")):
        assert f"{name} cuts the gradient · line {function.__code__.co_firstlineno + 1}" in explorer.to_dot()


def test_a_cut_that_only_logs_or_decides_is_reported_and_passes():
    def logs(x):
        print(x.tolist())
        return x.sum() if x.max().item() > 1 else x.mean()

    report = graph_check(logs, X)
    assert report.ok and [each.culprit for each in report.cuts] == ["tolist", "item"]


def test_only_what_is_being_differentiated_is_marked():
    names = {"ops": ops, "x": X, "y": Tensor(2.0), "p": Parameter(3.0, "p")}
    source = "(x * ops.stop_gradient(y) * p.item()).sum()"
    compiled = [graph_mode(source, names, grad=wrt).compilation for wrt in (["x"], ["y"], ["y", "p"])]
    assert [marks(viz.Explorer(each, "grad")) for each in compiled] == [0, 1, 2]
    second = [ms.grad(lambda x, y: (x * held(y)).sum(), position) for position in (0, 1)]
    assert [marks(viz.Explorer(ms.explain(each, X, X * 2), "grad")) for each in second] == [0, 1]


class Doubling(nn.Cell):
    def construct(self, x):
        return Tensor(x.asnumpy() * 2)

    def bprop(self, x, out, dout):
        return (dout * 2,)


def test_msnbs_own_stops_are_no_cuts():
    norm, doubling = nn.BatchNorm1d(2).set_train(), Doubling()

    def model(x):
        return ops.logsumexp(norm(doubling(x)), 1).sum() + ops.hypot(x, x).sum()

    x = Tensor([[1.0, 2.0], [4.0, 3.0], [0.5, 7.0]])
    assert marks(grad_graph(model, x)) == 0 and "CUT" not in str(graph_check(model, x))
