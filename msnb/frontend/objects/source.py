"""Finds the syntax tree of a Python function."""

from __future__ import annotations

import ast
import functools
import itertools
import linecache
import os
import time
import types
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from msnb.ir.callers import calling_frame
from msnb.ir.source import NOWHERE, SourceFile, Span

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_IMPORTED_AT = time.time()


class NoSourceError(OSError):
    pass


@dataclass(frozen=True, eq=False)
class Listing:
    """The Python text that some code was compiled from, and the file or cell that the user sees."""

    text: str
    file: SourceFile
    line_offset: int = 0  # added to a line of `text`, it gives the line of `file`

    @classmethod
    def of(cls, name: str, text: str) -> Listing:
        return cls(text, SourceFile(name, tuple(text.split("\n"))))

    @functools.cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    def functions_around(self, line: int) -> Iterator[tuple[FunctionNode, str]]:
        """Those that have the line, outer ones first, each with the name of the class around it."""
        waiting: list[tuple[ast.AST, str]] = [(self.tree, "")]
        while waiting:
            node, class_name = waiting.pop()
            if _first_line(node) <= line <= getattr(node, "end_lineno", line):
                if isinstance(node, FunctionNode):
                    yield node, class_name
                inside = node.name if isinstance(node, ast.ClassDef) else class_name
                waiting += [(child, inside) for child in ast.iter_child_nodes(node)]

    @functools.cached_property
    def code_objects(self) -> list[types.CodeType]:
        return list(_nested_code(compile(self.text, self.file.name, "exec", dont_inherit=True)))

    def span(self, node: ast.stmt | ast.expr | ast.pattern, function: str) -> Span:
        line, end_line = node.lineno + self.line_offset, (node.end_lineno or node.lineno) + self.line_offset
        column, end_column = (
            self._column(line, node.col_offset),
            self._column(end_line, node.end_col_offset or 0),
        )
        return Span(self.file, line, column, end_line, end_column, function)

    def _column(self, line: int, offset: int) -> int:
        """Python counts columns in bytes of UTF-8."""
        text = self.file.lines[line - 1] if line <= len(self.file.lines) else ""
        return len(text.encode()[:offset].decode(errors="ignore"))


def _first_line(node: ast.AST) -> int:
    return min(getattr(each, "lineno", 0) for each in [node, *getattr(node, "decorator_list", [])])


providers: list[Callable[[types.CodeType], Listing | None]] = []
"""Asked before the file system. The notebook adds one that knows its cells."""


_rewritten: dict[int, tuple[weakref.ref[types.CodeType], Listing, types.CodeType | None]] = {}
"""By id, the code that `frontend/eager/` made: its source, and the code that it takes the place of."""


def note_rewritten(
    code: types.CodeType, listing: Listing, own: types.CodeType | None = None
) -> types.CodeType:
    key, table = id(code), _rewritten
    table[key] = weakref.ref(code, lambda _: table.pop(key, None)), listing, own
    return code


def is_rewritten(code: types.CodeType) -> bool:
    return id(code) in _rewritten


def own_code(function: types.FunctionType, name: str = "__code__") -> types.CodeType:
    """Its code, even while it runs with hooks."""
    code = function.__code__
    return is_rewritten(code) and _rewritten[id(code)][2] or code


def find(function: types.FunctionType) -> tuple[Listing, FunctionNode, str]:
    """A function's listing, its node there, and the name of the class around it."""
    code = own_code(function)
    listing = _provided(function.__code__) or _from_file(function)
    try:
        around = listing.functions_around(line := code.co_firstlineno)
        candidates = [pair for pair in around if _first_line(pair[0]) == line and _matches(pair[0], code)]
    except SyntaxError:
        candidates = []
    if not candidates:
        raise NoSourceError(
            f"the source of `{code.co_name}` cannot be found in {code.co_filename}. "
            "Define it in a file or a notebook cell, not at the `python` prompt or through `exec`"
        )
    # Of lambdas inside one another, the code belongs to the innermost that covers it.
    return listing, *max(candidates, key=lambda pair: pair[0].col_offset)


def calling_line() -> Span:
    """Where the user's code called into msnb. Nodes that only library code makes belong to that line."""
    if (frame := calling_frame()) is None:
        return NOWHERE
    code = frame.f_code
    listing = _provided(code) or _listing(code.co_filename, "".join(linecache.getlines(code.co_filename)))
    line, end_line, column, end_column = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
    call = ast.Pass(lineno=line or 1, end_lineno=end_line, col_offset=column or 0, end_col_offset=end_column)
    return listing.span(call, "")


def _provided(code: types.CodeType) -> Listing | None:
    if is_rewritten(code):
        return _rewritten[id(code)][1]
    return next(filter(None, (provider(code) for provider in providers)), None)


def _from_file(function: types.FunctionType) -> Listing:
    path = function.__code__.co_filename
    is_recent = os.path.isfile(path) and os.path.getmtime(path) > _IMPORTED_AT
    if is_recent:
        linecache.checkcache(path)
    listing = _listing(path, "".join(linecache.getlines(path, function.__globals__)))
    if is_recent and not _could_have_made(listing, function.__code__):
        raise NoSourceError(
            f"{path} has changed since `{function.__name__}` was defined, so its source is gone. "
            "Reload the module, or restart Python"
        )
    return listing


_listing = functools.lru_cache(maxsize=128)(Listing.of)


def _could_have_made(listing: Listing, code: types.CodeType) -> bool:
    # An import hook that rewrites code, as pytest's does, leaves names that no source could hold.
    if not all(name.isidentifier() for each in _nested_code(code) for name in each.co_names):
        return True
    try:
        return code in listing.code_objects
    except SyntaxError:
        return False


def _nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested_code(constant)


def _matches(node: FunctionNode, code: types.CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        return node.name == code.co_name
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    places = [
        ((line, column), (last, stop)) for line, last, column, stop in code.co_positions() if column or stop
    ]
    return code.co_name == "<lambda>" and all(start <= a and b <= end for a, b in places)
