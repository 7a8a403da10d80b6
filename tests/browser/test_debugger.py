"""The debugger, the profiler and the sliders, in real JupyterLab."""

import nbformat
import pytest

import msnb as ms

expect = pytest.importorskip("playwright.sync_api").expect

SET_UP = """\
%load_ext msnb
import numpy as np
from msnb import Parameter, Tensor, ops
total = Parameter(0., "<b>total</b>")
field = Tensor(np.sin(np.arange(400, dtype=np.float32) / 9).reshape(20, 20))

def sink(x, field):
    while x > -2:
        if x > 2:
            ops.assign(total, total + x)
        else:
            field = field * ops.sqrt(field + x)
        x = x - 1
    return field.sum()"""


@pytest.fixture(scope="module")
def notebook(module_lab):
    sliders = "%%graph_mode --interact a=0:4:1 --grad a --show none\na = Tensor(1.)\na * a * 111"
    calls = [f"%{magic} sink(Tensor(3.5), field)" for magic in ("graph_debug", "graph_profile --memory")]
    return module_lab.open([SET_UP, *calls, sliders])


def test_stepping_from_the_first_nan(notebook):
    explorer = notebook.explorer(1)
    panel, title = explorer.locator(".msnb-panel"), explorer.locator(".msnb-debug-title")
    parameters = panel.locator("[data-column=Parameters]")

    def press(name):
        panel.get_by_role("button", name=name).click()

    expect(panel).to_contain_text("sqrt made the first NaN, in iteration 4 of the loop at line 8")
    expect(explorer.locator("g.node.msnb-current")).to_contain_text("sqrt")
    expect(explorer.locator("g.node.msnb-dim", has_text="Assign")).to_have_count(1)
    expect(panel.locator("[data-column=Results] canvas")).to_be_visible()
    expect(parameters).to_contain_text("<b>total</b>")
    expect(parameters.locator("pre")).to_have_text("6")

    for iteration in (4, 3, 2):
        press("Previous iteration")
        expect(title).to_have_text(f"loop: iteration {iteration} begins")
    expect(parameters.locator("pre")).to_have_text("3.5")
    press("Next line")
    expect(panel).to_contain_text("line 9, in sink")
    press("Next node")
    expect(title).to_have_text("if: takes the then branch")
    expect(explorer.locator("g.node.msnb-dim", has_text="sqrt")).to_have_count(1)
    panel.get_by_role("slider").fill("0")
    expect(parameters.locator("pre")).to_have_text("0")
    press("Go to the fault")
    expect(title).to_have_text("sqrt")


def test_the_profile_lists_lines_and_finds_their_nodes(notebook):
    explorer = notebook.explorer(2)
    costliest = explorer.locator(".msnb-profile tbody tr").first
    expect(costliest).to_contain_text("field = field * ops.sqrt(field + x)")
    expect(costliest).to_contain_text("4.8 kB")  # 400 float32s each: the old field, the root, their product
    expect(explorer.locator(".msnb-memory-readout")).to_contain_text("at the peak")
    costliest.click()
    expect(explorer.locator("g.node.msnb-current")).to_contain_text("kB")


def test_a_slider_reruns_the_cell(notebook):
    output = notebook.output(3)
    expect(output).to_contain_text("grads['a'] = 222")
    output.locator(".noUi-handle").press("ArrowRight")
    expect(output).to_contain_text("grads['a'] = 444")
    expect(output).not_to_contain_text("222", use_inner_text=True)  # the saved result is hidden


def test_a_saved_debugger_shows_its_fault_with_no_kernel(lab):
    recording = ms.graph_debug(lambda x: ms.ops.log(x - 2), ms.Tensor(1.0))
    output = nbformat.v4.new_output("display_data", recording._repr_mimebundle_())
    saved = lab.open([nbformat.v4.new_code_cell("saved", outputs=[output])], run=False)
    panel = saved.explorer(0).locator(".msnb-panel")
    expect(panel).to_contain_text("log made the first NaN")
    panel.get_by_role("button", name="Previous node").click()
    expect(panel).to_contain_text("Run the cell again")
