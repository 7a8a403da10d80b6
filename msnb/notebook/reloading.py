"""Lets IPython's `%autoreload` reach compiled functions.

It gives old functions the code of the new ones, and the guards notice that. But it does not look inside a
wrapper such as `jit(f)`, and it may compile the new code from a text that is not the file's.
"""

from __future__ import annotations

import ast
import functools
import linecache
import os
import textwrap
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from IPython.extensions import autoreload

from msnb.compiler.jit import Jitted, Wrapper
from msnb.frontend.objects.source import Listing
from msnb.ir.source import Span


def _innermost(thing: object) -> object:
    return thing.innermost if isinstance(thing, Wrapper) else thing


def _transforms(thing: object) -> list[object]:
    """From the outside in. `jit` is not among them, since it changes no result."""
    if not isinstance(thing, Wrapper):
        return []
    own = [] if isinstance(thing, Jitted) else [(type(thing), thing.options)]
    return [*own, *_transforms(thing.function)]


def _are_wrapped_alike(old: object, new: object) -> bool:
    are_functions = all(isinstance(_innermost(each), types.FunctionType) for each in (old, new))
    return are_functions and _transforms(old) == _transforms(new)


def _update_inside(old: object, new: object) -> None:
    autoreload.update_function(_innermost(old), _innermost(new))  # type: ignore[no-untyped-call]


WRAPPER_RULE: Any = _are_wrapped_alike, _update_inside
"""For `autoreload.UPDATE_RULES`."""


Place = tuple[int | None, ...]


def _place(node: ast.AST) -> Place:
    """The front end makes some nodes of its own, but puts each in the place of one of the user's."""
    return tuple(
        getattr(node, name, None) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")
    )


@dataclass(frozen=True, eq=False)
class Rewritten(Listing):
    """One function of a file, as autoreload writes it out again. Its spans are those of the file."""

    whole: Listing = field(kw_only=True)
    originals: dict[Place, Any] = field(default_factory=dict)  # the file's node for each place in `text`

    def span(self, node: Any, function: str) -> Span:
        on_its_line = (original for place, original in self.originals.items() if place[0] == node.lineno)
        return self.whole.span(self.originals.get(_place(node)) or next(on_its_line), function)


def _definitions(body: list[ast.stmt], is_method: bool = False) -> Iterator[tuple[ast.FunctionDef, bool]]:
    for node in body:
        if isinstance(node, ast.FunctionDef):
            yield node, is_method
        elif isinstance(node, ast.ClassDef | ast.If | ast.With | ast.Try):
            inside = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.stmt)]
            yield from _definitions(inside, is_method or isinstance(node, ast.ClassDef))


@functools.lru_cache(maxsize=16)
def _rewritten(path: str, text: str) -> list[Rewritten]:
    whole, found = Listing.of(path, text), []
    for node, is_method in _definitions(whole.tree.body):
        written = ast.unparse(node)
        if is_method:
            written = "class __autoreload_class__:\n" + textwrap.indent(written, "    ")
        found.append(listing := Rewritten(written, whole.file, whole=whole))
        twin = next(each for each in ast.walk(listing.tree) if isinstance(each, ast.FunctionDef))
        listing.originals.update(zip(map(_place, ast.walk(twin)), ast.walk(node)))
    return found


def listing_of_patched(code: types.CodeType) -> Listing | None:
    """The source of a function that autoreload has compiled apart from the rest of its file."""
    path = code.co_filename
    if not os.path.isfile(path):
        return None
    linecache.checkcache(path)
    text = "".join(linecache.getlines(path))
    try:
        candidates = (
            each for each in _rewritten(path, text) if any(each.functions_around(code.co_firstlineno))
        )
        return next((each for each in candidates if code in each.code_objects), None)
    except SyntaxError:  # the file is being edited, and the front end says that its source is gone
        return None
