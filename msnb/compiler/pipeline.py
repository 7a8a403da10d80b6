"""The passes, in the order in which they run."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from msnb.context import settings
from msnb.ir.graph import Graph
from msnb.ir.verifier import verify
from msnb.passes.lower.effects import order_effects
from msnb.passes.lower.exits import lower_exits
from msnb.passes.lower.inline import inline_calls
from msnb.passes.optimize.cse import merge_common_subexpressions
from msnb.passes.optimize.dce import remove_dead_code
from msnb.passes.optimize.fold import fold_constants
from msnb.passes.optimize.fuse import fuse
from msnb.passes.optimize.loads import merge_loads
from msnb.passes.optimize.simplify import simplify


@dataclass(frozen=True)
class Pass:
    name: str
    run: Callable[[Graph], Graph]
    summary: str


@dataclass(frozen=True)
class OwnPass(Pass):
    """One that the user made from a rule. See `own_passes.py`."""

    before: str
    rule: Callable[..., Any]


added = types.SimpleNamespace(passes=())

LOWERING = [
    Pass(
        "exits", lower_exits, "Turns break, continue and return into flags, so every region runs to its end."
    ),
    Pass(
        "inline",
        inline_calls,
        "Puts the body of each called graph in place of the call, unless it is recursive.",
    ),
]
PIPELINE = [
    *LOWERING,
    Pass(
        "effects",
        order_effects,
        "Threads the U and IO tokens through side effects, so edges carry their order.",
    ),
    Pass(
        "fold", fold_constants, "Computes what depends only on constants, and drops branches that cannot run."
    ),
    Pass("simplify", simplify, "Applies small algebraic rewrites, such as x * 1 to x."),
    Pass("loads", merge_loads, "Reuses a read of a Parameter that has not been written since."),
    Pass("cse", merge_common_subexpressions, "Reuses the result of an earlier node that computes the same."),
    Pass("dce", remove_dead_code, "Removes what neither a result nor a side effect depends on."),
]
FUSE = Pass("fuse", fuse, "Gathers elementwise nodes and reductions into groups that each become one loop.")

PARSE_SUMMARY = "Runs the Python that needs no tensor, and records the rest as nodes in program order."
GRAD_SUMMARY = "Adds the backward nodes: each forward node's rule, from the result back to the inputs."


@dataclass(frozen=True, eq=False)
class Step:
    """One stage of a compilation, and the graph that it was made from."""

    name: str
    graph: Graph
    before: Graph | None
    summary: str
    is_callee: bool = False  # the graph is a function being differentiated, not the whole program

    def __post_init__(self) -> None:
        if settings.verify_passes and self.changed:
            verify(self.graph, self.before)

    @property
    def changed(self) -> bool:
        return self.before is None or _bodies(self.graph) != _bodies(self.before)


def _bodies(graph: Graph) -> list[object]:
    return [each.body for each in graph.graphs()]


def _with_added(passes: Iterable[Pass]) -> Iterator[Pass]:
    """The user's passes go in once, after effects have been ordered."""
    waiting: dict[str, list[OwnPass]] = {}
    for each in passes:
        yield from waiting.pop(each.name, ())
        yield each
        for own in added.passes if each.name == "effects" else ():
            waiting.setdefault(own.before, []).append(own)


def run_passes(graph: Graph, passes: Iterable[Pass]) -> list[Step]:
    steps = []
    for each in _with_added(passes):
        steps.append(Step(each.name, each.run(graph), graph, each.summary))
        graph = steps[-1].graph
    return steps
