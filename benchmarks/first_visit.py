"""What a student's first visit to a site costs: python benchmarks/first_visit.py FOLDER

FOLDER is a site of the lessons, from `msnb site`. A new Chromium profile opens it on loopback, and runs the
tour's first two cells as soon as it can. The time ends when the kernel's picture is on the page.
"""

import functools
import gzip
import http.server
import shutil
import sys
import threading
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PANEL = "window.jupyterapp?.shell.currentWidget"

sent: set[Path] = set()


class Host(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        sent.add(Path(self.translate_path(self.path)))


def visit(page, address):
    start = time.monotonic()
    page.goto(address)
    page.wait_for_function(f"{PANEL}?.context?.isReady")
    print(f"the tour can be read after {time.monotonic() - start:.1f} s")
    page.wait_for_function(f"{PANEL}.sessionContext.session?.kernel?.status === 'idle'")
    page.evaluate(f"""async () => {{
        await jupyterapp.commands.execute("notebook:clear-all-cell-outputs");
        const notebook = {PANEL}.content, cells = notebook.widgets;
        for (const cell of cells.filter((cell) => cell.model.type === "code").slice(0, 2)) {{
            notebook.activeCellIndex = cells.indexOf(cell);
            await jupyterapp.commands.execute("notebook:run-cell");
        }}
    }}""")
    page.wait_for_selector(".msnb-explorer[data-ready] g.node", state="attached")
    print(f"the first picture is drawn after {time.monotonic() - start:.1f} s")


def main(folder):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Host, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(120_000)
        visit(page, f"http://127.0.0.1:{server.server_port}/")
    files = [path.read_bytes() for path in sent if path.is_file()]
    plain, zipped = sum(map(len, files)), sum(len(gzip.compress(each, 6)) for each in files)
    print(f"{len(files)} files were downloaded: {plain / 1e6:.1f} MB, or {zipped / 1e6:.1f} MB with gzip")
    whole = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    print(f"the whole folder has {whole / 1e6:.1f} MB")


if __name__ == "__main__":
    main(sys.argv[1])
