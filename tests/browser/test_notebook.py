"""The side panel, sliders and the code that keeps a plan, in JupyterLab, through a reload and a restart."""

import pytest
from playwright.sync_api import expect

CELLS = [
    """%load_ext msnb
import msnb as ms
from msnb import Tensor, nn, ops
a, k, net = 1.0, 0.05, nn.SequentialCell(nn.Dense(32, 8), nn.ReLU())
@ms.jit
def step(batch, lr):
    return batch
for lr in (0.4, 0.2):
    for size in (4, 3):
        step(ops.ones(size), lr)""",
    "%%graph_mode --interact a=0:3 k=0:20 --show none\nprint('twice', 2 * a)\nTensor(1000.) * a + k",
    "%shard_plan --devices 4 net(ops.ones((16, 32)))",
    "print('now', a, k)",
]
KERNEL = "jupyterapp.shell.currentWidget.sessionContext.session.kernel"


@pytest.fixture(scope="module")
def nb(module_lab):
    return module_lab.open(CELLS)


def run_again(nb, index):
    nb.page.evaluate(f"() => {{ jupyterapp.shell.currentWidget.content.activeCellIndex = {index} }}")
    nb.command("notebook:run-cell")


def reload(nb):
    nb.command("docmanager:save")
    nb.page.reload()
    nb.page.wait_for_function("window.jupyterapp")
    nb.page.evaluate("async () => { await jupyterapp.restored }")
    nb.command("docmanager:open", path=nb.path.name, factory="Notebook")
    nb.panel_id = nb.page.evaluate("jupyterapp.shell.currentWidget.id")


def test_a_slider_that_is_only_shown_changes_nothing(nb):
    expect(nb.output(1).locator(".widget-readout")).to_have_text(["1.000", "0.05000"])
    run_again(nb, 3)
    expect(nb.output(3)).to_have_text("now 1.0 0.05")
    nb.output(1).locator(".noUi-handle").first.press("ArrowRight")
    expect(nb.output(1).locator(".msnb-live")).to_contain_text("twice 2.04")
    expect(nb.output(1).locator(".msnb-saved")).to_be_hidden()


def test_a_slider_works_on_after_a_reload(nb):
    reload(nb)
    nb.output(1).locator(".noUi-handle").first.press("ArrowRight")
    expect(nb.output(1).locator(".msnb-live")).to_contain_text("twice 2.08")


def test_the_sharding_tab_gives_the_line_that_keeps_a_choice(nb):
    explorer = nb.explorer(2)
    explorer.get_by_label("Strategy of MatMul").select_option(label="((1, 2), (2, 2))")
    expect(explorer.get_by_label("Code that keeps this plan")).to_have_text(
        "net[0].matmul.shard(((1, 2), (2, 2)))"
    )


def test_the_side_panel_keeps_what_was_closed_and_forgets_a_restarted_kernel(nb):
    nb.page.get_by_title("Compiled functions (msnb)").click()
    step = nb.page.locator(".msnb-caches details", has_text="step")
    expect(step.locator("li").last).to_contain_text("lr was 0.4, now 0.2")
    expect(step.locator("li").last).to_contain_text("1 node, 1 call")
    step.locator("summary").click()
    step.evaluate("element => element.classList.add('stale')")
    run_again(nb, 3)
    expect(step).not_to_have_class("stale")
    expect(step.locator("li").last).to_be_hidden()
    nb.page.evaluate(f"async () => {{ await {KERNEL}.restart() }}")
    expect(nb.page.locator(".msnb-caches")).to_contain_text("None yet")


def test_a_slider_cell_shows_its_result_once_its_kernel_is_gone(nb):
    nb.page.evaluate(f"async () => {{ await {KERNEL}.restart() }}")
    reload(nb)
    saved = nb.page.locator(".msnb-saved")
    expect(saved).to_be_visible()
    expect(saved).to_contain_text("With a = 1.0, k = 0.05")
    expect(saved).to_contain_text("1000.05")
    expect(nb.page.get_by_text("model not found")).to_be_hidden()
