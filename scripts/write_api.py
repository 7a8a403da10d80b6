"""Writes docs/api.md, which has the coverage of MindSpore's API and every public name. `make api` runs it."""

import importlib
import runpy
import textwrap
import types
from collections import defaultdict
from pathlib import Path

import msnb

PAGE = Path(__file__).parents[1] / "docs" / "api.md"

# Each module, and MindSpore's name for it if there is one.
MODULES = {
    "msnb": "mindspore",
    "msnb.ops": "mindspore.ops",
    "msnb.nn": "mindspore.nn",
    "msnb.nn.initializers": "mindspore.common.initializer",
    "msnb.numpy": "mindspore.numpy",
    "msnb.numpy.fft": "mindspore.numpy.fft",
    "msnb.scipy.fft": "mindspore.scipy.fft",
    "msnb.scipy.linalg": "mindspore.scipy.linalg",
    "msnb.scipy.optimize": "mindspore.scipy.optimize",
    "msnb.mint": "mindspore.mint",
    "msnb.mint.linalg": "mindspore.mint.linalg",
    "msnb.mint.special": "mindspore.mint.special",
    "msnb.mint.distributed": "mindspore.mint.distributed",
    "msnb.mint.nn": "mindspore.mint.nn",
    "msnb.mint.nn.functional": "mindspore.mint.nn.functional",
    "msnb.mint.optim": "mindspore.mint.optim",
    "msnb.experimental.optim": "mindspore.experimental.optim",
    "msnb.experimental.optim.lr_scheduler": "mindspore.experimental.optim.lr_scheduler",
    "msnb.train": "mindspore.train",
    "msnb.nn.distributions": "mindspore.nn.probability.distribution",
    "msnb.amp": "mindspore.amp",
    "msnb.dataset": "mindspore.dataset",
    "msnb.dataset.vision": "mindspore.dataset.vision",
    "msnb.dataset.transforms": "mindspore.dataset.transforms",
    "msnb.dataset.text": "mindspore.dataset.text",
    "msnb.communication": "mindspore.communication",
    "msnb.notebook": None,
    "msnb.rewrite": None,
    "msnb.ir": None,
    "msnb.viz": None,
    "msnb.exercises": None,
}
CLASSES = ["Tensor", "Parameter", "RowTensor", "COOTensor", "CSRTensor", "nn.Cell", "dataset.Dataset"]

INTRODUCTION = """\
# API coverage

This page says how much of MindSpore 2.10's API msnb has and what it leaves out, and then lists every public
name. A name that MindSpore also has takes the same arguments and defaults, apart from the listed
[differences](limits.md#differences-from-mindspore). Use `help(name)` to see the arguments.
A name that msnb lacks raises an `AttributeError` that suggests the nearest one that it has.

`make api` generates this page from the code, and a test fails if the page is out of date.
"""
MEASURED = """\
"In MindSpore" counts the names in a module's `__all__` or, for `Tensor`, the names that do not start with
`_`. "In msnb" counts those of them that a script can use under `msnb run`.
[Operations](operations.md#mindspores-own-examples) says how many of MindSpore's own examples give the same
results."""


def listed(title, names):
    text = f"**{title}** " * bool(title) + " ".join(f"`{name}`" for name in sorted(names, key=alphabetical))
    return textwrap.fill(text, 120, break_long_words=False, break_on_hyphens=False)


def alphabetical(name):
    return name.lower(), name


def module_section(name, namesake):
    module = importlib.import_module(name)
    sorts = defaultdict(list)
    for each in set(module.__all__):
        sorts[sort_of(getattr(module, each))].append(each)
    paragraphs = [
        listed(sort, sorts[sort]) for sort in ("Functions", "Classes", "Modules", "Values") if sorts[sort]
    ]
    origin = f"This is msnb's version of `{namesake}`." if namesake else "This module is msnb's own."
    return [f"### {name}", origin, *paragraphs]


def sort_of(thing):
    if isinstance(thing, types.ModuleType | type):
        return "Classes" if isinstance(thing, type) else "Modules"
    return "Functions" if callable(thing) else "Values"


def class_section(path):
    cls = msnb
    for word in path.split("."):
        cls = getattr(cls, word)
    names = {name for name in dir(cls) if not name.startswith("_")}
    if cls is msnb.Parameter:
        return [f"### {path}", listed("Those of a Tensor, and", names - set(dir(msnb.Tensor)))]
    return [f"### {path}", listed("Methods and attributes", names)]


def coverage_sections():
    script = runpy.run_path(str(Path(__file__).with_name("coverage_of_names.py")))
    found, not_yet = script["coverage"](), script["NOT_YET"]
    rows = [
        "| Namespace | In MindSpore | In msnb | Share | Left out on purpose | Not written yet |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    left_out = {reason: defaultdict(list) for reason in (not_yet, *script["REASONS"])}
    for namespace, (total, lacking) in found.items():
        had, waiting = total - len(lacking), [*lacking.values()].count(not_yet)
        cells = namespace, total, had, f"{100 * had // total}%", len(lacking) - waiting, waiting
        rows.append(f"| {' | '.join(map(str, cells))} |")
        for name, reason in lacking.items():
            left_out[reason][namespace].append(name)
    yield ["## By namespace", "\n".join(rows), MEASURED]
    yield ["## Left out"]
    for reason, by_namespace in left_out.items():
        yield [f"### {reason}", *(listed(*each) for each in by_namespace.items())]
    yield ["## Every name"]


def page():
    sections = [
        *coverage_sections(),
        *(module_section(*each) for each in MODULES.items()),
        *map(class_section, CLASSES),
    ]
    return INTRODUCTION + "".join(f"\n{paragraph}\n" for section in sections for paragraph in section)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
