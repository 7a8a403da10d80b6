"""`msnb site`, built for real and used in Chromium. The first build needs pip's and npm's registries.

So `make test` leaves this file out. Run it by name, with `-k "not every_lesson"` for only the quick part.
"""

import contextlib
import functools
import http.server
import re
import threading
from urllib.parse import quote, urlparse

import nbformat
import pytest
from playwright.sync_api import expect

from msnb import cli

PATH = "/courses/autumn term/"
LESSONS = sorted(path.name for path in cli.lessons_folder().glob("*.ipynb"))
PANEL = "jupyterapp.shell.currentWidget"

OWN = {
    "data": "%load_ext msnb\nimport numpy as np\nimport msnb as ms\nfrom msnb import Tensor, ops\n"
    'from lib.units import SCALE\nprint(np.loadtxt("data/heights.csv", delimiter=",").sum() * SCALE)',
    "debugger": "def sink(x):\n    while x > -2:\n        x = x - 1 + 0 * ops.sqrt(x)\n    return x\n"
    "%graph_debug sink(Tensor(2.5))",
    "slider": "%%graph_mode --interact a=0:4:1 --grad a --show none\na = Tensor(1.)\na * a * 111",
    "native": 'print(ms.jit(lambda x: x * x + 1, jit_level="O1")(Tensor(3.)))',
    "xla": 'ms.set_context(cpu_backend="xla")\nprint(ms.jit(lambda x: x * 7)(Tensor(3.)))',
    "mpi": 'ms.set_auto_parallel_context(parallel_mode="auto_parallel", device_num=2, backend="mpi")\n'
    "print(ms.jit(lambda x: (x @ x).sum())(ops.ones((4, 4))))\nms.reset_auto_parallel_context()",
    "endless": "from msnb.exercises import check\ndef spin():\n    while True: pass\n"
    "for _ in range(5):\n    with check(seconds=0.1):\n        while True: pass\n"
    "    with check(seconds=0.1):\n        spin()",
    "figure": "%matplotlib inline\nimport matplotlib.pyplot as plt\n_, (a, b) = plt.subplots(1, 2)\n"
    'a.plot([1, 2])\nb.set(title="b")\nprint("after")',
    "formula": "%%graph_mode --grad t --show formula\nt = Tensor(1.)\nops.sin(t) * t",
    "integers": "print(Tensor([100_000]) * 100_000, Tensor(3).dtype)",
    "index": "Tensor([5, 6])[Tensor([2**32 + 1])]",
    "chains": "def drift(x, n):\n    for _ in range(n):\n        x = x + 0 * ops.sin(x)\n    return x\n"
    "print(ms.grad(drift)(Tensor(1.), 10_000), ms.jit(ms.grad(drift))(Tensor(1.), Tensor(30_000)))",
    "recursion": "def down(x):\n    yield from down(x)\nms.jit(lambda x: sum(down(x)))(Tensor(1.))",
    "workers": "rows = ms.dataset.NumpySlicesDataset([1, 2, 3], ['n'], shuffle=False)\n"
    "print([int(n) for (n,) in rows.map(lambda n: n * n, 'n', num_parallel_workers=2)])",
    "bfloat16": "Tensor(1., ms.bfloat16)",
    "failing slider": "%%graph_mode --interact k=1:2:1 --show none\nk = Tensor(1)\nassert k < 2, 'too far'",
    "scipy": "import scipy.special",
}


class Host(http.server.SimpleHTTPRequestHandler):
    """Python's plain file server, which keeps a list of what it is asked for."""

    def log_message(self, *args):
        pass

    def log_request(self, code="-", size="-"):
        self.server.asked.append((self.path, code))


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """One site, with the course and a teacher's notebook, which has files beside it."""
    root, own = tmp_path_factory.mktemp("host"), tmp_path_factory.mktemp("own")
    cli.copy_lessons(cli.lessons_folder(), own)
    for name, text in {"data/heights.csv": "1.5,2.25\n", "lib/units.py": "SCALE = 100\n"}.items():
        (own / "week 1" / name).parent.mkdir(parents=True)
        (own / "week 1" / name).write_text(text)
    cells = [nbformat.v4.new_code_cell(source) for source in OWN.values()]
    for name in "index", "recursion", "bfloat16":
        cells[list(OWN).index(name)].metadata["tags"] = ["raises-exception"]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), own / "week 1/own.ipynb")
    assert cli.main(["site", f"{root}{PATH}", str(own), "--lean"]) == 0
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Host, directory=root)) as server:
        server.asked, server.root = [], root
        server.address = f"http://127.0.0.1:{server.server_port}{quote(PATH)}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


class Student:
    def __init__(self, page):
        self.page = page

    def wait_for(self, name):
        self.page.wait_for_function(f"name => window.jupyterapp && {PANEL}?.context?.path === name", arg=name)
        self.page.wait_for_function(f"{PANEL}.sessionContext.session?.kernel?.status === 'idle'")

    def command(self, name, **args):
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, args])

    def run_all(self):
        self.command("notebook:clear-all-cell-outputs")  # the lessons come with theirs
        self.command("notebook:run-all-cells")

    def cells(self):
        return nbformat.reads(self.page.evaluate(f"JSON.stringify({PANEL}.content.model.toJSON())"), 4).cells

    def cell(self, index):
        self.page.evaluate(f"index => {PANEL}.content.scrollToItem(index, 'start')", index)
        return self.page.locator(f'.jp-NotebookPanel:visible .jp-Cell[data-windowed-list-index="{index}"]')

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea").first

    def run(self, index, source=None):
        if source is not None:
            self.cell(index).locator(".cm-content").fill(source)
        self.page.evaluate(f"index => {{ {PANEL}.content.activeCellIndex = index }}", index)
        self.command("notebook:run-cell")


@contextlib.contextmanager
def visiting(browser, host, notebook=None):
    """A first visit. It fails if the page or its workers ask for anything that is not in the site."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(120_000)
        requests, errors = [], []
        context.on("request", lambda request: requests.append(request.url))
        student = Student(context.new_page())
        student.page.on("pageerror", lambda error: errors.append(error.stack or ""))
        host.asked.clear()
        student.page.goto(host.address + (f"?path={quote(notebook)}" if notebook else ""))
        student.wait_for(notebook or cli.TOUR)
        yield student
    assert any(url.endswith(".wasm") for url in requests), "the kernel's requests were not watched"
    on_the_web = [url for url in requests if urlparse(url).scheme not in ("blob", "data")]
    assert {urlparse(url).netloc for url in on_the_web} == {urlparse(host.address).netloc}
    assert not [path for path, _ in host.asked if not path.startswith(quote(PATH))]
    assert not [stack for stack in errors if "/extensions/msnb/" in stack]


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def tagged(cells, tag):
    return [index for index, cell in enumerate(cells) if tag in cell.metadata.get("tags", [])]


def assert_ran_to_the_end(cells):
    for index, cell in enumerate(cells):
        if cell.cell_type == "code":
            assert not [each for each in cell.outputs if each.output_type == "error"], cell.source
            assert index not in tagged(cells, "raises-exception") or "Error" in printed(cell), cell.source
            assert cell.execution_count, cell.source


def take_exercises(student):
    """Each check's verdict on the lesson's own solution, which is typed in as the answer."""
    cells = student.cells()
    for exercise, check, solution in zip(*(tagged(cells, tag) for tag in ("exercise", "check", "solution"))):
        assert not printed(cells[check]).startswith("✓")
        student.run(exercise, re.search(r"```python\n(.*?)```", cells[solution].source, re.DOTALL)[1])
        student.run(check)
        yield printed(student.cells()[check]).strip()


def test_the_tour_from_the_link(browser, host):
    with visiting(browser, host) as student:
        student.run_all()
        cells = student.cells()
        assert_ran_to_the_end(cells)
        accuracy = re.search(r"accuracy: ([\d.]+)%", "".join(printed(c) for c in cells if "outputs" in c))
        assert float(accuracy[1]) > 90

        first = next(index for index, cell in enumerate(cells) if cell.source.startswith("%%graph_mode"))
        explorer = student.output(first).locator(".msnb-explorer[data-ready]")
        expect(explorer.locator("g.node", has_text="mul").first).to_be_visible()
        explorer.get_by_role("button", name="parse", exact=True).click()  # which the kernel has yet to draw
        expect(explorer.locator("g.node", has_text="mul")).to_have_count(1)

        verdicts = list(take_exercises(student))
        assert verdicts and set(verdicts) == {"✓ Right."}

        [exercise, *_], [check, *_] = tagged(cells, "exercise"), tagged(cells, "check")
        wrong = cells[exercise].source.replace("...", "12345")
        student.run(exercise, wrong)
        student.run(check)
        expect(student.output(check)).to_contain_text("✗ Not yet")
        student.page.wait_for_function(f"!{PANEL}.context.model.dirty", timeout=15_000)  # with no Ctrl+S
        student.page.reload()
        student.wait_for(cli.TOUR)
        assert student.cells()[exercise].source == wrong


@pytest.fixture(scope="module")
def own(browser, host):
    """The output of a cell of the teacher's notebook, by its name."""
    with visiting(browser, host, "week 1/own.ipynb") as student:
        student.run_all()
        yield lambda name: student.output(list(OWN).index(name))


def test_a_notebook_reads_the_files_beside_it(own):
    expect(own("data")).to_have_text("375.0")


def test_the_debugger_steps(own):
    panel = own("debugger").locator(".msnb-panel")
    expect(panel).to_contain_text("sqrt made the first NaN, in iteration 4")  # 2.5, 1.5, 0.5, -0.5
    for iteration in (4, 3):
        panel.get_by_role("button", name="Previous iteration").click()
        expect(panel.locator(".msnb-debug-title")).to_have_text(f"loop: iteration {iteration} begins")


def test_a_slider_reruns_its_cell(own):
    expect(output := own("slider")).to_contain_text("grads['a'] = 222")
    output.locator(".noUi-handle").press("ArrowRight")
    expect(output).to_contain_text("grads['a'] = 444")


def test_a_sliders_error_is_shown(own):
    own("failing slider").locator(".noUi-handle").press("ArrowRight")
    expect(own("failing slider")).to_contain_text("too far")


@pytest.mark.parametrize(
    ("name", "notice", "result"),
    [
        ("native", "A browser has no native code", "10.0"),
        ("xla", "A browser has no XLA", "21.0"),
        ("mpi", "A browser has no MPI", "64.0"),
        ("figure", "built without Matplotlib", "after"),
    ],
)
def test_what_is_lacking_says_so_and_goes_on(own, name, notice, result):
    expect(own(name)).to_contain_text(notice)
    expect(own(name)).to_contain_text(result)


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("integers", "[10000000000] Int64"),
        ("index", "out of bounds"),
        ("chains", "1.0 1.0"),
        ("recursion", "Is a base case missing?"),
        ("workers", "[1, 4, 9]"),
        ("bfloat16", "bfloat16 needs the ml_dtypes package"),
    ],
)
def test_where_a_browsers_python_differs(own, name, result):
    expect(own(name)).to_contain_text(result)


def test_an_absent_package_is_explained(own):
    expect(own("scipy")).to_contain_text("This site was built without SciPy")


def test_a_check_stops_an_endless_answer(own):
    """Several times, since it matters on which instruction the time runs out."""
    expect(own("endless")).to_have_text(re.compile(r"(✗ Not yet[^✗]*still running after 0.1 s[^✗]*){10}"))


def test_sympy_comes_when_a_formula_needs_it(own, host):
    expect(own("formula")).to_contain_text("cos")
    assert sum("/sympy-" in path for path, _ in host.asked) == 1
    assert not any("/jedi-" in path for path, _ in host.asked)


@pytest.mark.parametrize("name", LESSONS[1:])
def test_every_lesson_runs_and_takes_its_solutions(browser, host, name):
    with visiting(browser, host, name) as student:
        student.run_all()
        assert_ran_to_the_end(student.cells())
        assert set(take_exercises(student)) <= {"✓ Right."}
