"""What the checker says."""

import pytest
from tools.checker.faulty import root_of_square
from tools.checker.healthy import dead_layer, on_roots
from tools.checker.kit import normal

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.compiler.pipeline import added
from msnb.rewrite import add_pass


class Square(nn.Cell):
    def construct(self, x):
        return x * x

    def bprop(self, x, out, dout):
        return (2 * x * dout,)


class Cube(nn.Cell):
    def construct(self, x):
        return x**3

    def bprop(self, x, out, dout):
        return (2 * x * x * dout,)


def test_of_two_rules_the_wrong_one_is_shown_with_the_slope():
    square, cube = Square(), Cube()
    finding = ms.graph_check(lambda x: square(cube(x)).sum(), Tensor([1.0, 2.0])).findings[-1]
    assert finding.culprit == "Cube.bprop" and "Square" not in finding.detail
    assert "the input `x` at [1, 2], the gradient is [4, 128], and the slope is [6, 192]" in finding.detail
    assert "return (2 * x * x * dout,)" in finding.detail
    assert "at [1, 2], it gives [2, 8], and the slope is [3, 12]" in finding.detail


def test_a_wrong_pass_is_no_match_for_eager_mode_and_has_plain_numbers(monkeypatch):
    monkeypatch.setattr(added, "passes", ())
    add_pass(root_of_square)
    report = ms.graph_check(lambda x: ops.sqrt(x**2).sum(), Tensor([2.0, -2.0]))
    eager, _, autograd, _ = report.findings
    assert [finding.culprit for finding in report.findings] == ["root_of_square"] * 4
    assert "the result is 0, and should be 4" in eager.detail and "should be [1, -1]" in autograd.detail


def test_a_gradient_that_is_not_finite_is_named():
    report = ms.graph_check(*on_roots())
    assert report.ok and "The gradient by the input `x` is infinite in 1 of 4 elements" in repr(report)
    root = ms.Parameter([0.0, 1.0], "root")
    report = ms.graph_check(lambda x: (x * ops.sqrt(root)).sum(), normal(2))
    assert not report.ok and "The gradient by the Parameter `root` is infinite" in repr(report)


def test_an_error_is_shown():
    report = ms.graph_check(lambda x, i: x[i], normal(3), Tensor(7))
    assert not report.ok and "It raises IndexError" in repr(report)


def test_a_corner_is_checked_nearby_and_the_weights_are_put_back():
    net, x = dead_layer()
    assert "checked nearby" in repr(ms.graph_check(net, x)) and not net[0].weight.asnumpy().any()


@pytest.mark.parametrize("factor", [2, 4])
def test_a_rule_that_is_defined_in_the_call_itself(factor):
    def f(x):
        square = ms.custom_vjp(lambda x: x * x)
        square.defbwd(lambda x, out, g: factor * x * g)
        return (1e4 * x + 1e-4 * square(x)).sum()

    assert ms.graph_check(f, normal(3)).ok == (factor == 2)
