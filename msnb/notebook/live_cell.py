"""A graph cell that is run again later, by when other cells may have changed what it was compiled from."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msnb.compiler.notebook_cell import CellResult, CompiledCell
from msnb.core import trees
from msnb.core.parameter import Parameter
from msnb.frontend.guards.guards import Fetch, Guard
from msnb.frontend.objects.functions import Code
from msnb.frontend.objects.places import MISSING, Entry
from msnb.frontend.objects.source import Listing
from msnb.ir.errors import CompileError, LocatedError
from msnb.ir.source import Span
from msnb.notebook.modes import Grads, run_in_notebook
from msnb.notebook.options import Options


class StaleCellError(LocatedError):
    """The cell's graph is out of date, and only the user can say that it is to be run again."""


class LiveCell:
    """`compile` runs the cell's plain Python, and gives its graph. Errors point to `where`."""

    def __init__(
        self,
        compile: Callable[[], CompiledCell],
        listing: Listing,
        namespace: dict[str, Any],
        options: Options,
        where: Span,
    ) -> None:
        self._compile, self.namespace, self._options, self._where = compile, namespace, options, where
        try:
            names = [node for node in ast.walk(listing.tree) if isinstance(node, ast.Name)]
        except SyntaxError:  # compiling it will say so
            names = []
        self._names = {node.id for node in names}
        self._own: set[str] = set()  # what its plain Python defines, whatever a later cell does to the name
        if options.grad:
            _refuse_reading_grads([node for node in names if node.id == "grads"], listing, namespace)
        self._start()

    def _start(self) -> None:
        before = dict(self.namespace)
        self.cell = self._compile()
        self._own |= {
            name for name, thing in self.namespace.items() if before.get(name, MISSING) is not thing
        }
        made = trees.leaves([self.namespace.get(name) for name in self._own])
        self._makes_state = any(
            isinstance(it, Parameter) or hasattr(type(it), "get_parameters") for it in made
        )
        self._take_note()

    def _take_note(self) -> None:
        """Guards on how things stand now, so that the cell's own writes do not count as changes."""
        namespace, program = self.namespace, self.cell.program
        read: list[tuple[str, Fetch, Callable[[], Any], str]] = [
            (name, Entry.fetch, lambda: namespace, name) for name in sorted(self._names - self._written())
        ]
        read += [(each.label, each.fetch, each.subject, each.name) for each in program.guards.all]
        self._guards = [
            Guard(label, fetch, subject, name, program.guards.hold(fetch(subject(), name)))
            for label, fetch, subject, name in read
            if subject() is not None and not self._is_ours(label)
        ]

    def _written(self) -> set[str]:
        """What the graph assigns. If it also reads one of these from the notebook, it has a guard on that."""
        names = {place.name for place, _, _ in self.cell.program.writes if place.owner is self.namespace}
        return names | {each.name for each in self.cell.cell.left_out}

    def _is_ours(self, name: str) -> bool:
        """A slider sets its variable on each run, but writes into a Parameter, which may be replaced."""
        is_set = any(name == each.name for each in self._options.interact)
        if isinstance(thing := self.namespace.get(name), Parameter):
            return name in self._own
        return name in self._own or is_set or isinstance(thing, Grads)

    def _changes(self) -> list[str]:
        return [*dict.fromkeys(guard.explain() for guard in self._guards if not guard.holds())]

    def run(self, values: Mapping[str, Any]) -> CellResult:
        if changes := "; ".join(self._changes()):
            if self._makes_state:
                advice = "Run the cell again. A slider does not, since that would make its Parameters anew."
                raise StaleCellError.at(self._where, f"since this cell ran, {changes}", advice, RuntimeError)
            self._start()
            if self._options.name:
                self.namespace[self._options.name] = self.cell.compilation
            print(f"Compiled again, since {changes}.", file=sys.stderr)
        try:
            return run_in_notebook(self.cell, values)
        finally:
            self._take_note()


def _refuse_reading_grads(uses: Sequence[ast.Name], listing: Listing, namespace: dict[str, Any]) -> None:
    """They would stay those of an earlier cell, however the sliders moved."""
    is_users_own = "grads" in namespace and not isinstance(namespace["grads"], Grads)
    if uses and not is_users_own and all(isinstance(use.ctx, ast.Load) for use in uses):
        raise CompileError.at(
            Code(listing, "").span(uses[0]),
            "a cell with sliders cannot read `grads`, which it gets only after each run",
            "They are shown below its result. To compute with a gradient in the cell, call `ms.grad`.",
            NameError,
        )
