"""The explorer in JupyterLab, as a user drives it."""

import base64
import json
import re
import zlib

import nbformat
import pytest
from playwright.sync_api import expect
from viz import programs

from msnb import viz
from msnb.viz.payloads import pack

CELLS = [
    """%load_ext msnb
import msnb as ms
from msnb import Parameter, Tensor, ops
x, w, p = Tensor([1., 2.]), Tensor(3.), Parameter(Tensor(2.), name="p")
def double(t):
    return t + t""",
    """%%graph_mode --grad x,w --name c --show grad
y = x
while y.sum() < 100:
    y = y * w
y.sum()""",
    """%%graph_mode --show effects
a = p * w
ops.assign(p, w + 1)
print("<script>中文", a)
double(a)""",
    """def long(t):
    for _ in [None] * 150:
        t = ops.tanh(t) + 1
    return ops.sin(t)
ms.explain(long, w)""",
    "f = ms.jit(double)\nf(x), f(w)\nc.widget()",
]


@pytest.fixture(scope="module")
def nb(module_lab):
    return module_lab.open(CELLS)


def node(explorer, text):
    return explorer.locator("g.node", has_text=text).first


def tab(explorer, name):
    explorer.get_by_role("tab", name=name, exact=True).click()
    expect(explorer.get_by_role("tab", name=name, exact=True)).to_have_attribute("aria-selected", "true")


def test_source_and_graph_are_linked_both_ways(nb):
    explorer = nb.explorer(1)
    node(explorer, "while").click()
    explorer.locator(".msnb-line", has_text="y = y * w").hover()
    expect(node(explorer, "y = y * w")).to_have_class(re.compile("msnb-lit"))
    expect(node(explorer, "less")).not_to_have_class(re.compile("msnb-lit"))
    node(explorer, "less").click()
    expect(explorer.locator(".msnb-here mark")).to_have_text("y.sum() < 100")
    expect(explorer.locator(".msnb-details")).to_contain_text("line 3")
    expect(explorer.locator(".msnb-value")).to_have_text("False")
    expect(nb.cell(1).locator(".msnb-editor-line")).to_have_text("while y.sum() < 100:")


def test_a_backward_node_lights_its_forward_node_and_shows_the_rule(nb):
    explorer = nb.explorer(1)
    node(explorer, "sum(d_y * y)").click()
    node(explorer, "mul(d_y, y)").click()
    expect(explorer.locator("g.msnb-linked")).to_contain_text("y = mul(y, w)")
    expect(explorer.locator(".msnb-rule")).to_contain_text("The rule for mul, line 4")


def test_zoom_pan_and_keys(nb):
    explorer = nb.explorer(1)
    picture, frame = explorer.locator(".msnb-picture"), explorer.locator(".msnb-frame")
    frame.press("0")
    fitted = picture.bounding_box()
    frame.press("+")
    zoomed = picture.bounding_box()
    assert zoomed["width"] == pytest.approx(1.25 * fitted["width"], abs=1)
    frame.hover()
    nb.page.mouse.down()
    frame.hover(position={"x": 5, "y": 5})
    nb.page.mouse.up()
    assert picture.bounding_box()["x"] < zoomed["x"] - 100
    explorer.get_by_role("button", name="Fit").click()
    assert picture.bounding_box()["width"] == pytest.approx(fitted["width"], abs=1)
    frame.press("Escape")
    frame.press("n")
    expect(explorer.locator(".msnb-details h4").first).to_have_text("x")
    frame.press("1")


@pytest.mark.parametrize(
    ("format", "start"), [("SVG", b"<svg"), ("PNG", b"\x89PNG"), ("DOT", b"digraph"), ("HTML", b"<!doctype")]
)
def test_exports(nb, format, start):
    with nb.page.expect_download() as download:
        nb.explorer(1).get_by_label("Export").select_option(format)
    assert download.value.path().read_bytes().startswith(start)


def test_a_region_folds_and_opens(nb):
    explorer = nb.explorer(1)
    explorer.get_by_role("button", name="Fit").click()
    explorer.locator("g.cluster", has_text=re.compile("^loop")).click()
    expect(explorer.locator("g.node", has_text="less")).to_have_count(0)
    node(explorer, "loop · line").click()
    expect(explorer.locator("g.node", has_text="less")).to_have_count(1)


def test_an_ordering_edge_says_why_and_another_order_gives_another_answer(nb):
    explorer = nb.explorer(2)
    said = set()
    for edge in explorer.locator(".msnb-why").all():
        edge.dispatch_event("click")
        said.add(explorer.locator(".msnb-details p").inner_text())
    assert "line 2 reads p before line 3 writes it." in said
    explorer.get_by_role("button", name="Without the monad").click()
    expect(explorer.locator("tr", has_text="printed")).to_have_text(
        re.compile(r"<script>中文 6\.0.*12\.0", re.S)
    )


def test_a_line_of_an_earlier_cell_is_highlighted_in_its_editor(nb):
    node(nb.explorer(2), "add(a, a)").click()
    expect(nb.cell(0).locator(".msnb-editor-line")).to_have_text("return t + t")


def test_the_timeline_shows_diffs_in_picture_and_text(nb):
    explorer = nb.explorer(2)
    expect(explorer.locator(".msnb-unchanged", has_text="cse")).to_have_count(1)
    explorer.locator(".msnb-step", has_text="effects").click()
    expect(node(explorer, "+ UpdateState")).to_be_visible()
    tab(explorer, "Text")
    expect(explorer.locator(".msnb-added", has_text="Depend")).to_have_count(1)
    tab(explorer, "Code")
    expect(explorer.locator(".msnb-text")).to_contain_text("def ")


def test_search_finds_a_node_inside_a_fold(nb):
    explorer = nb.explorer(3)
    assert explorer.locator("g.node").count() <= 60
    explorer.get_by_label("Search the graph").fill("sin")
    explorer.get_by_label("Search the graph").press("Enter")
    expect(explorer.locator("g.node.msnb-selected")).to_contain_text("sin(t)")


def test_the_widget_reaches_the_kernel(nb):
    explorer = nb.explorer(4)
    explorer.locator(".msnb-step", has_text="grad").click()
    expect(node(explorer, "+ push")).to_be_attached()


def test_the_side_panel_says_why_a_function_was_compiled_again(nb):
    nb.page.get_by_title("Compiled functions (msnb)").click()
    expect(nb.page.locator(".msnb-caches details", has_text="double")).to_contain_text("compiled 2 times")
    expect(nb.page.locator(".msnb-caches")).to_contain_text(re.compile(r"t was .*\[2\].*, now"))


def test_the_dark_theme_reaches_the_picture(nb):
    nb.set_theme("dark")
    expect(node(nb.explorer(1), "x").locator("tspan").first).to_have_css("fill", "rgb(227, 231, 235)")


def saved_cell(bundle):
    return nbformat.v4.new_code_cell("", outputs=[nbformat.v4.new_output("display_data", bundle)])


def test_a_saved_untrusted_notebook_shows_pictures_and_runs_no_script(lab):
    plain, marked_up, newer = (viz.mimebundle(programs.effects()) for _ in range(3))
    run = "window.ran = true"
    scenes = marked_up[viz.MIME_TYPE]["scenes"]
    key = next(iter(scenes))
    scene = json.loads(zlib.decompress(base64.b64decode(scenes[key])))
    scene["boxes"][1] |= {"words": [[["name", f'<image href="x" onerror="{run}"/>']]], "colour": "url(x)"}
    scenes[key] = pack(scene)
    marked_up[viz.MIME_TYPE]["steps"][0]["name"] = f'<img src=x onerror="{run}">'
    newer[viz.MIME_TYPE]["version"] += 1
    nb = lab.open([*map(saved_cell, json.loads(json.dumps([plain, marked_up, newer])))], run=False)
    tab(nb.explorer(0), "Effects")
    expect(node(nb.explorer(0), "UpdateState")).to_be_visible()
    nb.explorer(0).locator(".msnb-step", has_text="parse").click()
    expect(nb.explorer(0).get_by_role("status")).to_contain_text("Run the cell again")
    assert not re.search("<image|url", nb.explorer(1).locator(".msnb-frame").inner_html())
    expect(nb.explorer(1).locator(".msnb-step").first).to_contain_text("<img")
    expect(nb.output(2)).to_contain_text("another version of msnb")
    assert nb.page.evaluate("window.ran") is None


def test_the_exported_page_has_every_stage(page, tmp_path):
    (tmp_path / "page.html").write_text(programs.awkward_text().to_html(), encoding="utf-8")
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator(".msnb-frame")).to_contain_text(programs.AWKWARD)
    page.locator(".msnb-step", has_text="effects").click()
    expect(page.locator("g.cluster", has_text="before")).to_have_count(1)
