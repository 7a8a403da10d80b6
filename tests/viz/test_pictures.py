"""What the three pictures show."""

import re
import signal
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from viz import programs

import msnb as ms
from msnb import Parameter, Tensor, nn, ops, viz
from msnb.viz.pictures import folding, layout, sheets
from msnb.viz.pictures.composing import PICTURES, draw
from msnb.viz.pictures.drawing import Style


def words(svg):
    return [text.text.replace("\xa0", " ") for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def titles(graph, view="ir"):
    return [box.title for box in draw(graph, Style(view)).root.leaves()]


def first_screen(diagram, view="ir"):
    opened = folding.first_open(diagram, view)
    return [box for box in diagram.root.walk() if box.parent in opened and box not in opened and box.parent]


@pytest.mark.parametrize("everything", [False, True])
@pytest.mark.parametrize("view", PICTURES)
@pytest.mark.parametrize("program", programs.ALL)
def test_every_stage_draws_every_operation_once(program, view, everything):
    hidden = {"yield", "continue", "break", "return", "unreachable", "if", "loop", "block", "fused"}
    hidden |= {"UpdateState", "Depend"} if view != "effects" else set()
    hidden |= set() if everything else {"push", "pop", "has_items", "Load"}
    compilation = program()
    for step in (step for step in compilation.steps if step.changed):
        diagram = draw(step.graph, Style(view, everything))
        drawn = [box.node for box in diagram.boxes() if box.node and not box.children and box.kind != "gap"]
        expected = [node.uid for node in step.graph.nodes() if node.op not in hidden]
        assert sorted(node.uid for node in drawn if node.op not in hidden) == sorted(expected)
    assert len(words(compilation.graph.to_svg(view))) >= len(expected)


@pytest.mark.parametrize("view", ["ir", "effects"])
@pytest.mark.parametrize("program", programs.ALL)
def test_a_sheet_gives_each_point_its_own_place_and_each_path_a_point_in_every_row(program, view):
    for step in program().steps:
        wirings = sheets.wirings_of(draw(step.graph, Style(view)))
        for sheet in sheets.sheets_for([sheets.shape_of(*pair) for pair in wirings.items()]):
            assert len(set(sheet["places"])) == len(sheet["places"])
            for path in sheet["paths"]:
                rows = [sheet["places"][point][0] for point in path]
                assert all(abs(a - b) <= 1 for a, b in zip(rows, rows[1:]))


def test_a_loop_has_each_variable_once_and_constants_inside_their_users():
    shown = titles(programs.power_loop().stages["parse grow"])
    assert shown == ["x", "w", "y", "sum(y)", "less(·, 100.0)", "while", "y = mul(y, w)", "sum(y)", "return"]


def test_a_small_program_opens_on_its_lines():
    diagram = draw(programs.power_loop().stages["parse grow"], Style())
    lines = [text for box in first_screen(diagram) for text in box.code]
    assert lines == ["while y.sum() < 100", "y = y * w", "y.sum()"]


def test_only_the_effects_view_has_tokens():
    graph = programs.effects().graph
    assert {"U", "IO"} <= {edge.kind for edge in draw(graph, Style("effects")).edges}
    assert {edge.kind for edge in draw(graph, Style()).edges} == {"data"}
    assert any("runs Python" in word for word in words(graph.to_svg()))


def test_each_backward_node_is_on_the_row_of_its_forward_node():
    graph = programs.straight().whole_graph
    diagram = draw(graph, Style("grad"))
    beside = {box.node: box.row.node.uid for box in diagram.boxes() if box.row and box.kind == "backward"}
    assert beside == {node: node.forward for node in graph.nodes() if node.forward is not None}
    assert all(edge.head.side == edge.tail.side or edge.head.kind == "exit" for edge in diagram.edges)


def test_a_line_has_its_gradient_beside_it_as_a_formula():
    def f(x, w):
        y = x * w
        z = y * y * y
        return z

    diagram = draw(
        ms.explain(ms.value_and_grad(f, (0, 1)), Tensor(1.0), Tensor(2.0)).whole_graph, Style("grad")
    )
    [twin] = next(box for box in first_screen(diagram) if box.title == "y = x * w").backward
    assert set(twin.code) == {"d_x = d_y * w", "d_w = d_y * x"}
    assert {value.name for value in twin.saved} == {"x", "w"}


def test_a_gradient_whose_forward_node_is_gone_has_a_row_of_its_own():
    graph = ms.explain(ms.grad(lambda x: ops.sin(x)), Tensor(1.0)).whole_graph
    rows = [box for box in draw(graph, Style("grad")).root.leaves() if box.kind == "gap"]
    assert [[box.node.op for box in row.backward] for row in rows] == [["cos"]]


def test_a_model_opens_on_its_layers_and_equal_ones_are_one_box():
    net = nn.SequentialCell(nn.Dense(3, 8), *[nn.Dense(8, 8) for _ in range(12)], nn.LayerNorm((8,)))
    diagram = draw(ms.explain(net, ops.ones((2, 3))).whole_graph, Style())
    layers = [(box.title, box.aside, box.type, box.tag) for box in first_screen(diagram)[1:-1]]
    assert layers == [
        ("layer 0", "Dense", "2×8", "32 params"),  # 3 * 8 + 8
        ("Dense × 12", "layer 1–12", "2×8", "864 params"),  # 12 * (8 * 8 + 8)
        ("layer 13", "LayerNorm", "2×8", "16 params"),
    ]
    assert [box.title for box in first_screen(diagram)[-2].children] == ["layer_norm"]
    assert not any(box.node and box.node.op == "Load" for box in diagram.boxes())
    shapes = [
        sheets.shape_of(*pair) for pair in sheets.wirings_of(diagram).items() if pair[0].aside == "Dense"
    ]
    assert len(shapes) == 13 and len(set(shapes)) == 1


def test_layers_that_differ_or_stand_side_by_side_are_no_repeat():
    class Heads(nn.Cell):
        def __init__(self):
            super().__init__()
            self.heads = nn.CellList([nn.Conv2d(2, 2, 3) for _ in range(3)])
            self.wider = nn.SequentialCell([nn.Conv2d(2, 2, 3, dilation=n) for n in (1, 2, 3)])

        def construct(self, x):
            return self.wider(ops.cat([head(x) for head in self.heads]))

    diagram = draw(ms.explain(Heads(), ops.ones((1, 2, 8, 8))).whole_graph, Style())
    assert "repeat" not in {box.kind for box in diagram.boxes()}


def test_an_optimizer_is_one_box_with_one_edge_from_each_layer():
    diagram = draw(programs.training().whole_graph, Style("grad"))
    [optimizer] = [box for box in first_screen(diagram, "grad") if box.side == "update"]
    assert (optimizer.title, optimizer.settings) == ("SGD", "updates 4 Parameters")
    edges = folding.shown_edges(diagram, folding.first_open(diagram, "grad"))
    assert sorted(edge.tail.title for edge in edges if edge.head is optimizer) == ["layer 0", "layer 2"]


def reasons(function, *arguments):
    graph = ms.explain(function, *arguments).whole_graph
    first = function.__code__.co_firstlineno
    said = {edge.why for edge in draw(graph, Style("effects")).edges}
    return {re.sub(r"line (\d+)", lambda found: f"line {int(found[1]) - first}", why) for why in said}


def test_the_reasons_for_an_order_in_a_loop_speak_of_the_next_pass():
    p = Parameter(1.0, "p")

    def f(x):
        while x < 9:
            ops.assign(p, x)
            x = x + p * 2
            print(x)
        return x

    said = reasons(f, Tensor(1.0))
    assert "line 4 prints before line 4 prints in the next pass of the loop." in said
    assert not {"line 4 prints before line 4 prints.", "line 3 reads `p` before line 2 writes it."} & said

    def g(x):
        while x < 9:
            x = x + p
            ops.assign(p, x)
        return x

    said = reasons(g, Tensor(1.0))
    assert "line 2 reads `p` before line 3 writes it." in said
    assert "line 3 writes `p` before line 2 reads it in the next pass of the loop." in said


def test_two_reads_are_not_said_to_need_an_order():
    p, q = Parameter(1.0, "p"), Parameter(2.0, "q")

    def f(x):
        if x > 0:
            x = x * p
        return x * q

    said = reasons(f, Tensor(1.0))
    assert not any(re.search("reads .* before .* reads", why) for why in said)
    assert any(why.startswith("Reads need no order") for why in said)


def test_labels_do_not_mislead():
    def f(x):
        d = x + 1
        first = [d]
        d = x * np.float32(2048 / 2047)
        return first[0] / d

    shown = " ".join(titles(ms.explain(f, Tensor(1.0)).graph))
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


def test_a_still_picture_is_a_mirror_too():
    svg = programs.straight().whole_graph.to_svg("grad")
    texts = ElementTree.fromstring(svg).iterfind(".//{*}text")
    places = {text.text.replace("\xa0", " "): (float(text.get("x")), float(text.get("y"))) for text in texts}
    (forward_x, forward_y), (backward_x, backward_y) = places["a = tanh(z)"], places["d_z = mul(d_a, ·)"]
    assert backward_x > forward_x + 200 and abs(backward_y - forward_y) < 100


def test_an_interrupt_spares_the_idle_layout_process():
    layout.lay_out("digraph { a }")
    process = layout._WORKER.process
    process.send_signal(signal.SIGINT)
    assert words(layout.lay_out("digraph { b }")) == ["b"] and layout._WORKER.process is process


def test_a_step_inside_the_differentiated_function_is_no_update():
    def after_one_step(w):
        return ms.ops.tanh(w - ms.grad(ms.ops.sin)(w)) + 1

    graph = ms.explain(lambda w: ms.ops.mul(*ms.value_and_grad(after_one_step)(w)), Tensor(1.0)).graph
    leaves = draw(graph, Style("grad")).root.leaves()
    sides = {
        side: [box.node.op for box in leaves if box.node and box.side == side]
        for side in ("forward", "update")
    }
    assert {"tanh", "add"} <= set(sides["forward"]) and sides["update"] == ["return", "mul"]


def test_what_a_built_in_gives_is_named_by_the_user():
    def f(a, b):
        least = min(a, b)
        return least * 2

    assert "mul(least, 2.0)" in titles(ms.explain(f, Tensor(1.0), Tensor(2.0)).graph)


def test_a_folded_box_has_the_deepest_colour_inside_it():
    compilation = programs.chain(300)
    first, second = compilation.stages["parse"].body.nodes[:2]
    dot = viz.Explorer(
        compilation, stage="parse", colours={first.uid: "#ffeedd", second.uid: "#ff8800"}
    ).to_dot()
    assert "#ff8800" in dot and "#ffeedd" not in dot


def beside(diagram):
    """For each row of the user's lines, the text on its right."""
    rows = (box for box in diagram.root.walk() if box.kind == "line" and box.backward)
    return {box.title: (*box.backward[0].code, box.backward[0].remark) for box in rows}


def test_each_tangent_is_beside_its_value():
    def power(x):
        y = x
        while y < 20:
            y = y * x
        return y

    compilation = ms.explain(lambda x, x_dot: ms.jvp(power, x, x_dot), Tensor(2.0), Tensor(1.0))
    diagram = draw(compilation.stages["dce"], Style("grad"))
    assert diagram.of_tangents and beside(diagram) == {"y = y * x": ("y_dot = y_dot * x + x_dot * y", "")}
    rows = {box.title: [each.title for each in box.backward] for box in diagram.root.leaves()}
    assert (rows["y"], rows["return y"]) == (["y_dot"], ["return y_dot"])
    assert "y_dot" in " ".join(words(compilation.stages["dce"].to_svg("grad")))


def test_the_mirror_says_what_is_computed_again():
    def block(x):
        a = ops.exp(x)
        return ops.sin(a)

    graph = ms.explain(ms.value_and_grad(lambda x: ms.recompute(block, x)), ops.ones(3)).stages["dce"]
    rows = beside(draw(graph, Style("grad")))
    assert (rows["a = ops.exp(x)"][0], rows["a = ops.exp(x)"][-1]) == ("a = exp(x)", "1 node computed again")
