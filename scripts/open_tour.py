"""The second half of `check_package`: starts another venv's `msnb lab`, and takes the tour in Chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from kernels import PATIENCE, QUIET_CHROMIUM, running_lab

LESSONS = {path.name for path in (Path(__file__).parents[1] / "notebooks").glob("*.ipynb")}

# Large and hot enough for machine code.
SCRIPT = """
import sys
import mindspore as ms
import msnb
assert msnb.__file__.startswith(sys.prefix), msnb.__file__
f = ms.jit(lambda x: ms.ops.tanh(x * 0 + 100) * 2 + 1, jit_level="O1")
for _ in range(10):
    assert (f(ms.ops.ones(1_000_000)).asnumpy() == 3).all()
assert "<script" in ms.explain(f, ms.ops.ones(2)).to_html()
"""


def take_the_tour(page, server):
    page.goto(f"{server.url}/?token={server.token}")
    explorer = page.locator(".msnb-explorer[data-ready]").first
    expect(explorer.locator("g.node", has_text="*").first).to_be_attached()  # the stored picture
    assert page.evaluate("jupyterapp.shell.currentWidget.context.path") == "01-tour.ipynb"

    kernel = "jupyterapp.shell.currentWidget.sessionContext.session?.kernel"
    page.wait_for_function(f"{kernel}?.status === 'idle'")
    for command in ("notebook:clear-all-cell-outputs", "notebook:run-all-cells"):
        page.evaluate("async (name) => { await jupyterapp.commands.execute(name) }", command)
    outputs = page.locator(".jp-OutputArea-output")
    expect(outputs.filter(has_text="held-out accuracy: 9")).to_have_count(1)
    expect(outputs.filter(has_text="Error")).to_have_count(0)

    explorer.locator(".msnb-step", has_text="grad").click()  # only the kernel can draw this stage
    expect(explorer.locator("g.node", has_text="+ push").first).to_be_attached()


def main(venv):
    environment = os.environ | {"PATH": str(venv / "bin")}
    expect.set_options(timeout=PATIENCE * 1000)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        home = Path(folder)
        (home / "script.py").write_text(SCRIPT)
        subprocess.run([venv / "bin/msnb", "run", "script.py"], cwd=home, env=environment, check=True)
        with running_lab([venv / "bin/msnb", "lab"], home, home, environment) as server:
            assert {path.name for path in (home / "msnb-lessons").glob("*.ipynb")} == LESSONS
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=QUIET_CHROMIUM
            )
            page = browser.new_page()
            page.set_default_timeout(PATIENCE * 1000)
            take_the_tour(page, server)
            browser.close()
    print("The package installs, and `msnb lab` opens the tour with the extension active.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
