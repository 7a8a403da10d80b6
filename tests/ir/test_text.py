"""The printer, the parser and the verifier."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import msnb as ms
from msnb import Tensor
from msnb.backends.evaluator import evaluate
from msnb.ir import CompileError, Const, Graph, Node, Region, Value, parse, to_text

HALVE = """\
graph halve(%x: float32[?], %"the limit": float) -> (float32[?], int) {
  %0: float32[] = cast(%"the limit") dtype="float32"
  %y: float32[?], %n: int = loop ^1(%x, 0) test(%y.1: float32[?], %n.1: int) {
    yield True, %y.1, %n.1
  } body(%y.2: float32[?], %n.2: int) {
    %1: float32[] = sum(%y.2) axes=(0,) keepdims=False
    %2: bool[] = less(%1, %0)
    if(%2) then {
      break ^1 %y.2, %n.2
    } else {
      yield
    }
    %y.3: float32[?] = mul(%y.2, float32(0.5))
    %n.3: int = scalar_add(%n.2, 1)
    continue ^1 %y.3, %n.3
  }
  return %y, %n
}
"""


def without_comments(graph):
    return "".join(line.partition("  # line")[0] + "\n" for line in str(graph).splitlines())


@pytest.mark.parametrize(
    "text", [HALVE, "\ufeff" + HALVE, HALVE.replace("\n", "\r\n"), HALVE.replace("  ", "\t")]
)
def test_text_reads_runs_and_prints_back(text):
    graph = parse(text)
    assert without_comments(graph) == HALVE
    y, n = evaluate(graph, np.array([8, 8], np.float32), 3.0)
    assert (y.tolist(), n) == ([1, 1], 3)


@pytest.mark.parametrize(
    "data",
    [
        np.array([0.1, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3.4e38], np.float32),
        np.array([[1 / 3, 1e300]]),
        np.array(0.1, np.float16),
        np.array([2**64 - 1], np.uint64),
        np.array([True, False]),
        np.zeros((0, 3), np.int8),
        np.broadcast_to(np.int32(-7), (2, 3)),
        np.arange(100).reshape(10, 10).T,
    ],
    ids=str,
)
def test_constants_keep_every_bit(data):
    const = Const(data)
    [read] = evaluate(parse(str(Graph("g", Region(exit=Node("return", (const,))), (const.type,)))))
    assert (read.dtype, read.shape, read.tobytes()) == (data.dtype, data.shape, data.tobytes())


@pytest.mark.parametrize("name", ['a"b', "#", "x y", "数据", "{a|b}", "\\N", "two\nlines"])
def test_any_name_survives(name):
    value = Value(Const(1).type, name)
    graph = Graph(name, Region((value,), [], Node("return", (value,))), (value.type,))
    assert without_comments(parse(str(graph))) == str(graph)


def test_brief_text_leaves_out_large_constants():
    table = Tensor(np.arange(100.0))
    assert "float64[100](...)" in to_text(ms.explain(lambda x: x + table, table * 2).graph, brief=True)


@pytest.mark.parametrize(
    ("old", "new", "message", "line"),
    [
        ("mul(%y.2,", "mul(%z,", "expected a value defined above, found `z`", 13),
        ("mul(%y.2,", "mul(%y.1,", "not defined at that point", 13),
        ("mul(", "times(", "`times` is not an operation", 13),
        ("%y.3: float32[?] =", "%y.3: int32[?] =", r"gives \(float32\[\?\]\) where \(int32\[\?\]\)", 13),
        ("float32(0.5)", "0.5", r"Write a constant as `float32\(2.0\)`", 13),
        ("%y.3: float32[?] =", "%y.3 =", "expected `:` and a type", 13),
        ("float32(0.5)", "int32(2)", "cannot take", 13),
        ("float32(0.5)", "float32[3](1, 2)", "2 elements do not make", 13),
        ("float32(0.5)", "int8(300)", "expected a int8 element", 13),
        ("break ^1", "break ^2", "has no target here", 9),
        ("continue ^1 %y.3, %n.3", "yield %y.3, %n.3", "has no target here", 15),
        ("continue ^1 %y.3, %n.3", "continue ^1 %n.3, %y.3", "carries", 15),
        ("if(%2)", "if(%1)", "needs one condition", 8),
        ("^1(%x, 0)", "^1(%x)", "starts with", 3),
        ("%n.3: int =", "%n.2: int =", "defined twice", 14),
        ("      yield\n", "", "expected an exit", 11),
        ("  return %y, %n\n}", "  return %y, %n", "expected `}`, found the end", 17),
    ],
)
def test_broken_ir_is_refused_at_its_line(old, new, message, line):
    with pytest.raises(CompileError, match=message) as caught:
        parse(HALVE.replace(old, new))
    assert caught.value.source.line == line


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%v: int64[] = Assign(%p, int64(1))", "takes tokens"),
        ("%v: int64[] = Assign(%p, int64(1), %u)", "followed by no UpdateState"),
    ],
)
def test_an_effect_off_its_chain_is_refused(body, message):
    with pytest.raises(CompileError, match=message):
        parse(f"graph g(%p: ref<int64[]>, %u: U) -> () {{ {body} return }}")


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(
    st.integers(0, len(HALVE)), st.integers(0, 12), st.text('%(){}[],:=^"?-.1e9 xyloopifbreak', max_size=6)
)
def test_damaged_text_loads_or_gets_a_clear_error(start, length, insert):
    try:
        assert parse(HALVE[:start] + insert + HALVE[start + length :]).nodes()
    except CompileError as error:
        assert error.source.line >= 1


def test_deep_nesting_is_refused():
    with pytest.raises(CompileError, match="nested more than"):
        parse("graph g() -> () { sum() axes=" + "(" * 10_000)
