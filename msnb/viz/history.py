"""What the stages of a compilation, taken together, say about its nodes: source, origin and gradient rule."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msnb.backends.stages import Role, Step
from msnb.ir.graph import Graph, Node
from msnb.ir.printer import to_lines
from msnb.ir.source import SourceFile, Span
from msnb.viz.pictures.labels import shortened

WHOLE_FILE = 60
"""Of a file with more lines than this, only the functions that made nodes are shown."""

LINES_TO_DEF = 12
MAX_SOURCE_LINES = 600
RULE_LINES = 12

_STRUCTURAL_RULES = {
    "loop": "A loop's gradient is a loop that undoes its passes, last first, popping what each one saved.",
    "if": "A branch's gradient takes the same branch, backwards.",
    "call": "A call's gradient calls the backward half of the same graph.",
    "push": "The backward pass pops what the forward pass pushed.",
    "return": "The backward pass starts here, with the gradient of the result.",
}


def statements(graph: Graph) -> dict[Node, str]:
    """Each node's first line in the text of the graph."""
    found: dict[Node, str] = {}
    for text, node in to_lines(graph, brief=True):
        if node and node not in found:
            found[node] = shortened(text.removesuffix(f"  # line {node.source.line}").strip(), 200)
    return found


class History:
    def __init__(self, steps: Sequence[Step], set_up: Sequence[Span] = ()) -> None:
        """`set_up` has the statements of a cell that ran as plain Python."""
        self.steps, self.set_up = steps, set_up
        self.first: dict[int, tuple[Step, Node]] = {}  # by uid: where each node first appears
        self.files: dict[SourceFile, int] = {}
        # The whole program's "parse" is listed first, but has the nodes of the gradients that it calls.
        for step in sorted(steps, key=lambda step: not step.is_callee):
            for node in step.graph.nodes() if step.changed else ():
                if node.uid not in self.first:
                    self.first[node.uid] = step, node
                    if node.source.line:
                        self.files.setdefault(node.source.file, len(self.files))
        scopes = {id(node.scope): node.scope for _, node in self.first.values()}
        sites = {call.uid: call.site for scope in scopes.values() for call in scope.calls}
        self.sites = [span for span in sites.values() if span.line]
        for span in (*self.sites, *set_up):
            self.files.setdefault(span.file, len(self.files))
        self._statements = functools.cache(statements)

    def statement(self, graph: Graph, node: Node) -> str:
        return self._statements(graph).get(node, node.op)

    def places(self, nodes: Iterable[Node]) -> list[list[int]]:
        """The [file, line] of each line that these nodes come from."""
        lines = {(self.files[node.source.file], node.source.line) for node in nodes if node.source.line}
        return [list(place) for place in sorted(lines)[:MAX_SOURCE_LINES]]

    def origin(self, node: Node) -> str:
        step, first = self.first[node.uid]
        replaced = [self.first[uid][1] for uid in first.origin if uid in self.first]
        ops = ", ".join(dict.fromkeys(f"`{each.op}`" for each in replaced))
        return f"made by {step.name}" + (f", from {ops}" if ops else "")

    def rule(self, uid: int) -> dict[str, Any] | None:
        """The rule that was applied to a forward node, as the gradient pass wrote it out."""
        if uid not in self.first or uid not in self._backward:
            return None
        forward, (graph, nodes) = self.first[uid][1], self._backward[uid]
        rule: dict[str, Any] = {"op": forward.op, "at": self.places([forward])}
        if words := _STRUCTURAL_RULES.get(forward.op):
            return rule | {"words": words}
        there = self._by_uid(graph).get(uid)
        text = self.statement(graph, there) if there else self.statement(self.first[uid][0].graph, forward)
        return rule | {"forward": text, "backward": [self.statement(graph, n) for n in nodes[:RULE_LINES]]}

    @functools.cached_property
    def _by_uid(self) -> Callable[[Graph], dict[int, Node]]:
        return functools.cache(lambda graph: {node.uid: node for node in graph.nodes()})

    @functools.cached_property
    def _backward(self) -> dict[int, tuple[Graph, list[Node]]]:
        """By forward uid: the first graph that has backward nodes for it, and those nodes."""
        found: dict[int, tuple[Graph, list[Node]]] = {}
        # The whole program's "parse" is listed before the gradients that it calls.
        for step in sorted(self.steps, key=lambda step: step.role is not Role.GRADIENT):
            for node in step.graph.nodes() if step.changed else ():
                if node.forward is not None:
                    graph, nodes = found.setdefault(node.forward, (step.graph, []))
                    if graph is step.graph:
                        nodes.append(node)
        return found

    def sources(self) -> list[dict[str, Any]]:
        """For each file: its name, its cell, and the stretches to show as [first line, text]."""
        used: dict[SourceFile, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for span in (*(node.source for _, node in self.first.values()), *self.sites):
            if span.line:
                used[span.file][span.function].add(span.line)
        return [
            {
                "name": file.name,
                "cell": file.cell_id,
                "parts": _stretches(file, used[file].values()),
                "set_up": [span.line for span in self.set_up if span.file is file],
            }
            for file in self.files
        ]


def _heading(file: SourceFile, line: int) -> int:
    """The line of the nearest `def` above, if that is close. Else the line just before."""
    above = range(min(line, len(file.lines)), max(line - LINES_TO_DEF, 0), -1)
    return next((each for each in above if file.lines[each - 1].lstrip().startswith("def ")), line - 1)


def _stretches(file: SourceFile, functions: Iterable[set[int]]) -> list[list[Any]]:
    wanted = set(range(1, len(file.lines) + 1))
    if len(file.lines) > WHOLE_FILE:
        wanted &= {line for lines in functions for line in range(_heading(file, min(lines)), max(lines) + 1)}
    parts: list[list[Any]] = []
    for line in sorted(wanted)[:MAX_SOURCE_LINES]:
        text = shortened(file.lines[line - 1], 300)
        if line - 1 in wanted:
            parts[-1][1] += "\n" + text
        else:
            parts.append([line, text])
    return parts
