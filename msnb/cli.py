"""The `msnb` command."""

from __future__ import annotations

import argparse
import importlib.machinery
import importlib.util
import os
import re
import sys
import tempfile
import types
import webbrowser
from collections.abc import Mapping, Sequence
from pathlib import Path

import msnb
from msnb import compat
from msnb.exercises.copies import copy_lessons, lessons_in

TOUR, HOME = "01-tour.ipynb", "msnb-lessons"


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="msnb", description="A graph compiler that you can see through.")
    parser.add_argument("--version", action="version", version=f"msnb {msnb.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    lab = commands.add_parser(
        "lab",
        help="open the lessons in JupyterLab",
        description="Copy the lessons to a folder, keeping any that are there already, and open the tour.",
        epilog="Any other option, such as --allow-root, goes to JupyterLab.",
    )
    lab.add_argument(
        "folder", nargs="?", type=Path, help=f"default: the lessons that you are in, or ./{HOME}"
    )
    lab.add_argument("--port", type=int, help="default: 8888, or the next that is free")
    lab.add_argument("--no-browser", action="store_true", help="only print the address")
    run = commands.add_parser(
        "run",
        help="run a MindSpore script, unchanged",
        description="Run a script as `python` would, with `import mindspore` giving msnb.",
        usage="%(prog)s script [argument ...]",
    )
    run.add_argument("script", help="whatever follows it is the script's own")
    view = commands.add_parser(
        "view",
        help="draw an ONNX model, or IR text, in the browser",
        description="Write the explorer of a graph as one page, and open it. Nothing in the graph is run.",
    )
    view.add_argument("file", type=Path, help="an ONNX model, or a graph as text")
    view.add_argument("-o", "--output", type=Path, metavar="PAGE", help="default: a new temporary file")
    view.add_argument(
        "--shape", action="append", default=[], type=_named_shape, metavar="INPUT=1,3,224,224",
        help="the shape of a model's input, where the file leaves sizes open",
    )  # fmt: skip
    view.add_argument("--no-browser", action="store_true", help="only print where the page is")
    _describe_grade(
        commands.add_parser(
            "grade",
            help="mark students' notebooks",
            description="Run each notebook with the original's checks, and list the exercises passed. "
            "It runs the students' code with your rights, and is no sandbox.",
        )
    )
    _describe_site(
        commands.add_parser(
            "site",
            help="build a web site in which the lessons run",
            description="Build a folder of static files that any host can serve. Python runs in each "
            "student's browser, with nothing to install.",
        )
    )

    words = list(sys.argv[1:] if argv is None else argv)
    words, for_jupyter = _split_off_jupyters(words) if words[:1] == ["lab"] else (words, [])
    own = 2 if words[:1] == ["run"] else len(words)
    given = parser.parse_args(words[:own])
    if given.command == "run":
        return run_script(given.script, words[own:])
    if given.command == "grade":
        return grade_notebooks(given)
    if given.command == "site":
        return build_site(given)
    if given.command == "view":
        return view_file(given.file, dict(given.shape), given.output, given.no_browser)
    return open_lab(given.folder or find_work(Path.cwd()), given.port, given.no_browser, for_jupyter)


def _fail(message: str) -> int:
    print(f"msnb: {message}", file=sys.stderr)
    return 2


# msnb lab


def lessons_folder() -> Path:
    """A wheel has the lessons inside the package, and a checkout has them beside it."""
    package = Path(msnb.__file__).parent
    return package / "lessons" if (package / "lessons").is_dir() else package.parent / "notebooks"


def find_work(here: Path) -> Path:
    """The student's copy of the lessons, if we are in it. Else the usual place for one."""
    lessons = lessons_folder()
    total = len(lessons_in(lessons))
    for folder in here, here / HOME, *here.parents:
        found = len(lessons_in(lessons).keys() & lessons_in(folder).keys())
        if (found and folder.name == HOME or found > total / 2) and not folder.samefile(lessons):
            return folder
    return here if here.name == HOME else here / HOME


def _split_off_jupyters(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our words, and JupyterLab's options. Only it knows which of those take the next word as a value."""
    ours: list[str] = []
    theirs: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            ours += [word, *rest]
        elif not word.startswith("-") or word.partition("=")[0] in ("-h", "--help", "--port", "--no-browser"):
            ours.append(word)
        else:
            from jupyter_server.serverapp import ServerApp
            from jupyterlab.labapp import LabApp

            is_whole = "=" in word or word.lstrip("-") in {*LabApp().flags, *ServerApp().flags}
            theirs.append(word if is_whole else f"{word}={next(rest, '')}")
    return ours, theirs


def open_lab(folder: Path, port: int | None, no_browser: bool, for_jupyter: Sequence[str] = ()) -> int:
    given = {word.partition("=")[0].lstrip("-").rpartition(".")[2] for word in for_jupyter}
    if given & {"notebook-dir", "notebook_dir", "root_dir"}:
        return _fail("give the folder by itself, as in `msnb lab my-lessons`")
    try:
        is_new = not lessons_in(folder)
        added = copy_lessons(lessons_folder(), folder)
    except OSError as error:
        return _fail(f"cannot put the lessons in {folder}: {error.strerror}")
    from jupyterlab.labapp import LabApp

    if added and not is_new:
        print(f"Added {', '.join(added)}")
    print(f"Your work is kept in {folder.resolve()}", flush=True)
    defaults = {"ip": "--ip=127.0.0.1", "default_url": f"--LabApp.default_url=/lab/tree/{TOUR}"}
    options = [option for name, option in defaults.items() if name not in given]
    options += [*for_jupyter, f"--ServerApp.root_dir={folder.resolve()}"]
    options += ([f"--port={port}"] if port is not None else []) + (["--no-browser"] if no_browser else [])
    LabApp.launch_instance(options)  # type: ignore[no-untyped-call]
    return 0


# msnb view


def _named_shape(word: str) -> tuple[str, tuple[int, ...]]:
    if not (found := re.fullmatch(r"(.+)=(\d+(?:[,x]\d+)*)?", word)):
        raise argparse.ArgumentTypeError(f"{word!r} is not like images=1,3,224,224")
    return found[1], tuple(map(int, re.findall(r"\d+", found[2] or "")))


def view_file(
    file: Path, shapes: Mapping[str, tuple[int, ...]], output: Path | None, no_browser: bool
) -> int:
    from msnb.ir.errors import LocatedError
    from msnb.train.drafts import write_atomically
    from msnb.viz.files import explorer_of

    try:
        if output is not None and output.exists() and output.samefile(file):
            return _fail(f"the page would replace {file} itself")
        html = explorer_of(file, shapes).to_html()
    except OSError as error:
        return _fail(f"cannot open {error.filename or file}: {error.strerror}")
    except (ValueError, NotImplementedError, ModuleNotFoundError, LocatedError) as error:
        return _fail(str(error))
    page = output or Path(tempfile.mkdtemp(prefix="msnb-"), f"{file.stem}.html")
    try:
        write_atomically(page, lambda draft: draft.write_text(html, encoding="utf-8"))
    except OSError as error:
        return _fail(f"cannot write {page}: {error.strerror}")
    print(page)
    if not no_browser:
        webbrowser.open(page.resolve().as_uri())
    return 0


# msnb grade


def _describe_grade(grade: argparse.ArgumentParser) -> None:
    grade.add_argument("notebooks", nargs="+", type=Path, metavar="NOTEBOOK", help="or a folder of them")
    grade.add_argument(
        "--original", action="append", type=Path, metavar="NOTEBOOK",
        help="your own notebook, with its checks; may be repeated (default: the lessons)",
    )  # fmt: skip
    grade.add_argument(
        "--file", action="append", default=[], type=Path, metavar="PATH",
        help="a file or folder that the notebooks need beside them; may be repeated",
    )  # fmt: skip
    grade.add_argument("--csv", type=Path, metavar="FILE", help="write the table there too")
    grade.add_argument(
        "--timeout", type=float, default=300, metavar="SECONDS",
        help="for each notebook, of which one cell may take a fifth (default: %(default)s)",
    )  # fmt: skip


def grade_notebooks(given: argparse.Namespace) -> int:
    from msnb.grading.command import CannotGrade, grade_all

    originals = given.original or sorted(lessons_folder().glob("*.ipynb"))
    try:
        grade_all(given.notebooks, originals, given.timeout, given.file, given.csv)
    except CannotGrade as error:
        return _fail(str(error))
    return 0


# msnb site


def _describe_site(site: argparse.ArgumentParser) -> None:
    site.add_argument("folder", type=Path, metavar="FOLDER", help="a new one, or a site to build again")
    site.add_argument(
        "notebooks", nargs="*", type=Path, metavar="NOTEBOOK",
        help="or a data file, or a folder of both (default: the lessons)",
    )  # fmt: skip
    packages = site.add_mutually_exclusive_group()
    packages.add_argument(
        "--pyodide-packages", metavar="PLACE",
        help="the address or folder of a copy of Pyodide's distribution, which has Matplotlib and SciPy",
    )  # fmt: skip
    packages.add_argument("--lean", action="store_true", help="do without those, and ask only pip and npm")


def build_site(given: argparse.Namespace) -> int:
    if not all(map(importlib.util.find_spec, ["jupyterlite_core", "jupyterlite_pyodide_kernel"])):
        return _fail('building a site needs the `site` extra. In msnb\'s folder, run: pip install ".[site]"')
    from msnb.site import SiteError
    from msnb.site.building import build

    try:
        build(given.folder, given.notebooks or [lessons_folder()], given.lean, given.pyodide_packages)
    except SiteError as error:
        return _fail(str(error))
    return 0


# msnb run


def run_script(script: str, arguments: Sequence[str]) -> int:
    """The script becomes `__main__` for good, as under `python`: its threads and exit handlers need that."""
    path = os.path.abspath(script)
    try:
        source = Path(path).read_bytes()  # `compile` decodes it, by Python's own rules
    except OSError as error:
        return _fail(f"cannot open {script}: {error.strerror}")
    compat.install()
    module = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(module).update(
        __file__=path, __cached__=None, __loader__=loader, __builtins__=sys.modules["builtins"]
    )
    sys.modules["__main__"], sys.argv[:] = module, [script, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        from msnb.notebook.tracebacks import trim

        if not msnb.get_context("verify_passes"):
            trim(error)
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0
