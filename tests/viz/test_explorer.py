"""The explorer's side in Python: what it saves, and what it answers."""

import base64
import json
import re
import sys
import types
import zlib
from collections import Counter

import nbformat
import numpy as np
import pytest
from viz import programs

import msnb as ms
from msnb import Tensor, viz
from msnb.viz import hosts
from msnb.viz.trials import TrialError


def scene(explorer, view="ir", **more):
    return explorer.scene({"stage": explorer.stage, "view": view, "changes": False, **more})


def part(scene, title):
    return next(each for each in scene["boxes"] if each.get("title") == title)


def saved_scene(payload):
    return json.loads(zlib.decompress(base64.b64decode(next(iter(payload["scenes"].values())))))


def values_of(explorer, title, **more):
    values = part(scene(explorer, **more), title)["values"]
    return explorer.answer({"op": "values", "stage": explorer.stage, "values": values})


@pytest.mark.parametrize(
    "program", [*programs.ALL, lambda: programs.chain(190), lambda: programs.chain(2000)]
)
def test_one_small_output_has_the_explorer_a_picture_and_text(program):
    bundle = program()._repr_mimebundle_()
    assert set(bundle) == {viz.MIME_TYPE, "image/svg+xml", "text/plain"}
    assert bundle[viz.MIME_TYPE]["version"] == 2
    cell = nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", bundle)])
    assert len(nbformat.writes(nbformat.v4.new_notebook(cells=[cell])).encode()) < 200_000


def test_flags_of_sharing_are_drawn_only_when_asked_for_or_when_numbers_depend_on_them():
    def gcd(a, b):
        if b == 0:
            return a
        return gcd(b, a % b)

    def climb(x):
        while x < 100:
            x = x * 2
            if x > 50:
                break
        return x

    def write_through(x, y):
        row = x[0] if x.sum() > 0 else y[0]
        row.add_(1)
        return x + y

    def words(function, *args, **more):
        return str(scene(viz.Explorer(ms.explain(function, *args), stage="parse"), **more)["boxes"])

    for call in (gcd, Tensor(4), Tensor(6)), (climb, Tensor(1.0)):
        assert not re.search(r"is_shared|scalar_or|, False|return \[", words(*call))
        assert "is_shared" in words(*call, everything=True)
    assert "is_shared" in words(write_through, Tensor([[1.0]]), Tensor([[2.0]]))


def test_a_large_graph_opens_folded_and_its_output_has_every_box():
    saved = saved_scene(viz.mimebundle(programs.chain(600))[viz.MIME_TYPE])
    assert sum(box.get("parent") in saved["open"] for box in saved["boxes"]) <= 10
    assert sum("tanh(" in box.get("title", "") and "values" in box for box in saved["boxes"]) == 300
    assert max(Counter(box.get("parent") for box in saved["boxes"]).values()) <= 48


def test_a_gradient_is_what_an_explorer_opens_on_unless_it_is_told():
    compilation = programs.straight()
    views = [viz.Explorer(compilation), viz.Explorer(compilation, "ir"), viz.Explorer(programs.effects())]
    assert [each.view for each in views] == ["grad", "ir", "ir"]


def test_a_backward_node_of_a_called_gradient_was_made_by_grad():
    boxes = scene(viz.Explorer(programs.power_loop()), "grad")["boxes"]
    made = {box["origin"].split(",")[0] for box in boxes if box["kind"] == "backward"}
    assert "made by grad" in made and not any("parse" in origin for origin in made)


def test_the_type_of_a_box_is_only_its_type():
    box = part(scene(viz.Explorer(programs.power_loop())), "sum(y)")
    assert (box["type"], box["settings"]) == ("float32[]", "axes=(0,)")


def test_each_ordering_edge_has_its_reason():
    compilation = programs.effects()
    read, write, _, later = (
        n.source.line for n in compilation.graph.nodes() if n.op in ("Load", "Assign", "print")
    )
    boxes = scene(viz.Explorer(compilation), "effects")["boxes"]
    reasons = {link[-1] for box in boxes for link in box.get("links", ())}
    assert f"line {read} reads `w` before line {write} writes it." in reasons
    assert f"line {write} writes `w` before line {later} reads it." in reasons


def test_values_and_other_orders_run_on_copies(capsys):
    compilation = programs.effects()
    explorer = viz.Explorer(compilation, inputs=[np.float32(5.0)])
    assert values_of(explorer, "a = mul(w, x)") == ["10."]
    rows = {name: answers for name, *answers in explorer.answer({"op": "without_monad"})["rows"]}
    assert rows["result 0"] == ["16.", "36."]  # 2*5 + 6, and 6*5 + 6
    assert compilation.program.parameters[0].asnumpy() == 2
    assert capsys.readouterr().out == ""


def test_python_code_is_not_run_again_for_a_value():
    seen = []

    def f(x):
        early = x * 3
        seen.append(early.asnumpy())
        return early + 1

    explorer = viz.Explorer(ms.explain(f, Tensor(1.0)), inputs=[np.float32(1.0)])
    assert values_of(explorer, "early = mul(x, 3.0)") == ["3."]
    assert "runs Python" in values_of(explorer, "add(early, 1.0)")[0]
    with pytest.raises(TrialError, match="runs Python"):
        explorer.answer({"op": "without_monad"})
    assert seen == []


def test_a_diff_marks_as_many_boxes_as_it_counts_and_has_values_on_both_sides():
    def f(x):
        a, b = ms.ops.exp(x), ms.ops.exp(x)
        return ms.ops.sin(b) + ms.ops.cos(b) + a

    explorer = viz.Explorer(ms.explain(f, Tensor(0.0)), stage="cse", changes=True, inputs=[np.float32(0)])
    shown = explorer.scene(explorer.request_for())
    marks = Counter(box.get("mark") for box in shown["boxes"] if "links" not in box)
    assert shown["summary"] == "0 added, 1 removed, 2 replaced"
    assert (marks["added"], marks["removed"], marks["replaced"]) == (0, 1, 2)
    [gone] = [box for box in shown["boxes"] if box.get("mark") == "removed"]
    request = {"op": "values", "stage": explorer.stage, "before": True, "values": gone["values"]}
    assert explorer.answer(request) == ["1."]


def test_equal_graphs_with_large_constants_do_not_differ():
    def compiled(fill):
        return ms.explain(lambda x: x + Tensor(np.full((64, 300), fill, np.float32)), ms.ops.ones((64, 300)))

    for fill in -np.inf, np.nan:
        changes = ms.diff(compiled(fill), compiled(fill))
        assert changes.added == changes.removed == changes.replaced == []
    assert [node.op for node in ms.diff(compiled(-np.inf), compiled(0.5)).replaced] == ["add"]
    assert "no data" in changes.payload([])["lack"]


def test_other_front_ends_get_a_widget_or_a_hint(monkeypatch):
    widget = "application/vnd.jupyter.widget-view+json"
    for name in "VSCODE_PID", "VSCODE_CWD":
        monkeypatch.delenv(name, raising=False)
    bundle = viz.mimebundle(programs.straight())
    assert widget not in bundle and ".widget()" in bundle["image/svg+xml"]
    monkeypatch.setitem(sys.modules, "google.colab", types.ModuleType("google.colab"))
    assert widget in viz.mimebundle(programs.straight())


def test_a_diff_of_unrelated_graphs():
    def f(x):
        return ms.ops.sin(x) * 2 + x

    def g(x):
        return ms.ops.exp(ms.ops.sin(x) * 3 + x)

    x = Tensor(1.0)
    changes = ms.diff(ms.explain(f, x), ms.explain(g, x))
    assert [[node.op for node in nodes] for nodes in (changes.added, changes.removed, changes.replaced)] == [
        ["exp"],
        [],
        ["mul", "return"],
    ]
    assert [line[0] for line in str(changes).splitlines() if "sin" in line or "exp" in line] == [" ", "+"]
    assert "+ exp" in changes._repr_mimebundle_()["image/svg+xml"].replace("\xa0", " ")
    with pytest.raises(TypeError, match="msnb.explain"):
        ms.diff(f, g)


def test_the_gradient_opens_on_a_stage_that_still_has_the_forward_pass():
    explorer = viz.Explorer(ms.explain(ms.grad(lambda x: ms.ops.sin(x)), Tensor(1.0)), "grad")
    shown = scene(explorer, "grad")
    assert shown["rules"][str(part(shown, "sin(x)")["uid"])]["op"] == "sin"


@pytest.mark.parametrize(
    "options",
    [{"view": "shape"}, {"stage": "link"}, {"view": "code", "stage": "parse"}, {"colours": {1: "red"}}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError):
        viz.Explorer(programs.straight(), **options)


def test_a_request_for_a_forgotten_graph_gets_a_message():
    assert "Run the cell again" in hosts.answer({"op": "scene", "explorer": "gone"})["error"]


def test_text_cannot_end_the_script_of_the_page():
    page = programs.awkward_text().to_html()
    assert page.count("</script>") == 2  # the payload, and the code
    assert json.dumps("parse") in page


def test_the_kernel_keeps_only_so_much_data_for_older_explorers(monkeypatch):
    monkeypatch.setattr(hosts, "KEPT_BYTES", 1000)
    compilation = ms.explain(lambda x: x * 2, ms.ops.ones(200))
    shared = np.ones(200, np.float32)
    arrays = [shared, shared.copy(), shared.copy(), shared]
    explorers = [viz.Explorer(compilation, inputs=[array]) for array in arrays]
    for explorer in explorers[1], explorers[0], *explorers[2:]:
        hosts.keep(explorer)
    assert [each.inputs is not None for each in explorers] == [True, False, True, True]
    request = {"op": "values", "explorer": explorers[1].id, "stage": 0, "values": []}
    assert "to save memory" in hosts.answer(request)["error"]
