"""What `%%graph_mode` and `%%pynative_mode` do, for any source text and namespace."""

from __future__ import annotations

import ast
import contextlib
import inspect
import itertools
import linecache
import sys
import types
import warnings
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
    """Run `source` eagerly, whatever the context's mode. Returns the value of its last expression.

    If `source` uses `await`, it returns a coroutine that does all that.
    """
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


def _compiled(source: Any, filename: str, mode: str = "exec") -> types.CodeType:
    code: types.CodeType = compile(source, filename, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code


def awaits(python: str) -> bool:
    """Whether it has `await`, `async for` or `async with` outside any function."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(_compiled(python, "").co_flags & inspect.CO_COROUTINE)
    except (SyntaxError, ValueError):  # running it will say so
        return False


def run_eagerly(listing: Listing, filename: str, namespace: dict[str, Any]) -> Any:
    body = ast.parse(listing.text, filename).body
    last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
    parts = [_compiled(ast.Module(body, []), filename)]
    if isinstance(last, ast.Expr):
        parts.append(_compiled(ast.Expression(last.value), filename, "eval"))
    if any(part.co_flags & inspect.CO_COROUTINE for part in parts):
        return _run_awaiting(parts, namespace)
    with eagerly():
        return [eval(part, namespace) for part in parts][-1]


async def _run_awaiting(parts: Sequence[types.CodeType], namespace: dict[str, Any]) -> Any:
    with eagerly():
        for part in parts:
            value = eval(part, namespace)
            value = await value if part.co_flags & inspect.CO_COROUTINE else value
    return value


class Grads(dict[str, Any]):
    """What `--grad` gives. The class tells it from a variable of the user's own that is called `grads`."""


@contextlib.contextmanager
def replacing_grads(namespace: dict[str, Any]) -> Iterator[None]:
    """A run may read the `grads` of an earlier one. Afterwards they would pass for its own, so they go."""
    earlier = namespace.get("grads")
    try:
        yield
    finally:
        if isinstance(earlier, Grads) and namespace.get("grads") is earlier:
            del namespace["grads"]


def run_in_notebook(cell: CompiledCell, changes: Mapping[str, Any] | None = None) -> CellResult:
    """Run the graph, set `grads`, and say which names the notebook does not get."""
    with replacing_grads(cell.namespace) if cell.wrt else contextlib.nullcontext():
        result = cell.run(changes)
        if cell.wrt:
            cell.namespace["grads"] = Grads(result.grads)
    for each in cell.cell.left_out:
        was_removed = each.name in result.removed
        if was_removed or not each.is_loop_temporary:
            removal = " Its earlier value has been removed." if was_removed else ""
            print(f"{each}{removal}", file=sys.stderr)
    return result
