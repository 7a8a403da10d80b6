"""The explorer's side in Python: what it saves, and what it answers."""

import json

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
    return next(each for each in scene["parts"].values() if each["title"] == title)


@pytest.mark.parametrize(
    "program", [*programs.ALL, lambda: programs.chain(190), lambda: programs.chain(2000)]
)
def test_one_small_output_has_the_explorer_a_picture_and_text(program):
    bundle = program()._repr_mimebundle_()
    assert set(bundle) == {viz.MIME_TYPE, "image/svg+xml", "text/plain"}
    assert bundle[viz.MIME_TYPE]["version"] == 1
    cell = nbformat.v4.new_code_cell(outputs=[nbformat.v4.new_output("display_data", bundle)])
    assert len(nbformat.writes(nbformat.v4.new_notebook(cells=[cell])).encode()) < 200_000


def test_a_large_graph_opens_folded_and_search_unfolds_it():
    explorer = viz.Explorer(programs.chain(600))
    assert len(scene(explorer)["parts"]) <= 60
    found = scene(explorer, search="TANH", skip=150)
    assert found["matches"] == 300
    assert "tanh" in found["parts"][found["found"]]["title"]


def test_each_ordering_edge_has_its_reason():
    compilation = programs.effects()
    read, write, _, later = (
        n.source.line for n in compilation.graph.nodes() if n.op in ("Load", "Assign", "print")
    )
    reasons = {
        edge.split(" ", 2)[-1] for edge in scene(viz.Explorer(compilation), "effects")["edges"].values()
    }
    assert f"line {read} reads `w` before line {write} writes it." in reasons
    assert f"line {write} writes `w` before line {later} reads it." in reasons


def test_values_and_other_orders_run_on_copies(capsys):
    compilation = programs.effects()
    explorer = viz.Explorer(compilation, inputs=[np.float32(5.0)])
    values = part(scene(explorer), "a = mul(·, x)")["values"]
    assert explorer.answer({"op": "values", "stage": explorer.stage, "values": values}) == ["10."]
    rows = {name: answers for name, *answers in explorer.answer({"op": "without_monad"})["rows"]}
    assert rows["result 0"] == ["16.", "36."]  # 2*5 + 6, and 6*5 + 6
    assert compilation.program.parameters[0].asnumpy() == 2
    assert capsys.readouterr().out == ""


def test_python_code_is_not_run_again_for_a_value():
    seen = []

    def f(x):
        seen.append(x.asnumpy())
        return x + 1

    explorer = viz.Explorer(ms.explain(f, Tensor(1.0)), inputs=[np.float32(1.0)])
    with pytest.raises(TrialError, match="runs Python"):
        explorer.answer({"op": "values", "stage": explorer.stage, "values": []})
    assert seen == []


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
    assert "+ exp" in changes._repr_mimebundle_()["image/svg+xml"]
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
    assert page.count("</script>") == 1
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
