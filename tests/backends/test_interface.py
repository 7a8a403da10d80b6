"""Back ends and stages: each can be added from outside, with no edit to what chooses or shows them."""

import dataclasses

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, ops, viz
from msnb.backends import tiers
from msnb.backends.catalogue import BACKENDS
from msnb.backends.evaluator import Evaluator
from msnb.backends.executable import Executable
from msnb.backends.interface import Backend, Conditions, Job, Support, fusion_for
from msnb.backends.stages import Pass, Role
from msnb.compiler.pipeline import PIPELINE, passes_of
from msnb.ir.builder import Rewriter
from msnb.ir.graph import Graph
from msnb.notebook import graph_mode

X = np.array([0.5, 1.0, 2.0], np.float32)


def wave(x):
    return ops.sin(x * 2 + 1) * x - 3


class WithoutSine(Backend):
    def __init__(self):
        self.compiled, self.fusion = [], fusion_for(self)

    def takes(self, conditions):
        return conditions.jit_level == "O1"

    def supports(self, node):
        return Support.ALONE if node.op == "sin" else Support.IN_A_LOOP

    @property
    def passes(self):
        return (self.fusion,)

    def compile(self, job, conditions):
        self.compiled.append(job.graph)
        return Evaluator(job.graph).run


def test_a_new_back_end_gets_its_own_groups_and_compiles_once():
    backend = WithoutSine()
    executable = Executable(Job(ms.explain(wave, Tensor(X)).whole_graph), [backend, *BACKENDS])
    for level in "O1", "O0", "O1", None:
        [result] = executable[Conditions(level)]([X])
        np.testing.assert_allclose(result, np.sin(X * 2 + 1) * X - 3, rtol=1e-6)
    [graph] = backend.compiled
    outline = [[each.op for each in n.regions[0].nodes] if n.regions else n.op for n in graph.body.nodes]
    assert outline == [["mul", "add"], "sin", ["mul", "sub"]]


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (Conditions(), "Tiers"),
        (Conditions("O0"), "Evaluating"),
        (Conditions("O1"), "Native"),
        (Conditions("O1", devices="simulated"), "SimulatedDevices"),
        (Conditions("O0", devices="mpi"), "Ranks"),
        (Conditions("O1", checks_nan=True, devices="mpi"), "NanChecking"),
        (Conditions("O1", checks_nan=True, is_taped=True, devices="mpi"), "Taped"),
    ],
)
def test_who_takes_a_call(conditions, expected):
    assert next(type(each).__name__ for each in BACKENDS if each.takes(conditions)) == expected


def test_a_call_that_nobody_takes_is_refused():
    with pytest.raises(ValueError, match="no back end.*O3"):
        ms.explain(wave, Tensor(X)).run([X], "O3")


def test_a_graph_that_never_gets_hot_is_not_counted(monkeypatch):
    graph = ms.explain(wave, Tensor(X)).graph
    counted, nodes = [], Graph.nodes
    monkeypatch.setattr(Graph, "nodes", lambda self: counted.append(self) or nodes(self))
    run = tiers.TIERS.compile(Job(graph), Conditions())
    for _ in range(tiers.HOT_AFTER):
        run([X])
    assert not counted
    run([X])
    assert counted


@pytest.fixture
def pipeline():
    before = list(PIPELINE)
    yield PIPELINE
    PIPELINE[:] = before


def test_a_new_stage_is_one_entry_and_comes_before_every_gradient(pipeline):
    class Turning(Rewriter):
        def visit(self, node):
            self.keep(node.but(op="exp") if node.op == "sin" else node)

    turn = Pass("turn", Role.LOWER, "sin becomes exp.", lambda graph: Turning().run(graph), is_optional=True)
    pipeline.insert(len(passes_of(Role.LOWER)), turn)

    gradient = ms.jit(ms.grad(lambda x: ops.sin(x).sum()))(Tensor(X))
    cell = graph_mode("ops.sin(x).sum()", {"ops": ops, "x": Tensor(X)}, grad=["x"])
    for found in gradient, cell.run().grads["x"]:
        np.testing.assert_allclose(found.asnumpy(), np.exp(X), rtol=1e-6)
    assert "turn" in ms.explain(lambda x: ops.sin(x), Tensor(X)).stages
    assert "turn" not in ms.explain(lambda x: ops.exp(x), Tensor(X)).stages


def test_nothing_depends_on_what_a_stage_is_called(pipeline):
    pipeline[:] = [dataclasses.replace(each, name=each.name.upper()) for each in pipeline]
    p = ms.Parameter(X)

    def f(x):
        p.set_data(p * 1)
        return (ops.stop_gradient(x) * x * p).sum()

    compilation = ms.explain(f, Tensor(X))
    assert viz.Explorer(compilation, inputs=[X]).answer({"op": "without_monad"})["tried"]
    assert [finding.ok for finding in ms.graph_check(f, Tensor(X)).findings] == [True] * 4
    compiled = ms.jit(f)
    assert ms.grad(lambda x: compiled(x) + 0)(Tensor(X)).tolist() == (X * X).tolist()
