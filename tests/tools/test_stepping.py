"""The debugger: how it counts passes, whom it blames, and how it copes with a model."""

import itertools
import tracemalloc

import numpy as np
import pytest
from real_models import GPT, mlp, noise, tokens

import msnb as ms
from msnb import Parameter, Tensor, graph_debug, nn, ops
from msnb.backends.describing import operand_names
from msnb.tools import debugger


def summed(count, start):
    def f(x):
        t = start()
        for i in range(count):
            t = t + ops.sqrt(x - i)
        return t

    return f


def peeled_while(x):
    t, i = 0, 0
    while i < 2 or x - i > -9:
        t, i = t + ops.sqrt(x - i), i + 1
    return t


def counted(x):
    t = 0
    for i in itertools.count():
        t = t + ops.sqrt(x - i)
        if i > 1 and x < i - 9:
            return t


def comprehended(x):
    return sum([ops.sqrt(x - i) for i in range(6)])


STARTS = [lambda: Tensor(0.0), lambda: 0]
LOOPS = [*(summed(n, start) for n in (6, 20) for start in STARTS), peeled_while, counted, comprehended]


@pytest.mark.parametrize("loop", LOOPS)
def test_iterations_count_as_in_python_however_a_loop_was_compiled(loop):
    assert graph_debug(loop, Tensor(2.5)).nan.iteration == 4  # 2.5 - 3 is the first below 0
    assert graph_debug(loop, Tensor(-0.5)).nan.iteration == 1


@pytest.mark.parametrize("count", [6, 20])
def test_a_backward_pass_has_the_forward_ones_iteration(count):
    def f(x):
        t = 0
        for i in range(count):
            t = t + ops.sqrt(ops.abs(x - i))
        return t

    nan = graph_debug(ms.grad(f), Tensor(3.0)).nan
    assert (nan.is_backward, nan.iteration) == (True, 4)


def test_the_last_test_of_a_while_is_no_iteration():
    def f(x):
        while ops.sqrt(x) > 0:
            x = x - 1
        return x

    steps = graph_debug(f, Tensor(5.0)).steps
    assert max(step.inside[0].iteration for step in steps) == 5
    assert str(steps[0].inside[0]).startswith("the first test of")
    assert str(steps[-1].inside[0]).startswith("the test after iteration 5 of")
    assert "in the test after iteration 5 of" in graph_debug(f, Tensor(4.5)).nan.headline


def test_an_unrolled_loop_has_iterations_to_step_by_and_its_variable_has_its_name():
    def f(x):
        for i in range(1, 4):
            while x < 10 * i:
                for j in (2, 3):
                    x = (x + j) * 2
        return x

    recording = graph_debug(f, Tensor(0.0))
    adds = [step for step in recording.steps if step.node.op == "add"]
    passes = [tuple(place.iteration for place in step.inside) for step in adds]
    assert passes == [(1, 1, 1), (1, 1, 2), (2, 1, 1), (2, 1, 2)]
    assert str(adds[1].inside[-1]).endswith("(j = 3)")
    assert [operand_names(step.node)[1] for step in recording.steps[2:4]] == ["j", "a constant"]
    assert recording.steps[recording.move(recording.steps.index(adds[0]), "iteration")] is adds[1]


@pytest.mark.parametrize(("number", "what"), [(-1.0, "NaN"), (0.0, "infinity")])
def test_a_nan_made_from_constants_has_its_own_line(number, what):
    def f(x):
        c = ops.log(Tensor(number))
        return x * c

    nan = graph_debug(f, Tensor(0.0)).nan
    assert (nan.what, nan.source.text) == (what, "ops.log(Tensor(number))")


def diverging():
    w = Parameter([1.0], "w")
    optimizer = nn.SGD([w], 1.0)

    @ms.jit
    def step(x):
        loss, gradients = ms.value_and_grad(lambda x: ops.sqrt(w * x).sum(), None, [w])(x)
        optimizer(gradients)
        return loss

    return w, step


def test_a_parameter_that_was_nan_leads_to_the_step_that_made_it_so():
    w, step = diverging()
    batches = [Tensor([x]) for x in (1.0, 0.25, 4.0, 9.0, 16.0)]
    assert np.isnan([step(x).item() for x in batches][-1])
    nan = graph_debug(step, batches[0]).nan
    assert nan.headline == "the Parameter `w` was NaN before this call" and nan.parameter == "w"
    assert nan.source.text == "optimizer(gradients)" and "check_nan=True" in str(nan)

    expected = 1.0
    for x in 1.0, 0.25, 4.0:
        expected -= 0.5 * (x / expected) ** 0.5
    w, step = diverging()
    ms.set_context(check_nan=True)
    with pytest.raises(FloatingPointError) as raised:
        for x in batches:
            step(x)
    w.set_data(7.0)
    nan = graph_debug(raised.value).nan
    assert (nan.op, nan.parameter) == ("sqrt", None) and nan.operands[0] == pytest.approx(expected * 9, 1e-5)
    with pytest.raises(TypeError, match="under `check_nan`"):
        graph_debug(ValueError())


def test_an_infinite_parameter_is_blamed_only_if_a_nan_comes_of_it():
    best = Parameter(np.inf, "best")
    assert graph_debug(lambda x: ops.minimum(best, x), Tensor(1.0)).nan is None
    nan = graph_debug(lambda x: (best + 1) * x, Tensor(0.0)).nan
    assert nan.headline == "the Parameter `best` was infinite before this call"
    assert graph_debug(lambda x: ops.minimum(best, x) / x, Tensor(0.0)).nan.parameter is None


def test_it_says_which_gradient_is_not_finite():
    dense = nn.Dense(2, 1)

    def loss(data):
        return dense(ops.sqrt(data)).sum()

    both = ms.grad(loss, 0, dense.trainable_params())
    assert graph_debug(both, Tensor([[0.0, 4.0]])).notices == [
        "It reaches the gradient by `data`, and no other."
    ]


def test_steps_name_their_layer_and_go_over_one():
    net = nn.SequentialCell(mlp(nn.ReLU, 2), mlp(nn.Tanh, 1))
    recording = graph_debug(net, noise(2, 16))

    def after(index, *move):
        return recording.steps[recording.move(index, "layer", *move)].layer.removeprefix("SequentialCell.")

    assert recording.steps[0].layer == "SequentialCell.0.0"
    assert (after(0), after(0, 1, 1), after(len(recording.steps) - 1, -1, 1)) == ("0.1", "1.0", "1.0")
    assert "in the layer SequentialCell.0.0" in graph_debug(net, noise(2, 16) * np.nan).nan.headline


def test_a_model_larger_than_the_cap_is_recorded_whole(monkeypatch, capsys):
    net, x = GPT(length=64, width=64, depth=4), tokens(8, 64)

    def noisy(x):
        print("once")
        return ops.dropout(net(x), 0.5) + np.random.rand()

    np.random.seed(0)
    whole = graph_debug(noisy, x)
    monkeypatch.setattr(debugger, "MEMORY_CAP", 8 * 2**20)
    np.random.seed(0)
    tracemalloc.start()
    try:
        recording = graph_debug(noisy, x)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    made = sum(data.nbytes for step in whole.steps for _, data in step.outputs if hasattr(data, "nbytes"))
    assert held < 8 * 2**20 < made / 4 and not recording.is_full and len(recording.steps) == len(whole.steps)
    net.norm.gamma.set_data(0.0)  # what happens later changes nothing
    for index in -1, 150, 151, 20:
        [(_, data)], [(_, expected)] = recording.steps[index].outputs, whole.steps[index].outputs
        assert np.array_equal(data, expected)
        assert recording.steps[index].statistics[0].max == np.max(expected)
    assert capsys.readouterr().out == "once\n" * 2
