"""Graphs typed as text, used as functions."""

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, ops

CUBE = """graph cube(%x: float32[?]) -> (float32[?]) {
  %s: float32[?] = mul(%x, %x)
  %c: float32[?] = mul(%s, %x)
  return %c
}"""

POWER = """graph power(%x: float32[], %n: int) -> (float32[]) {
  %done: bool = scalar_eq(%n, 0)
  if(%done) then { return float32(1) } else { yield }
  %m: int = scalar_sub(%n, 1)
  %rest: float32[] = call(%x, %m) graph="power"
  %y: float32[] = mul(%x, %rest)
  return %y
}"""


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "compiled"])
def test_a_typed_graph_is_a_function_like_any_other(wrap):
    cube, power = ms.from_ir(CUBE), ms.from_ir(POWER)
    x = Tensor([1.0, 2.0])
    assert wrap(lambda x: cube(cube(x)))(x).tolist() == [1, 512]
    assert wrap(ms.grad(lambda x: cube(x).sum()))(x).tolist() == [3, 12]
    assert wrap(ms.vmap(cube))(Tensor([[1.0], [3.0]])).tolist() == [[1], [27]]
    assert wrap(lambda x: power(x, 2) + power(x, 3))(Tensor(2.0)).tolist() == 12
    assert wrap(ms.grad(ms.grad(power)))(Tensor(2.0), ms.mutable(4)).tolist() == 48
    assert ms.graph_check(cube, x).ok


def test_its_nodes_are_the_first_stage_and_point_at_the_text():
    graph = ms.explain(ms.from_ir(CUBE), Tensor([1.0])).stages["parse"]
    assert [(node.op, node.source.line) for node in graph.nodes()[:2]] == [("mul", 2), ("mul", 3)]
    assert (graph.name, graph.params[0].name) == ("cube", "x")


def test_the_text_of_every_stage_runs(mode, capsys):
    def halve(x):
        return x if x.sum() < 1 else halve(x / 2)

    def f(x, p):
        while p < 5:
            ops.assign(p, p * 2)
            print(p)
            if p > 100:
                break
        return halve(ops.relu(x * p) + 1) * 2

    for name, graph in ms.explain(f, Tensor([0.5, 1.0]), Parameter(2.0, "p")).stages.items():
        for function in (ms.from_ir(str(graph)), ms.jit(ms.from_ir(str(graph)))):
            p = Parameter(2.0, "p")
            assert function(Tensor([0.5, 1.0]), p).tolist() == [5 / 8, 9 / 8], name
            assert (p.tolist(), capsys.readouterr().out) == (8, "4.0\n8.0\n"), name


def test_a_printed_gradient_can_be_differentiated_again():
    def power(x):
        y = x
        while y < 20:
            y = y * x
        return y

    slope = ms.from_ir(str(ms.explain(ms.grad(power), Tensor(2.0)).graph))
    assert [each.tolist() for each in ms.jit(ms.value_and_grad(slope))(Tensor(2.0))] == [5 * 2**4, 20 * 2**3]


@pytest.mark.parametrize(
    "args, message",
    [((), "given 0 arguments"), ((Tensor([1]),), r"given int64\[1\]"), ((np.ones(2),), "given ndarray")],
)
def test_wrong_arguments_are_refused(args, message):
    with pytest.raises(TypeError, match=message):
        ms.from_ir(CUBE)(*args)


@pytest.mark.parametrize("node", ["mul(%x)", "mul(%x, %x, %x)", 'mul(%x, %x) dtype="int8"', "relu(%x, %x)"])
def test_a_node_with_the_wrong_operands_is_refused_at_its_line(node):
    with pytest.raises(ms.CompileError, match="wrong operands") as caught:
        ms.from_ir(CUBE.replace("mul(%x, %x)", node))
    assert caught.value.source.line == 2
