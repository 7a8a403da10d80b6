"""Variables that a loop is the first to set, if a tensor decides whether it runs, as later code sees them."""

from __future__ import annotations

import ast
from typing import Any

from msnb.frontend.objects.places import MISSING, Conflict, Place, is_unset
from msnb.frontend.objects.scopes import bound_names
from msnb.frontend.paths import control
from msnb.frontend.paths.trace import Frame


def targets_used_later(frame: Frame, node: ast.For) -> list[Place]:
    """The loop's own variables that are unset before it and read outside it. Only those are carried."""
    names = bound_names([node.target])[0] & _read_in(_function_around(frame, node))
    names = names.difference(*map(_read_in, node.orelse))
    places = map(frame.scope.place_of, sorted(names))
    return [place for place in places if is_unset(place.get())]


def set_and_used_later(frame: Frame, node: ast.While) -> list[Place]:
    """The same for a `while`: those that its body sets, and that are read below it."""
    below = (each for each in ast.walk(_function_around(frame, node)) if isinstance(each, ast.Name))
    read = {
        each.id for each in below if isinstance(each.ctx, ast.Load) and each.lineno > (node.end_lineno or 0)
    }
    names = (bound_names(node.body)[0] & read).difference(*map(_read_in, node.orelse))
    return [place for place in map(frame.scope.place_of, sorted(names)) if place.get() is MISSING]


def _function_around(frame: Frame, node: ast.stmt) -> ast.AST:
    around = [each for each, _ in frame.code.listing.functions_around(node.lineno)]
    return max(around, key=lambda each: each.lineno, default=frame.code.listing.tree)


def _read_in(node: ast.AST) -> set[str]:
    """The names that are read, but for those that a `for` around the read has set."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    if isinstance(node, ast.For):
        inside = set[str]().union(*map(_read_in, node.body)) - bound_names([node.target])[0]
        return inside.union(*map(_read_in, [node.iter, *node.orelse]))
    names = set[str]().union(*map(_read_in, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        names.add(node.target.id)
    return names - bound_names([each.target for each in getattr(node, "generators", ())])[0]


class SetIfItRan(Conflict):
    """A variable of a loop that may have had no passes. Reading it fails on such a run."""

    def __init__(
        self, frame: Frame, node: ast.For | ast.While, name: str, value: Any, has_items: Any
    ) -> None:
        self.passes = "items" if isinstance(node, ast.For) else "passes"
        detail = f"The loop at line {frame.code.span(node).line} may have no {self.passes}."
        super().__init__(
            f"`{name}` is set on only some of the paths that lead here", detail, UnboundLocalError
        )
        self.trace, self.name, self.value, self.has_items = frame.trace, name, value, has_items

    def resolved(self) -> Any:
        def fail() -> None:
            error = UnboundLocalError(f"`{self.name}` is not set, since its loop had no {self.passes}")
            self.trace.note_failure(error, is_raised_by_user=True)
            raise error

        control.branch(self.trace, self.has_items, lambda: None, fail)
        return self.value
