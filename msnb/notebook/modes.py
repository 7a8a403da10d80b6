"""What `%%graph_mode` and `%%pynative_mode` do, for any source text and namespace."""

from __future__ import annotations

import ast
import contextlib
import itertools
import linecache
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msnb.compiler.notebook_cell import CellResult, CompiledCell
from msnb.context import parallel, set_auto_parallel_context
from msnb.frontend.objects.source import Listing
from msnb.tools.sandbox import eagerly

_numbers = itertools.count(1)


def graph_mode(
    source: str,
    namespace: dict[str, Any],
    *,
    grad: Sequence[str] = (),
    varying: Collection[str] = (),
    devices: int | None = None,
) -> CompiledCell:
    """Compile `source` as `%%graph_mode` does, with `namespace` for the notebook. `.run()` runs the graph."""
    with over_devices(devices):
        return CompiledCell(*_as_cell(source), namespace, grad, varying)


def pynative_mode(source: str, namespace: dict[str, Any]) -> Any:
    """Run `source` eagerly, whatever the context's mode. Returns the value of its last expression."""
    return run_eagerly(*_as_cell(source), namespace)


def _as_cell(source: str) -> tuple[Listing, str]:
    filename = f"<cell {next(_numbers)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    return Listing.of(filename, source), filename


@contextlib.contextmanager
def over_devices(count: int | None) -> Iterator[None]:
    """Meanwhile graphs are sharded, with a search for the strategies not given. None changes nothing."""
    wanted = (
        {} if count is None else {"parallel_mode": "auto_parallel", "device_num": count, "global_rank": 0}
    )
    before = {name: getattr(parallel, name) for name in wanted}
    set_auto_parallel_context(**wanted)
    try:
        yield
    finally:  # a setting that the code chose for itself stays
        untouched = [name for name in wanted if getattr(parallel, name) == wanted[name]]
        set_auto_parallel_context(**{name: before[name] for name in untouched})


def run_eagerly(listing: Listing, filename: str, namespace: dict[str, Any]) -> Any:
    body = ast.parse(listing.text, filename).body
    last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
    with eagerly():
        exec(compile(ast.Module(body, []), filename, "exec", dont_inherit=True), namespace)
        if isinstance(last, ast.Expr):
            return eval(compile(ast.Expression(last.value), filename, "eval", dont_inherit=True), namespace)
    return None


def run_in_notebook(cell: CompiledCell, changes: Mapping[str, Any] | None = None) -> CellResult:
    """Run the graph, set `grads`, and say which names the notebook does not get."""
    result = cell.run(changes)
    if cell.wrt:
        cell.namespace["grads"] = result.grads
    for each in cell.cell.left_out:
        was_removed = each.name in result.removed
        if was_removed or not each.is_loop_temporary:
            removal = " Its earlier value has been removed." if was_removed else ""
            print(f"{each}{removal}", file=sys.stderr)
    return result
