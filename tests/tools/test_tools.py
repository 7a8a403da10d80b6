"""The debugger, the checker and the profiler, as functions."""

import dataclasses

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.compiler.pipeline import PIPELINE
from msnb.ir.graph import Graph, Region
from msnb.notebook import graph_check, graph_debug, graph_mode, graph_profile
from msnb.primitives import OPS
from msnb.tools import debugger
from msnb.viz.panels import heat_map


def count_down(x):
    total = x * 0
    while x > -3:
        total = total + ops.sqrt(ops.abs(x))
        x = x - 1
    return total


def sink(x):
    while x > -5:
        y = ops.sqrt(x)
        x = x - 1 + 0 * y
    return x


def test_the_first_nan_forward():
    nan = graph_debug(sink, Tensor(2.5)).nan
    assert (nan.what, nan.op, nan.iteration, nan.is_backward) == ("NaN", "sqrt", 4, False)
    assert nan.source.text == "ops.sqrt(x)" and nan.operands[0] == -0.5


@pytest.mark.parametrize("start", [0, 1, 5])
def test_the_first_infinity_backward_has_its_forward_line_and_iteration(start):
    assert graph_debug(count_down, Tensor(float(start))).nan is None
    nan = graph_debug(ms.grad(count_down), Tensor(float(start))).nan
    assert (nan.what, nan.is_backward, nan.iteration) == ("infinity", True, start + 1)
    assert nan.source.text == "ops.sqrt(ops.abs(x))" and "gradient of `sqrt`" in str(nan)


def test_a_mask_is_no_fault_and_a_nan_from_outside_is_named():
    def masked(x):
        return ops.exp(ops.where(x > 0, x, float("-inf"))).sum()

    assert graph_debug(masked, Tensor([1.0, -1.0])).nan is None
    assert "was given the first NaN" in str(graph_debug(ops.exp, Tensor(float("nan"))).nan)


def test_the_check_for_scripts():
    ms.set_context(check_nan=True)
    assert ms.jit(count_down)(Tensor(-2.25)).tolist() == 1.5
    with pytest.raises(FloatingPointError, match="(?s)`sqrt` made the first NaN, in iteration 4.*-0.5"):
        ms.jit(sink)(Tensor(2.5))


def test_stepping_and_parameters():
    p = Parameter(0.0, "p")

    def f(x):
        while x < 3:
            if x > 0:
                ops.assign(p, p + x)
            x = x + 1
        return x

    recording = graph_debug(f, Tensor(0.0))
    starts = [0]
    for _ in range(3):
        starts.append(recording.move(starts[-1], "iteration"))
    steps = recording.steps
    assert [steps[i].inside[0].iteration for i in starts[1:]] == [1, 2, 3]
    assert [steps[i].parameters[0] for i in (*starts[1:], -1)] == [0, 0, 1, 3]
    assert [step.inside[-1].arm for step in steps if step.node.op == "if"] == [1, 0, 0]
    assert recording.move(starts[3], "iteration", -1) == starts[2]
    next_line = recording.move(starts[2], "line")
    assert steps[next_line].node.source.line_text.strip() == "if x > 0:"
    assert recording.move(next_line, "line", -1) == starts[2] and p.tolist() == 0


def test_the_memory_cap_still_finds_the_nan(monkeypatch):
    monkeypatch.setattr(debugger, "MEMORY_CAP", 2**16)
    recording = graph_debug(sink, Tensor(500.5))
    assert recording.is_full and len(recording.steps) < 120 and "reached its cap" in repr(recording)
    assert recording.nan.iteration == 502 and recording.steps[recording.nan_step].node.op == "sqrt"


def test_a_run_that_fails_is_recorded_up_to_the_failure():
    recording = graph_debug(lambda x, i: x[i + 1], Tensor([1.0]), Tensor(4))
    assert isinstance(recording.error, IndexError) and len(recording.steps) >= 2


def test_heat_maps_lose_no_nan():
    array = np.zeros((100, 100))
    array[0, 0], array[0, 99], array[50, 50], array[99, 99] = -2, 1, np.nan, -np.inf
    rows = heat_map(array)["rows"]
    assert (rows[0], rows[8][16], rows[-1][-1]) == ("a" + "i" * 30 + "m", "N", "I")


class Busy(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense, self.p, self.calls = nn.Dense(3, 2), Parameter(2.0), 0
        self.random = np.random.default_rng(0)

    def construct(self, x):
        self.calls += 1
        print("at", self.p)
        y = ops.dropout(ops.relu(self.dense(x)), 0.3) * self.p + ops.stop_gradient(x).sum() * x[0, 0]
        self.p = self.p * 3
        while y.abs().sum() < 500:
            y = y * self.p + np.random.rand() + self.random.random()
        return ops.tanh(y / 300), y.sum()


@pytest.mark.parametrize("tool", [graph_debug, graph_check, graph_profile, ms.layers])
def test_a_tool_changes_nothing(tool, mode):
    def draws(net):
        return ops.rand(1).tolist(), np.random.rand(), net.p.tolist(), net.calls, net.random.random()

    ms.set_seed(0)
    expected = draws(Busy())
    ms.set_seed(0)
    result = tool(net := Busy(), Tensor([[1.0, 2.0, 3.0], [-1.0, 0.5, 2.0]]))
    assert draws(net) == expected and ms.get_context("mode") == mode
    if tool is graph_check:
        assert [finding.ok for finding in result.findings] == [True] * 4, result


def power(x, n):
    return x if n < 1 else x * power(x, n - 1)


@pytest.mark.parametrize(
    "call",
    [
        (ms.jit(power), Tensor(1.5), Tensor(3)),
        (ms.grad(count_down), Tensor(2.5)),
        (lambda x: ops.softmax(x[Tensor([0, 0, 2])]), Tensor([1.0, 2.0, 300.0], ms.float64)),
        (lambda d: d["a"] * d["b"], {"a": Tensor([1.0], ms.float16), "b": Tensor([3.0], ms.float16)}),
    ],
)
def test_right_programs_pass(call):
    report = graph_check(*call)
    assert [finding.ok for finding in report.findings] == [True] * 4, report


def test_a_corner_is_not_called_a_fault():
    assert graph_check(ops.relu, Tensor([0.0, 0.0, 1.0])).ok


def test_a_wrong_pass_is_named(monkeypatch):
    def swap(graph):
        nodes = [node.but(op="cos") if node.op == "sin" else node for node in graph.body.nodes]
        return Graph(graph.name, Region(graph.params, nodes, graph.body.exit), graph.result_types)

    original = list(PIPELINE)
    PIPELINE[:] = [dataclasses.replace(each, run=swap) if each.name == "cse" else each for each in original]
    try:
        report = graph_check(lambda x: ops.sin(x), Tensor(1.0))
    finally:
        PIPELINE[:] = original
    assert not report.ok and {finding.culprit for finding in report.findings} == {None, "cse"}


def test_a_wrong_rule_is_named(monkeypatch):
    monkeypatch.setattr(OPS["sin"], "gradient", lambda wanted, g, out, x: [g * ops.cos(x) * 1.05])
    report = graph_check(lambda x: ops.exp(ops.sin(x * 2)).sum(), Tensor([1.0, 2.0]))
    assert [finding.culprit for finding in report.findings] == [None, None, None, "sin"]
    assert "ops.sin(x * 2)" in repr(report)


@pytest.mark.parametrize(("factor", "culprit"), [(2, None), (3, "Square.bprop")])
def test_users_rules(factor, culprit):
    class Square(nn.Cell):
        def construct(self, x):
            return x * x

        def bprop(self, x, out, dout):
            return (dout * x * factor,)

    @ms.primitive(gradient=lambda x, out, d_out: d_out * x * factor)
    def square(x):
        return x * x

    last = graph_check(Square(), Tensor([1.0, 2.0])).findings[-1]
    assert (last.ok, last.culprit) == (culprit is None, culprit)
    last = graph_check(square, Tensor([1.0, 2.0])).findings[-1]
    assert (last.ok, last.culprit) == (culprit is None, culprit and "square")


def test_the_tools_take_a_cells_compilation():
    cell = graph_mode(
        "y = ops.log(x)\ny.sum()", {"ops": ops, "x": Tensor([1.0, 2.0])}, grad=["x"], varying=["x"]
    )
    assert [finding.ok for finding in graph_check(cell.compilation).findings] == [None, True, True, True]
    cell.run({"x": -1})
    assert graph_debug(cell.compilation).nan.line == 1
    with pytest.raises(TypeError, match="no values"):
        graph_debug(ms.explain(ops.exp, Tensor(1.0)))


def test_the_profile_counts_runs_and_memory_by_line():
    def f(x):
        wide = x.reshape(-1, 1) * x
        while x[0] < 5:
            x = x + 1
        return wide, x

    lines = graph_profile(f, ops.zeros(100)).by_memory().lines
    found = [(cost.node.source.line_text.strip(), cost.bytes) for cost in lines[:2]]
    assert found == [("wide = x.reshape(-1, 1) * x", 40_000), ("x = x + 1", 800)] and lines[1].runs == 5


def test_the_tools_take_a_sharded_and_fused_call():
    def f(x, w):
        return ops.sqrt(ops.tanh(x @ w) + 2).sum()

    x, w = ops.ones((8, 4)), ops.ones((4, 4)) / 4
    ms.set_auto_parallel_context(parallel_mode="data_parallel", device_num=4)
    try:
        assert ms.explain(f, x, w).plan.devices == 4
        assert [finding.ok for finding in ms.graph_check(f, x, w).findings] == [True] * 4
        assert [step.node.op for step in ms.graph_debug(f, x, w).steps] == "matmul tanh add sqrt sum".split()
        assert [line.runs for line in ms.graph_profile(f, x, w).lines] == [5]
    finally:
        ms.reset_auto_parallel_context()
