"""Hooks on tensors, and `x.data`. The values are worked out by hand."""

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn, ops

both = pytest.mark.parametrize("run", [lambda f: f, ms.jit], ids=["eager", "compiled"])


def double(g):
    return g * 2


def square(g):
    return g * g


@both
def test_a_hook_gets_the_sum_over_all_uses(run):
    def f(x):
        y = x * 3
        y.register_hook(square)
        return y * 4 + y + x

    x = Tensor(1.0)
    assert run(ms.grad(f))(x) == ms.grad(run(f))(x) == 3 * 5**2 + 1
    assert ms.jvp(run(f), x, Tensor(1.0))[1] == 16


@both
def test_a_parameter_and_an_argument_keep_their_hooks_until_those_are_removed(run):
    w, x = Parameter(Tensor(2.0)), Tensor(5.0)
    gradients = run(ms.grad(lambda x: w * x + w + x, 0, w))
    assert gradients(x) == gradients(x) == gradients(x) == (3, 6)
    handles = [each.register_hook(hook) for each in (x, w) for hook in (double, square)]
    assert gradients(x) == (36, 144) and gradients(Tensor(5.0)) == (3, 144)
    handles[0].remove(), handles[3].remove()
    assert gradients(x) == (9, 12)
    for handle in handles:
        handle.remove()
    assert gradients(x) == (3, 6) and type(x) is Tensor


def test_a_graph_notices_a_new_attribute_of_a_parameter_and_a_new_hook_on_a_global():
    w, x = Parameter(Tensor(2.0)), Tensor(5.0)
    f = ms.jit(lambda: (w * getattr(w, "scale", 1), ms.grad(square)(x)))
    assert f() == f() == f() == (2, 10)
    w.scale = 3
    assert f() == (6, 10)
    x.register_hook(double)
    assert f() == (6, 20)


def test_a_hook_that_gives_none_only_looks_and_does_so_on_each_step(mode, capsys):
    net = nn.Dense(1, 1, "ones", has_bias=False)
    net.weight.register_hook(lambda g: print(g.sum()))
    step = nn.TrainOneStepCell(net, nn.SGD([net.weight], 1.0))
    step(Tensor([[2.0]])), step(Tensor([[3.0]]))
    assert capsys.readouterr().out.split() == ["2.0", "3.0"] and net.weight.item() == -4


@both
def test_a_hook_under_a_tensor_condition(run):
    def f(x):
        if x > 0:
            x = x * 3
            x.register_hook(double)
        return x * 5

    assert [run(ms.grad(f))(Tensor(x)) for x in (1.0, -1.0)] == [30, 5]


def test_eagerly_hooks_run_in_order_also_on_a_view():
    def f(x):
        y = x[1:]
        handles = [y.register_hook(hook) for hook in (double, ops.neg, square)]
        handles[1].remove()
        return (y * 3).sum() + x.sum()

    assert ms.grad(f)(Tensor([1.0, 1.0])).tolist() == [1, 37]
    with pytest.raises(ms.CompileError, match="no view"):
        ms.jit(ms.grad(f))(Tensor([1.0, 1.0]))


@both
def test_a_hook_that_would_miss_a_use_is_refused(run):
    def f(x):
        y = x * 2
        z = y * y
        y.register_hook(double)
        return z

    with pytest.raises(TypeError, match="used already"):
        run(ms.grad(f))(Tensor(1.0))


def test_compiled_code_registers_no_hook_on_a_parameter():
    w = Parameter(Tensor(1.0))
    with pytest.raises(ms.CompileError, match="Register a Parameter's outside"):
        ms.jit(lambda: w.register_hook(double))()


@both
def test_a_write_through_data_changes_values_and_no_gradient(run):
    def f(x):
        y = x * 3
        y.data.clamp_(max=4)
        return y * y.data

    value, gradient = run(ms.value_and_grad(f))(Tensor([1.0, 2.0]))
    assert (value.tolist(), gradient.tolist()) == ([9, 16], [9, 12])


@both
def test_a_stateful_function_runs_on_every_call_in_its_turn(run):
    seen = []
    note = ops.PyFunc(lambda a: seen.append(a.item()), [ms.float32], [()], [], [])

    def f(x):
        note((x,)), note((x,)), note((x + 1,))
        return x

    f = run(f)
    for _ in range(3):
        f(Tensor(1.0))
    assert seen == [1, 1, 2] * 3
    with pytest.raises(TypeError, match="declared to take"):
        f(Tensor(np.zeros(2, "f")))
