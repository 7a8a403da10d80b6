"""The magics outside JupyterLab: in Notebook 7, and as a widget where the extension cannot be loaded."""

import nbformat
import pytest
from playwright.sync_api import expect

from msnb.viz import MIME_TYPE

CELL = "%%graph_mode --grad w\ny = x * w\n(y * y).sum()"
CELLS = [
    "%load_ext msnb\nfrom msnb import Tensor\nx, w = Tensor([1., 2.]), Tensor(3.)",
    CELL,
    # VS Code sets this, and has no renderer for the explorer's own type.
    """import os
from msnb import viz
os.environ["VSCODE_PID"] = "1"
def without_ours(message):
    message["content"]["data"].pop(viz.MIME_TYPE, None)
    return message
get_ipython().display_pub.register_hook(without_ours)""",
    CELL,
]


def test_notebook_7_and_the_widget_show_the_explorer_and_reach_the_kernel(page, server):
    pytest.importorskip("notebook")
    url, token, folder = server
    nbformat.write(
        nbformat.v4.new_notebook(
            cells=[*map(nbformat.v4.new_code_cell, CELLS)],
            metadata={"kernelspec": {"name": "python3", "display_name": "Python"}},
        ),
        folder / "seven.ipynb",
    )
    page.goto(f"{url}/notebooks/seven.ipynb?token={token}")
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
    )
    assert page.evaluate("jupyterapp.name") == "Jupyter Notebook"
    page.evaluate("async () => { await jupyterapp.commands.execute('notebook:run-all-cells') }")
    for index, is_native in (1, True), (3, False):
        cell = page.locator(".jp-Cell").nth(index)
        explorer = cell.locator(".msnb-explorer[data-ready]")
        explorer.locator("g.node", has_text="d_w = sum(d_y * x)").click()
        explorer.locator("g.node", has_text="y = mul(x, w)").click()
        expect(explorer.locator(".msnb-value")).to_have_text("[3., 6.]")
        outputs = f"jupyterapp.shell.currentWidget.content.model.cells.get({index}).outputs"
        assert (MIME_TYPE in page.evaluate(f"Object.keys({outputs}.get(0).data)")) == is_native
        expect(explorer.get_by_role("button", name="New tab")).to_have_count(0)
    page.evaluate("async () => { await jupyterapp.serviceManager.sessions.shutdownAll() }")
