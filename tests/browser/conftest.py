"""Real JupyterLab on loopback, in a real Chromium."""

import contextlib
import itertools
import os
import shutil
import sys
from pathlib import Path
from urllib.parse import urlparse

import nbformat
import pytest
from kernels import QUIET_CHROMIUM, running_lab

PATIENCE = int(os.environ.get("MSNB_PATIENCE", 120)) * 1000  # milliseconds, from seconds


@pytest.fixture(scope="session")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        refuse = pytest.fail if os.environ.get("MSNB_REQUIRE_BROWSER") == "1" else pytest.skip
        refuse("the browser tests need Chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE / 4)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET_CHROMIUM)


@contextlib.contextmanager
def serving_checkout(home):
    """The address of a JupyterLab with this checkout's extension, and the folder that it serves."""
    (home / "notebooks").mkdir()
    shutil.copytree(Path(__file__).parents[2] / "extension", home / "data/labextensions/msnb")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1"]
    with running_lab(command, home, home / "notebooks", os.environ | {"PATH": path}) as lab:
        yield lab.url, lab.token, home / "notebooks"


@pytest.fixture(scope="session")
def server(browser, tmp_path_factory):
    with serving_checkout(tmp_path_factory.mktemp("jupyter")) as serving:
        yield serving


@contextlib.contextmanager
def watched_page(browser):
    """A page on which an error in our scripts, or a request to the network, fails the test."""
    context = browser.new_context(viewport={"width": 1400, "height": 1000})
    context.set_default_timeout(PATIENCE)
    page, faults = context.new_page(), []

    def check_request(request):
        url = urlparse(request.url)
        if url.scheme in ("http", "https") and url.hostname != "127.0.0.1":
            faults.append(request.url)

    def check_error(error):
        stack = error.stack or ""
        is_jupyters = any(part in stack for part in ("/static/lab/", "/static/notebook/", "/lab/extensions/"))
        if "/extensions/msnb/" in stack or not is_jupyters:
            faults.append(stack)

    page.on("request", check_request)
    page.on("pageerror", check_error)
    yield page
    context.close()
    assert not faults


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page


class Notebook:
    def __init__(self, page, path):
        self.page, self.path = page, path

    def command(self, name, **args):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }", [name, args]
        )

    def cell(self, index):
        return self.page.locator(f'[id="{self.panel_id}"] .jp-Cell').nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea").first

    def explorer(self, index):
        explorer = self.output(index).locator(".msnb-explorer[data-ready]").first
        explorer.scroll_into_view_if_needed()
        return explorer

    def set_theme(self, theme):
        self.command("apputils:change-theme", theme=f"JupyterLab {theme.title()}")
        self.page.wait_for_selector(
            f'body[data-jp-theme-name="JupyterLab {theme.title()}"]', state="attached"
        )
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")


class Lab:
    numbers = itertools.count()

    def __init__(self, page, url, token, folder):
        self.page, self.url, self.token, self.folder = page, url, token, folder

    def open(self, cells, run=True):
        """Cells are sources, or nbformat cells with saved outputs. With `run=False` there is no kernel."""
        cells = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        notebook = Notebook(self.page, self.folder / f"notebook{next(self.numbers)}.ipynb")
        nbformat.write(nbformat.v4.new_notebook(cells=cells), notebook.path)
        if not self.page.url.startswith(self.url):
            self.page.goto(f"{self.url}/lab?reset&token={self.token}")
            self.page.wait_for_function("window.jupyterapp")
            self.page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft() }")
            self.page.wait_for_selector("#jupyterlab-splash", state="detached")
        kernel = {"kernel": {"name": "python3"}} if run else {"kernelPreference": {"shouldStart": False}}
        notebook.command("docmanager:open", path=notebook.path.name, factory="Notebook", **kernel)
        self.page.evaluate("async () => { await jupyterapp.shell.currentWidget.context.ready }")
        notebook.panel_id = self.page.evaluate("jupyterapp.shell.currentWidget.id")
        if run:
            kernel = "jupyterapp.shell.currentWidget.sessionContext.session?.kernel"
            self.page.wait_for_function(f"{kernel}?.status === 'idle'")
            notebook.command("notebook:run-all-cells")
        return notebook


@pytest.fixture(scope="module")
def module_lab(browser, server):
    """One page for the tests of a file, since JupyterLab takes seconds to load."""
    with watched_page(browser) as page:
        yield Lab(page, *server)
        page.evaluate("async () => { await window.jupyterapp?.serviceManager.sessions.shutdownAll() }")


@pytest.fixture
def lab(module_lab):
    return module_lab
