"""Python's variables: which names a function binds, and where a name is found."""

from __future__ import annotations

import ast
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msnb.frontend.objects.places import ClosureCell, Entry, Place


@dataclass(frozen=True, eq=False)
class Names:
    """What is the same in every scope of one function."""

    globals: dict[str, Any]
    local: frozenset[str] = frozenset()
    declared_global: frozenset[str] = frozenset()
    cells: Mapping[str, types.CellType] = field(default_factory=dict)  # closed over from CPython's frames


class Scope(dict[str, Any]):
    """The variables of one call of a function, or of one comprehension."""

    __slots__ = ("names", "parent", "is_captured")

    def __init__(self, names: Names, parent: Scope | None = None) -> None:
        self.names, self.parent = names, parent
        self.is_captured = False  # whether something that outlives the call may still read it

    def place_of(self, name: str) -> Place:
        scope: Scope | None = self
        while scope is not None and name not in scope.names.declared_global:
            if name in scope.names.local:
                return Entry(scope, name)
            if name in scope.names.cells:
                return ClosureCell(scope.names.cells[name], name)
            scope = scope.parent
        return Entry(self.names.globals, name)

    def captured(self) -> Scope:
        scope: Scope | None = self
        while scope is not None:
            scope.is_captured, scope = True, scope.parent
        return self


def own_nodes(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run in one scope: not the bodies of functions and classes in it, nor loop targets of
    comprehensions."""
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, ast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
            waiting += ast.iter_child_nodes(node)


def has_yield(nodes: Sequence[ast.AST]) -> ast.AST | None:
    return next((node for node in own_nodes(nodes) if isinstance(node, ast.Yield | ast.YieldFrom)), None)


def bound_names(nodes: Sequence[ast.AST]) -> tuple[frozenset[str], frozenset[str]]:
    """The names that are local to these nodes, and those that they declare global."""
    bound: set[str | None] = set()
    declared: dict[type, set[str]] = {ast.Global: set(), ast.Nonlocal: set()}
    for node in own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound.add(node.id)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            declared[type(node)].update(node.names)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        else:  # a def, a class, an `except ... as`, a pattern or a parameter
            bound.update(getattr(node, field, None) for field in ("name", "rest"))
            bound.add(node.arg if isinstance(node, ast.arg) else None)
    local = {name for name in bound if isinstance(name, str)} - declared[ast.Global] - declared[ast.Nonlocal]
    return frozenset(local), frozenset(declared[ast.Global])


def mangled(name: str, class_name: str) -> str:
    """What a private name such as `__total` stands for, in the code of a class."""
    is_private = name.startswith("__") and not name.endswith("__") and class_name.strip("_")
    return f"_{class_name.lstrip('_')}{name}" if is_private else name
