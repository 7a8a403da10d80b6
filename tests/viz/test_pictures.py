"""What the three pictures show."""

import signal
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from viz import programs

import msnb as ms
from msnb import Tensor, viz
from msnb.viz.pictures import layout
from msnb.viz.pictures.drawing import PICTURES, draw


def words(svg):
    return [text.text.replace("\xa0", " ") for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def titles(group):
    return [box.title for box in group.boxes()]


@pytest.mark.parametrize("view", PICTURES)
@pytest.mark.parametrize("program", programs.ALL)
def test_every_stage_draws_every_operation_once(program, view):
    hidden = {"yield", "continue", "break", "return", "unreachable", "if", "loop", "block", "fused"}
    hidden |= {"UpdateState", "Depend"} if view != "effects" else set()
    compilation = program()
    for step in compilation.steps:
        if step.changed:
            drawn = [box.node for box in draw(step.graph, view).root.boxes() if box.node]
            expected = [node.uid for node in step.graph.nodes() if node.op not in hidden]
            assert sorted(node.uid for node in drawn if node.op not in hidden) == sorted(expected)
    assert len(words(compilation.graph.to_svg(view))) >= len(expected)


def test_a_loop_has_each_variable_once_and_constants_inside_their_users():
    shown = titles(draw(programs.power_loop().stages["parse grow"]).root)
    assert shown == ["x", "w", "y", "sum(y)", "less(·, 100.0)", "while", "y = mul(y, w)", "sum(y)", "return"]


def test_only_the_effects_view_has_tokens():
    graph = programs.effects().graph
    assert {"U", "IO"} <= {edge.kind for edge in draw(graph, "effects").edges}
    assert {edge.kind for edge in draw(graph, "ir").edges} == {"data"}
    assert any("runs Python" in word for word in words(graph.to_svg()))


def test_saved_values_cross_from_forward_to_backward():
    diagram = draw(programs.straight().graph, "grad")
    forward, backward = diagram.root.children
    crossing = [edge for edge in diagram.edges if edge.kind == "saved"]
    assert {"x", "a = tanh(z)"} <= {edge.tail.title for edge in crossing}
    assert all(edge.tail in forward.boxes() and edge.head in backward.boxes() for edge in crossing)


def test_labels_do_not_mislead():
    def f(x):
        d = x + 1
        first = [d]
        d = x * np.float32(2048 / 2047)
        return first[0] / d

    shown = " ".join(titles(draw(ms.explain(f, Tensor(1.0)).graph).root))
    assert "div(d, d′)" in shown and "1.000488" in shown


@pytest.mark.parametrize("view", PICTURES)
def test_text_shows_as_typed(view):
    assert f"{programs.AWKWARD} {{}}" in words(programs.awkward_text().graph.to_svg(view))


def test_an_unknown_view_is_refused():
    with pytest.raises(ValueError, match="ir, effects, grad"):
        programs.straight().graph.to_dot("gradient")


def test_a_long_layout_is_stopped_and_the_next_one_works():
    tangle = "".join(f"{a} -> {(a * 37 + b * 101) % 900};" for a in range(900) for b in range(8))
    with pytest.raises(viz.LayoutError, match="stopped after"):
        layout.lay_out(f"digraph {{ {tangle} }}", seconds=0.2)
    assert words(layout.lay_out("digraph { a }")) == ["a"]


def test_drawing_prints_nothing():
    code = "import msnb as ms; ms.explain(ms.ops.sin, ms.Tensor(1.0)).graph.to_svg()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_the_backward_pass_is_beside_the_forward_pass_even_if_it_uses_only_inputs():
    def f(x, w):
        return ((x * w * 2 + 1).sum() - 4) / 3

    graph = ms.explain(ms.value_and_grad(f, (0, 1)), Tensor([1.0, 2.0]), Tensor(3.0)).graph
    groups = ElementTree.fromstring(graph.to_svg("grad")).iterfind(".//{*}g[@class='cluster']")
    tops = {title.text: int(frame.get("y")) for frame, title in groups}
    assert tops["backward"] >= tops["forward"] - 10


def test_an_interrupt_spares_the_idle_layout_process():
    layout.lay_out("digraph { a }")
    process = layout._WORKER.process
    process.send_signal(signal.SIGINT)
    assert words(layout.lay_out("digraph { b }")) == ["b"] and layout._WORKER.process is process


def test_a_step_inside_the_differentiated_function_is_no_update():
    def after_one_step(w):
        return ms.ops.tanh(w - ms.grad(ms.ops.sin)(w)) + 1

    graph = ms.explain(lambda w: ms.ops.mul(*ms.value_and_grad(after_one_step)(w)), Tensor(1.0)).graph
    ops = {
        side.title: [box.node.op for box in side.boxes() if box.node]
        for side in draw(graph, "grad").root.children
    }
    assert {"tanh", "add"} <= set(ops["forward"]) and ops["update"] == ["mul", "return"]


def test_what_a_built_in_gives_is_named_by_the_user():
    def f(a, b):
        least = min(a, b)
        return least * 2

    assert "mul(least, 2.0)" in titles(draw(ms.explain(f, Tensor(1.0), Tensor(2.0)).graph).root)


def test_a_folded_box_has_the_deepest_colour_inside_it_and_says_where_it_is_from():
    compilation = programs.chain(300)
    first, second = compilation.stages["parse"].body.nodes[:2]
    dot = viz.Explorer(
        compilation, stage="parse", colours={first.uid: "#ffeedd", second.uid: "#ff8800"}
    ).to_dot()
    assert "#ff8800" in dot and "#ffeedd" not in dot and f"line {first.source.line}" in dot
