"""Pictures can be read and moved about in: in JupyterLab at 1440 x 900, with the file browser open."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect
from viz import models

PROGRAMS = models.cells()
CELLS = ["%load_ext msnb", models.SETUP, *(cell for pair in PROGRAMS.values() for cell in pair)]
INDEX = {name: 3 + 2 * position for position, name in enumerate(PROGRAMS)}
SMALL = [
    'p, k = ms.Parameter(Tensor(2.0), "a_long_name_" * 5), 2.0',
    "%%graph_mode --show effects\nscale = 2 + 3\nb = p * w\nops.assign(p, b)\nops.assign(p, p * scale)\nb",
    "%%graph_mode --interact k=0:4:1\nw * k",
    "%graph_debug (lambda t: ops.log(ops.sin(t) - 2))(w)",
]
EFFECTS, SLIDER, DEBUGGER = range(len(CELLS) + 1, len(CELLS) + 4)

FAULTS = Path(__file__).with_name("legibility.js").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def nb(module_lab):
    module_lab.page.set_viewport_size({"width": 1440, "height": 900})
    notebook = module_lab.open([*CELLS, *SMALL])
    notebook.page.evaluate("jupyterapp.shell.activateById('filebrowser')")
    return notebook


def shown(nb, which):
    explorer = nb.explorer(INDEX.get(which, which))
    explorer.evaluate("(root) => root.scrollIntoView({ block: 'center' })")
    return explorer


def node(explorer, text):
    return explorer.locator("g.node", has_text=text).first


def assert_legible(explorer):
    for _ in range(20):  # a picture glides, and a notebook scrolls
        if not (faults := explorer.evaluate(FAULTS)):
            return
        explorer.page.wait_for_timeout(100)
        explorer.evaluate("(root) => root.scrollIntoView({ block: 'center' })")
    assert faults == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("loop", "y = y + w * x"),
        ("loop, gradient", "d_w = sum(d_y * y)"),
        ("Newton", "if abs(step) > 1"),
        ("Newton, gradient", "d_step = -d_root"),
        ("MLP", "Dense, ReLU × 10"),
        ("MLP, training", "updates 24 Parameters"),
        ("ResNet-18", "9.41k params"),
        ("ResNet-18, training", "updates 62 Parameters"),
        ("transformer", "Layer × 12"),
        ("transformer, training", "144 gradients"),
        ("LSTM", "6.4k params"),
        ("LSTM, training", "4 gradients"),
    ],
)
def test_a_picture_opens_legible_and_in_the_users_terms(nb, name, words):
    explorer = shown(nb, name)
    expect(node(explorer, words)).to_be_in_viewport()
    assert explorer.locator("g.node").count() <= 30
    assert_legible(explorer)


def test_a_convolutions_backward_node_is_three_clicks_away_and_no_click_loses_the_place(nb):
    explorer = shown(nb, "ResNet-18, training")
    before = node(explorer, "conv1").bounding_box()
    node(explorer, "conv1").click()
    assert explorer.locator(".msnb-opened").bounding_box()["y"] == pytest.approx(before["y"], abs=2)
    assert node(explorer, "bn1").bounding_box()["height"] == pytest.approx(before["height"], abs=2)
    explorer.locator("g.cluster", has_text="conv1").click()
    for name in r"layer1Seq", r"layer1\.1Block", "conv2Conv2d":
        node(explorer, re.compile(f"^{name}")).click()
        assert_legible(explorer)
    expect(node(explorer, "conv2d_weights")).to_be_in_viewport()
    expect(explorer.locator(".msnb-trail button")).to_have_text(
        ["graph", "ResNet", "layer1", "layer1.1", "conv2"]
    )
    expect(explorer.locator(".msnb-overview")).to_be_visible()
    explorer.locator(".msnb-trail button").first.click()
    expect(node(explorer, "conv2d_weights")).to_have_count(0)


def test_search_goes_both_ways_and_folds_what_it_opened(nb):
    explorer = shown(nb, "transformer")
    search, status = explorer.get_by_label("Search the graph"), explorer.get_by_role("status")
    trail = explorer.locator(".msnb-trail")
    search.fill("layernorm")
    expect(status).to_have_text("25 matches")
    for key, place in ("Enter", "blocks.0"), ("Shift+Enter", "Transformer"), ("Shift+Enter", "blocks.11"):
        search.press(key)
        expect(trail.locator("button").last).to_have_text(place)
    expect(status).to_have_text("Match 24 of 25")
    expect(explorer.locator("g.cluster", has_text=re.compile(r"^blocks\."))).to_have_count(1)
    search.fill("zzzz")
    expect(status).to_have_text("No match")
    search.fill("")


def test_enter_folds_and_opens_and_keeps_the_selection(nb):
    explorer = shown(nb, "loop")
    node(explorer, "y = y * w").click()
    expect(explorer.locator(".msnb-line.msnb-lit")).to_have_count(1)
    explorer.locator(".msnb-frame").press("Enter")
    expect(explorer.locator("g.node.msnb-selected")).to_contain_text("then")
    explorer.locator(".msnb-frame").press("Enter")
    expect(explorer.locator("g.cluster.msnb-selected")).to_contain_text("then")
    node(explorer, "(y * y).sum()").hover()
    explorer.get_by_role("tab", name="Text").dispatch_event("click")
    expect(explorer.locator(".msnb-text")).to_be_visible()
    nb.page.mouse.move(0, 0)
    expect(explorer.locator(".msnb-lit")).to_have_count(0)


def test_a_tab_comes_back_to_the_chosen_pass(nb):
    explorer = shown(nb, "loop, gradient")
    chosen = explorer.locator(".msnb-step[aria-pressed=true]")
    explorer.get_by_role("button", name="grad", exact=True).click()
    expect(chosen).to_have_text("grad")
    for tab, stage in ("Code", "fuse"), ("Gradient", "grad"):
        explorer.get_by_role("tab", name=tab).click()
        expect(chosen).to_have_text(stage)


def test_more_room(nb):
    explorer = shown(nb, "MLP")
    frame = explorer.locator(".msnb-frame")
    narrow = frame.bounding_box()["width"]
    explorer.get_by_role("button", name="Source").click()
    assert frame.bounding_box()["width"] > narrow + 200
    explorer.get_by_role("button", name="Expand").click()
    assert explorer.bounding_box() == {"x": 0, "y": 0, "width": 1440, "height": 900}
    node(explorer, "× 10").click()
    explorer.get_by_role("button", name="New tab").click()
    expect(node(nb.page.locator(".msnb-whole-tab"), "layer 2Dense")).to_be_visible()
    nb.page.locator(".lm-TabBar-tab", has_text="Graph of").locator(".lm-TabBar-tabCloseIcon").click()
    expect(nb.page.locator(".msnb-whole-tab")).to_have_count(0)
    nb.page.evaluate("(id) => jupyterapp.shell.activateById(id)", nb.panel_id)


def test_set_up_is_marked_and_long_names_leave_room_for_the_other_order(nb):
    explorer = shown(nb, EFFECTS)
    expect(explorer.locator(".msnb-line:has(.msnb-set-up)")).to_have_text(re.compile("scale = 2"))
    explorer.get_by_role("button", name="Without the monad").click()
    expect(explorer.locator(".msnb-orders")).to_contain_text("a_long_name")
    assert explorer.locator(".msnb-details").evaluate("(pane) => pane.scrollWidth <= pane.clientWidth")


def test_arrow_keys_stay_on_a_control_and_values_follow_a_slider(nb):
    active = "jupyterapp.shell.currentWidget.content.activeCellIndex"
    controls = [
        (SLIDER, nb.output(SLIDER).locator(".noUi-handle")),
        (DEBUGGER, nb.explorer(DEBUGGER).get_by_role("slider")),
        (DEBUGGER, nb.explorer(DEBUGGER).get_by_label("Export")),
    ]
    for index, control in controls:
        control.focus()
        control.press("ArrowUp")
        expect(control).to_be_focused()
        assert nb.page.evaluate(active) == index
    expect(nb.output(SLIDER).locator(".msnb-live")).to_contain_text("4.5")
    explorer = shown(nb, SLIDER)
    node(explorer, "mul").click()
    expect(explorer.locator(".msnb-value")).to_have_text("4.5")


def test_an_export_opens_where_it_was_made_and_opens_every_box(nb, page, tmp_path):
    explorer = shown(nb, "LSTM")
    node(explorer, "lstm").click()
    with nb.page.expect_download() as download:
        explorer.get_by_label("Export").select_option("HTML")
    download.value.save_as(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator("g.cluster", has_text="lstm")).to_have_count(1)
    for words in "step × 12", "step 7":
        node(page, words).dispatch_event("click")
    expect(page.locator("g.node", has_text="sigmoid")).to_have_count(3)


def test_with_no_kernel_every_box_opens_every_tab_comes_back_and_old_outputs_show(nb, lab):
    nb.page.evaluate("(id) => jupyterapp.shell.activateById(id)", nb.panel_id)
    saved = json.loads(nb.page.evaluate("jupyterapp.shell.currentWidget.context.model.toString()"))["cells"]
    outputs = [saved[INDEX[name]]["outputs"][0] for name in ("loop, gradient", "ResNet-18, training")]
    outputs.append(json.loads(Path(__file__).with_name("output-version-1.json").read_text(encoding="utf-8")))
    reloaded = lab.open(
        [nbformat.v4.new_code_cell("", outputs=[nbformat.from_dict(o)]) for o in outputs], run=False
    )
    explorer = shown(reloaded, 0)
    explorer.get_by_role("button", name="simplify").click()
    expect(explorer.get_by_role("status")).to_contain_text("running kernel")
    expect(explorer.get_by_role("status")).to_be_in_viewport()
    for tab, content in ("Code", ".msnb-text"), ("IR", ".msnb-picture"):
        explorer.get_by_role("tab", name=tab).click()
        expect(explorer.locator(content)).to_be_visible()
    expect(explorer.get_by_role("status")).to_be_empty()
    search = shown(reloaded, 1).get_by_label("Search the graph")
    search.fill("d_layer4.1.conv2.weight =")
    search.press("Enter")
    expect(reloaded.explorer(1).locator("g.node.msnb-selected")).to_contain_text("conv2d_weights")
    old = shown(reloaded, 2)
    old.locator(".msnb-laid-out text", has_text="mul").first.click()
    expect(old.locator(".msnb-details")).to_contain_text("line")
    old.get_by_role("tab", name="Text").click()
    expect(old.locator(".msnb-text")).to_contain_text("graph ")
