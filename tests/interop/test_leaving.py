"""A value that is being differentiated leaves tensors on purpose, with its gradient, or with an error."""

import itertools
import json
import logging
import math
import pickle
import random
import statistics
import traceback

import numpy as np
import pytest
import scipy.special
from helpers import ops_of

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.primitives.scalars import MATH


def eagerly(f, *args):
    return ms.grad(f, *args)


def compiled(f, *args):
    return ms.jit(ms.grad(f, *args))


def compiled_under_a_tape(f, *args):
    inner = ms.jit(f)
    return ms.grad(lambda *given: inner(*given), *args)


each_way = pytest.mark.parametrize("grad", [eagerly, compiled, compiled_under_a_tape])

CARRIED = [
    lambda t: Tensor(np.asarray(t)),
    lambda t: Tensor(np.array([t, t])).mean(),
    lambda t: Tensor(np.mean([t, t])),
    lambda t: Tensor(np.float32(t)),
    lambda t: Tensor(np.full(2, t)).mean(),
    lambda t: Tensor(np.ones(1).dot(t)).sum(),
    lambda t: Tensor(np.r_[t, 0]).sum(),
]
LOSSY = [
    lambda t: Tensor(np.from_dlpack(t)),
    lambda t: Tensor(scipy.special.dawsn(t)),
    lambda t: statistics.fmean([t, t]),
    lambda t: math.frexp(t)[0],
    lambda t: math.frexp(float(t))[0],
    lambda t: math.frexp(math.fabs(t))[0],
    lambda t: (pickle.dumps(t), 1)[1],
]


def by_an_input_and_by_a_weight(grad, leave):
    weight = Parameter(Tensor(1.0))
    return grad(lambda x: x * leave(x * 1)), grad(lambda x: x * leave(weight), None, weight)


@pytest.mark.parametrize(
    ("grad", "leave"),
    [
        *itertools.product([eagerly, compiled, compiled_under_a_tape], LOSSY),
        (compiled_under_a_tape, lambda t: float(t)),
    ],
)
def test_a_lossy_way_out_is_an_error_at_its_line(grad, leave):
    weight, x = Parameter(Tensor(1.0)), Tensor(1.0)
    for gradient in by_an_input_and_by_a_weight(grad, leave):
        with pytest.raises(TypeError, match=r"lose the gradient.*stop_gradient") as caught:
            gradient(x)
        lines = [each.lineno for each in traceback.extract_tb(caught.tb)]
        assert leave.__code__.co_firstlineno in (lines if grad is eagerly else [caught.value.source.line])
    assert grad(lambda x: x * leave(weight))(x).item() == float(leave(x))
    assert grad(lambda x: x * leave(ops.stop_gradient(x)))(x).item() == float(leave(x))


@pytest.mark.parametrize(
    ("grad", "leave"),
    [
        *itertools.product([eagerly, compiled, compiled_under_a_tape], CARRIED),
        *itertools.product([eagerly, compiled], [lambda t: float(t)]),
    ],
)
def test_the_gradient_is_carried_where_it_can_be(grad, leave):
    assert [each(Tensor(3.0)).item() for each in by_an_input_and_by_a_weight(grad, leave)] == [6, 3]


def test_a_result_from_python_is_refused_where_it_left_the_graph():
    def f(x):
        gaps = np.spacing(x)
        return np.abs(gaps).sum()

    with pytest.raises(ms.CompileError, match="no gradient: `spacing`") as caught:
        compiled(f)(Tensor([1.0, 2.0]))
    assert caught.value.source.line == f.__code__.co_firstlineno + 1


def test_a_differentiated_float_can_be_logged(capsys):
    log = []

    def f(x):
        log.append(float(x))
        print(f"{float(x)!r}", json.dumps(float(x)))
        return x * x

    assert compiled(f)(Tensor(1.5)).item() == 3
    assert (log, type(log[0]), capsys.readouterr().out) == ([1.5], float, "1.5 1.5\n")


@pytest.mark.parametrize("leave", [lambda t: math.sin(t), lambda t: float(t) ** 2, *CARRIED])
def test_the_checker_approves_a_carried_gradient(leave):
    report = ms.graph_check(lambda x: (x * leave(x), math.cos(x)), Tensor(0.7))
    assert [each.ok for each in report.findings] == [True] * 4 and not report.cuts


@pytest.mark.parametrize("leave", [*LOSSY[:-1], lambda t: Tensor(math.sin(t)).item()])
def test_the_checker_does_not_approve_a_lost_gradient(leave):
    weight = Parameter(Tensor(0.7))
    assert not ms.graph_check(lambda x: x * leave(x), Tensor(0.7)).ok
    assert not ms.graph_check(lambda x: x * leave(weight), Tensor(0.7)).ok


def looks(x):
    print(x, f"{x:.2f} {x}", "%.1f" % x, str(x), repr(x))  # noqa: UP031
    logging.getLogger("test").warning("%f", x)
    if x > 0 and bool(x) and np.allclose(x, 2) and np.isfinite(x) and np.array_equiv(x, x):
        return x * (x.item() + int(x) + Tensor(x.asnumpy()) + x.tolist() + math.floor(x))
    return x * float(x)


@each_way
def test_looking_and_cutting_on_purpose_are_allowed(grad, capsys):
    assert grad(looks)(Tensor(2.0)).item() == 10
    assert capsys.readouterr().out.startswith("2.0 2.00 2.0 2.0 2.0 Tensor(")


@pytest.mark.parametrize("leave", ["float", "array", "write"])
def test_an_eager_cell_is_told_to_compile(leave):
    class Net(nn.Cell):
        def construct(self, x):
            array = np.array([x]) if leave == "array" else np.ones(1)
            array[0] = x if leave == "write" else array[0]
            return x * array[0] * (math.fabs(x) if leave == "float" else 1)

    with pytest.raises(TypeError, match=r"lose the gradient.*jit\(grad\(f\)\)"):
        ms.grad(Net())(Tensor(3.0))
    assert ms.jit(ms.grad(Net()))(Tensor(3.0)).item() == 6


@each_way
def test_a_bprop_may_use_numpy(grad):
    class Cube(nn.Cell):
        def construct(self, x):
            return Tensor(np.asarray(x) ** 3)

        def bprop(self, x, out, dout):
            return (dout * 3 * float(x) ** 2,)

    assert grad(Cube())(Tensor(2.0)).item() == 12


def test_a_python_node_cannot_hand_a_differentiated_tensor_on():
    with pytest.raises(ms.RunError, match="gradient"):
        compiled(lambda x: x * float(random.choice([x, x])))(Tensor(1.0))


# math

SECOND = {
    "atan2": 0.4,
    "copysign": -1,
    "fmod": 0.4,
    "hypot": 2,
    "ldexp": 3,
    "log": 3,
    "pow": 2.5,
    "remainder": 0.4,
}


@pytest.mark.parametrize("name", [label.removeprefix("math.") for label in MATH])
@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "compiled"])
def test_math_carries_the_gradient(name, wrap):
    function, at = getattr(math, name), 1.7 if name == "acosh" else 0.7
    rest = [SECOND[name]] if name in SECOND else []

    def f(x):
        return x * function(x, *rest)

    value, slope = wrap(ms.value_and_grad(f))(Tensor(at, ms.float64))
    assert value.item() == pytest.approx(f(at), 1e-12)
    assert slope.item() == pytest.approx((f(at + 1e-6) - f(at - 1e-6)) / 2e-6, 1e-6)


def in_a_loop(x):
    y = 0.0
    while y < 2 and not math.isnan(y):
        y = y + math.exp(-y) * math.sin(x) if x > 0 else 5.0
    return x * y


def recursive(x, y=0.0):
    return y if y > 2 else recursive(x, y + math.sqrt(x) + y / 2)


@pytest.mark.parametrize(
    "f", [in_a_loop, lambda x: x * recursive(x), lambda x: x * abs(1 - float(math.log(math.cos(x) + 2))) ** 2]
)
def test_pythons_arithmetic_keeps_the_gradient_to_the_second_order(f):
    x, h = Tensor(0.7, ms.float64), 1e-4
    assert compiled(f)(x).item() == pytest.approx((f(0.7 + h) - f(0.7 - h)) / (2 * h), 1e-5)
    second = (f(0.7 + h) - 2 * f(0.7) + f(0.7 - h)) / h**2
    assert compiled(ms.grad(f))(x).item() == pytest.approx(second, 1e-4)


def test_a_float_from_math_can_be_the_result():
    value, slope = ms.jit(ms.value_and_grad(lambda x: math.sin(x)))(Tensor([0.5]))
    assert (value, slope.tolist()) == (pytest.approx(math.sin(0.5)), [pytest.approx(math.cos(0.5))])
    assert type(value) is float and slope.dtype is ms.float32
    [weighted] = ms.jit(lambda x: ms.vjp(lambda x: math.sin(x), x)[1](3.0))(Tensor(0.5))
    assert weighted.item() == pytest.approx(3 * math.cos(0.5))


@pytest.mark.parametrize("gradient", [eagerly, compiled])
@pytest.mark.parametrize("function, bad", [(math.sqrt, -1.0), (math.log, 0.0), (math.acos, 2.0)])
def test_math_refuses_a_differentiated_number_outside_its_domain(gradient, function, bad):
    with pytest.raises(ValueError, match="domain|expected a"):
        gradient(lambda x: x * function(x))(Tensor(bad))


def test_math_does_not_refuse_an_example_that_takes_the_other_branch():
    def f(x):
        return x * math.sqrt(x) if x > 0 else x

    assert ms.jit(ms.vmap(ms.grad(f)))(Tensor([4.0, -1.0])).tolist() == [3, 1]


def test_math_is_pythons_where_nothing_is_differentiated():
    root = ms.jit(lambda x: math.sqrt(x))
    assert type(root(Tensor(2.0))) is float and root(Tensor(2.0)) == math.sqrt(2)
    by_x = compiled(lambda x, y: x * math.sqrt(y))
    for call in lambda: root(Tensor(-1.0)), lambda: by_x(Tensor(1.0), Tensor(-1.0)):
        with pytest.raises(ValueError, match="math domain error|nonnegative"):
            call()
    assert "python" not in ops_of(ms.explain(ms.grad(lambda x: x * math.sqrt(x)), Tensor(1.0)).graph)


def test_in_a_graph_under_a_tape_math_is_an_error():
    with pytest.raises(TypeError, match="gradient"):
        compiled_under_a_tape(lambda x: x * math.sin(x))(Tensor(0.5))
