"""The table of layers, the Memory tab and the debugger's layers, in real JupyterLab."""

import nbformat
import pytest
from real_models import mlp, noise

import msnb as ms

expect = pytest.importorskip("playwright.sync_api").expect

SET_UP = """\
%load_ext msnb
import msnb as ms
from msnb import nn, ops
ms.set_seed(0)
x, y, loss_fn = ops.randn(512, 64), ops.arange(512) % 10, nn.CrossEntropyLoss()

def mlp(depth, activation):
    hidden = [layer for _ in range(depth) for layer in (nn.Dense(64, 64), activation())]
    return nn.SequentialCell(*hidden, nn.Dense(64, 10))

deep, hurt = mlp(20, nn.Sigmoid), mlp(3, nn.ReLU)
hurt[2].bias.set_data(-9.0);"""

CELLS = [
    SET_UP,
    "%layers loss_fn(deep(x), y)",
    "%layers loss_fn(hurt(x), y)",
    "%%graph_mode --grad deep\nh = deep(x)\nprint('ran', h[0, 0])\nloss_fn(h, y)",
    "%graph_debug hurt(x)",
]


@pytest.fixture(scope="module")
def notebook(module_lab):
    return module_lab.open(CELLS)


def row(explorer, path):
    return explorer.locator(f'.msnb-layers tr[data-path="{path}"]')


def test_a_vanishing_gradient_is_found_in_one_cell(notebook):
    explorer = notebook.explorer(1)
    expect(explorer.locator(".msnb-finding")).to_contain_text("The gradient vanishes")
    expect(explorer.locator("th.msnb-colouring")).to_have_text("grad")
    rows, heading = (
        explorer.locator(".msnb-layers tbody tr"),
        explorer.locator("th").get_by_text("grad", exact=True),
    )
    expect(rows).to_have_count(43)
    expect(explorer.locator("g.node.msnb-painted", has_text="× 20").first).to_contain_text(" to 0.0")
    heading.click()
    expect(rows.first).to_have_attribute("data-path", "SequentialCell.40")
    heading.click()
    expect(rows.first).to_have_attribute("data-path", "SequentialCell.0")
    rows.first.click()
    expect(explorer.locator("g.node.msnb-selected")).to_contain_text("e-1")  # of the size of 1e-18
    explorer.get_by_role("button", name="FLOPs").click()
    expect(explorer.locator("g.node.msnb-selected")).to_contain_text("FLOPs 4.2 M")
    explorer.get_by_role("button", name="layer", exact=True).click()
    explorer.get_by_role("button", name="Fold or open SequentialCell").click()
    expect(rows).to_have_count(2)


def test_dead_relus_are_found_in_one_cell(notebook):
    explorer = notebook.explorer(2)
    finding = explorer.locator(".msnb-finding").first
    expect(finding).to_contain_text("100% of the units of SequentialCell.3 are dead")
    expect(row(explorer, "SequentialCell.3")).to_contain_text("100%")
    finding.click()
    expect(explorer.locator("g.node.msnb-selected")).to_contain_text("dead 100%")
    explorer.locator(".msnb-frame").press("p")
    expect(row(explorer, "SequentialCell.3")).to_have_attribute("aria-selected", "false")
    expect(explorer.locator('.msnb-layers tr[aria-selected="true"]')).to_have_count(1)


def test_a_cells_memory_tab_says_what_is_held_and_leads_to_it(notebook):
    explorer = notebook.explorer(3)
    explorer.get_by_role("tab", name="Memory").click()
    expect(explorer.locator(".msnb-memory-readout")).to_contain_text("at the peak")
    largest = explorer.locator(".msnb-memory tbody tr").first
    expect(largest).to_contain_text("saved by line 2 for the backward pass")
    expect(largest).to_contain_text("h = deep(x)")
    expect(notebook.output(3).locator(".jp-RenderedText", has_text="ran")).to_have_count(1)
    largest.click()
    expect(explorer.locator("g.node.msnb-selected")).to_have_count(1)


def test_the_debugger_steps_over_layers(notebook):
    panel = notebook.explorer(4).locator(".msnb-panel")
    for layer in "0 (Dense)", "1 (ReLU)", "2 (Dense)":
        expect(panel).to_contain_text(f"SequentialCell.{layer}")
        panel.get_by_role("button", name="Next layer").click()
    panel.get_by_label("Layer to step over").select_option("SequentialCell")
    panel.get_by_role("button", name="Next layer").click()
    expect(panel).to_contain_text("SequentialCell.6 (Dense)")


def test_a_saved_table_works_with_no_kernel_and_keeps_names_as_text(lab):
    net = ms.nn.SequentialCell({"<b>odd</b>": mlp(ms.nn.Tanh, 1)})
    output = nbformat.v4.new_output("display_data", ms.layers(net, noise(4, 16))._repr_mimebundle_())
    explorer = lab.open([nbformat.v4.new_code_cell("saved", outputs=[output])], run=False).explorer(0)
    expect(explorer.locator(".msnb-layers tbody tr").nth(1)).to_contain_text("<b>odd</b>")
    explorer.get_by_role("tab", name="Memory").click()
    expect(explorer.locator(".msnb-memory")).to_contain_text("Parameters")
