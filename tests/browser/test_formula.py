"""The Formula tab, and a plot that a slider drives, in JupyterLab and in an exported page."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

import msnb as ms

PLOT = """%%graph_mode --interact a=0.5:3 --show none
def f(x):
    return ops.sin(a * x)

xs = ops.linspace(-3, 3, 100)
print("a is", a)
fig, ax = plt.subplots(figsize=(5, 2))
ax.plot(xs, f(xs), label="f")
ax.plot(xs, ms.vmap(ms.grad(f))(xs), label="slope")
ax.legend()"""
CELLS = [
    """%load_ext msnb
import matplotlib.pyplot as plt, msnb as ms
from msnb import Tensor, ops
a, x_0, alpha = 1.0, Tensor(2.0), Tensor(0.5)""",
    "%%graph_mode --grad x_0,alpha --name c\nh = x_0 * alpha\ns = ops.sin(h)\ns * x_0",
    "c.latex()",
    PLOT,
    "print('below')",
]


@pytest.fixture(scope="module")
def nb(module_lab):
    return module_lab.open(CELLS)


def test_an_equation_leads_to_its_line_and_its_nodes(nb):
    explorer = nb.explorer(1)
    explorer.get_by_role("tab", name="Formula").click()
    expect(explorer.locator("section").last).to_contain_text("Closed\N{NO-BREAK SPACE}form")
    equations = explorer.locator(".msnb-equation")
    expect(equations.first).to_have_text("h=x0α")
    equations.nth(1).hover()
    expect(explorer.locator(".msnb-line.msnb-lit")).to_contain_text("s = ops.sin(h)")
    explorer.locator(".msnb-line", has_text="s = ops.sin(h)").hover()
    expect(explorer.locator(".msnb-equation.msnb-lit")).to_have_text(["s=sin(h)", "h=scos(h)"])
    equations.nth(4).click()
    expect(explorer.locator(".msnb-line.msnb-here")).to_contain_text("s = ops.sin(h)")
    explorer.get_by_role("button", name="Show its nodes").click()
    expect(explorer.locator("g.msnb-selected")).to_contain_text("cos")


def test_latex_is_typeset(nb):
    nb.output(2).scroll_into_view_if_needed()
    expect(nb.output(2).locator("mjx-container mjx-mfrac").first).to_be_visible()
    expect(nb.output(2).locator("mjx-merror")).to_have_count(0)


def test_a_slider_redraws_one_figure_and_nothing_jumps(nb):
    live = nb.output(3).locator(".msnb-live")
    live.scroll_into_view_if_needed()
    figure = live.locator("img")
    nb.page.wait_for_function("(image) => image.naturalHeight", arg=figure.element_handle())
    size, seen = figure.bounding_box(), {figure.get_attribute("src")}
    live.evaluate("""(live) => {
        live.heights = new Set();
        const look = () => (live.heights.add(live.offsetHeight), requestAnimationFrame(look));
        look();
    }""")
    for value in ("1.02", "1.04", "1.06"):
        live.locator(".noUi-handle").press("ArrowRight")
        expect(live).to_contain_text(f"a is {value}")
        expect(figure).to_have_count(1)
        seen.add(figure.get_attribute("src"))
    expect(live).not_to_contain_text("Legend")
    assert len(seen) == 4 and live.evaluate("(live) => [...live.heights]") == [live.bounding_box()["height"]]
    assert figure.bounding_box()["width"] == pytest.approx(size["width"], abs=20)


def test_a_saved_notebook_keeps_the_equations(nb, lab):
    nb.command("docmanager:save")
    saved = lab.open([nbformat.read(nb.path, 4).cells[1]], run=False)
    saved.explorer(0).get_by_role("tab", name="Formula").click()
    expect(saved.explorer(0).locator(".msnb-equation")).to_have_count(7)
    expect(saved.explorer(0)).to_contain_text("The closed form needs the kernel")


def test_an_exported_page_has_the_closed_form_and_keeps_names_as_text(page, tmp_path):
    weight = ms.Parameter(ms.Tensor(2.0), name="</math><img src=x>")
    compilation = ms.explain(ms.grad(lambda x: ms.ops.sin(x * weight)), ms.Tensor(1.0))
    (tmp_path / "page.html").write_text(compilation.to_html(), encoding="utf-8")
    page.goto((tmp_path / "page.html").as_uri())
    page.get_by_role("tab", name="Formula").click()
    expect(page.locator("section").last).to_contain_text(re.compile("Closed.form.*</math><img src=x>"))
    expect(page.locator("img")).to_have_count(0)
