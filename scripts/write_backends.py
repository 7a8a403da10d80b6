"""Writes docs/backends.md: which back end has which primitive, from their tables. `make api` runs it."""

import importlib
import pkgutil
from pathlib import Path

import msnb
from msnb.backends.llvm.lowerings import support as native
from msnb.backends.xla.lowerings import support as xla
from msnb.exchange.writing import table as onnx
from msnb.primitives import OPS, Kind

PAGE = Path(__file__).parents[1] / "docs" / "backends.md"

INTRODUCTION = """\
# What each back end supports

NumPy runs every primitive. If [native code](native.md) or [XLA](gpu.md) lacks a primitive, that node runs
on NumPy, and the nodes around it are still compiled. If [ONNX export](onnx.md) lacks one, the export fails
with an error at your line. [Composites](ir.md#composites) such as `layer_norm` are not listed, because they
are built from these primitives.

"Some" means that support depends on the node's dtypes or attributes, and an empty cell means no support.
These limits apply to every row:

- Native code and XLA take only tensors whose size is known at compile time and is not zero.
- Native code and ONNX do not take complex numbers. XLA takes them in arithmetic, sums, products, FFTs and
  operations that only move elements.

`make api` generates this page from the back ends' own tables, with `scripts/write_backends.py`.
"""


def in_table(lowerings, name):
    if name not in lowerings:
        return ""
    lowering = lowerings[name]
    return "yes" if lowering.applies is type(lowering).applies else "some"


def cells(name):
    is_built_in = name in xla.BY_THE_TRANSLATOR or name == xla.GIVES_UP
    in_onnx = "yes" if name in onnx.LOWERINGS else ""
    return (
        "yes",
        in_table(native.LOWERINGS, name),
        "yes" if is_built_in else in_table(xla.LOWERINGS, name),
        in_onnx,
    )


def table(first, rows):
    lines = [f"| {first} | NumPy | Native code | XLA | ONNX export |", "|---|---|---|---|---|"]
    return "\n".join([*lines, *(f"| {title} | {' | '.join(row)} |" for title, row in rows)])


def page():
    """Primitives of one Kind that the back ends treat alike share a row."""
    for package in msnb.primitives, msnb.ops:  # some are loaded only when they are used
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    ours = sorted(name for name, op in OPS.items() if op.is_ours and op.kind is not Kind.COMPOSITE)
    totals = [str(sum(map(bool, column))) for column in zip(*map(cells, ours))]
    sections = [INTRODUCTION, table("", [("Primitives", totals)]) + "\n"]
    for kind in Kind:
        alike = {}
        for name in ours:
            if OPS[name].kind is kind:
                alike.setdefault(cells(name), []).append(f"`{name}`")
        if rows := [(", ".join(alike[row]), row) for row in sorted(alike, reverse=True)]:
            sections.append(f"## {kind.name.replace('_', ' ').capitalize()}\n\n{table('Primitive', rows)}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
