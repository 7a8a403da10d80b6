"""Takes the explorer's pictures in docs/images, in real JupyterLab at 1440 x 900 with the file browser open.

python scripts/take_pictures.py           # the pictures in the docs
python scripts/take_pictures.py FOLDER    # also each program of tests/viz/models.py, in both themes
"""

import shutil
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))

from browser.conftest import Lab, serving_checkout  # noqa: E402
from kernels import QUIET_CHROMIUM  # noqa: E402
from playwright.sync_api import sync_playwright  # noqa: E402
from viz import models  # noqa: E402

OTHERS = {
    "effects": (
        'p = ms.Parameter(Tensor(2.0), name="p")',
        '%%graph_mode --show effects\nb = p * w\nops.assign(p, w + 1)\nprint("b is", b)\nb + p',
    ),
    "sharding": (
        "matmul, u, v = ops.MatMul().shard(((1, 4), (4, 1))), ops.ones((16, 32)), ops.ones((32, 8))",
        "%%graph_mode --devices 4 --show shard\nops.ReLU().shard(((1, 1),))(matmul(u, v))",
    ),
}
PROGRAMS = models.cells() | OTHERS


def opening(*names):
    def act(explorer):
        for name in names:
            explorer.locator("g.node", has_text=name).first.click()

    return act


def pressing(name):
    return lambda explorer: explorer.get_by_role("button", name=name).click()


def by_batch(explorer):
    explorer.get_by_label("Strategy of MatMul").select_option(label="((4, 1), (1, 1))")


PICTURES = {  # the program, and what is done before the picture is taken
    "explorer-training": ("ResNet-18, training", opening()),
    "explorer-model": ("ResNet-18", opening("layer2", "layer2.0")),
    "explorer-gradient": ("loop, gradient", opening()),
    "explorer-formula": (
        "loop, gradient",
        lambda explorer: explorer.get_by_role("tab", name="Formula").click(),
    ),
    "explorer-effects": ("effects", pressing("Without the monad")),
    "explorer-sharding": ("sharding", by_batch),
}


def take_all(page, notebook, folder):
    def shown(name):
        explorer = notebook.explorer(3 + 2 * list(PROGRAMS).index(name))
        explorer.evaluate("(root) => root.scrollIntoView({ block: 'center' })")
        page.wait_for_timeout(400)
        return explorer

    for theme in ("dark", "light") if folder else ():
        notebook.set_theme(theme)
        for name in models.cells():
            shown(name)
            page.screenshot(path=Path(folder, f"{name}, {theme}.png"))
    for file, (name, act) in PICTURES.items():
        act(shown(name))
        page.mouse.move(0, 0)
        shown(name).screenshot(path=ROOT / "docs" / "images" / f"{file}.png")


def main(folder=None):
    with tempfile.TemporaryDirectory() as home, serving_checkout(Path(home)) as server:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=QUIET_CHROMIUM
            )
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(120_000)
            cells = ["%load_ext msnb", models.SETUP, *(cell for pair in PROGRAMS.values() for cell in pair)]
            notebook = Lab(page, *server).open(cells)
            page.evaluate("jupyterapp.shell.activateById('filebrowser')")
            take_all(page, notebook, folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
