"""The layout of each box alone. extension/static/flow.js puts a picture together from these.

A sheet gives each child a row and a column, and no size. So it still holds when a child is opened, and all
boxes that are wired alike share one. An edge that crosses a box's border passes through a port, which is a
point in its first or last row. An edge that passes a row has a point there too.
"""

from __future__ import annotations

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msnb.viz.pictures.diagram import Box, Diagram, Edge, parting
from msnb.viz.pictures.folding import strand_of
from msnb.viz.pictures.layout import run_graphviz

WIDEST_ROW = 4
KEPT_SHEETS = 2000

Sheet = dict[str, Sequence[Sequence[int]]]


@dataclass(eq=False)
class Link:
    """An edge within one box. Each end is a child, or else the port through which an outer link comes."""

    tail: Box | Link
    head: Box | Link
    edge: Edge  # the first of those that it stands for


@dataclass(eq=False)
class Wiring:
    links: dict[tuple[object, ...], Link] = field(default_factory=dict)
    points: dict[Box | Link, int] = field(default_factory=dict)  # the children, and then the ports

    def link(self, tail: Box | Link, head: Box | Link, edge: Edge, goes_back: bool = False) -> Link:
        key = tail, head, strand_of(edge), goes_back
        if key not in self.links:
            self.links[key] = Link(tail, head, edge)
            for end in tail, head:
                self.points.setdefault(end, len(self.points))
        return self.links[key]


class Wire(NamedTuple):
    tail: int
    head: int
    kind: str
    goes_back: bool


class Shape(NamedTuple):
    """All that a layout depends on."""

    children: int
    points: int
    wires: tuple[Wire, ...]


_sheets: dict[Shape, Sheet] = {}


def wirings_of(diagram: Diagram) -> dict[Box, Wiring]:
    wirings = {
        box: Wiring(points={child: index for index, child in enumerate(box.children)})
        for box in diagram.root.walk()
        if box.children
    }
    # Ports are numbered in the order of the leaves that feed them, which is likely their order outside too.
    order = {box: index for index, box in enumerate(diagram.root.walk())}
    for edge in sorted(diagram.edges, key=lambda edge: (order[edge.tail], order[edge.head])):
        leaves, enters = parting(edge)
        if not leaves or not enters or not leaves[0].parent:
            continue
        outer = inner = wirings[leaves[0].parent].link(leaves[0], enters[0], edge, edge.goes_back)
        for box, child in itertools.pairwise(() if edge.is_hidden else leaves):
            inner = wirings[box].link(child, inner, edge)
        for box, child in itertools.pairwise(() if edge.is_hidden or edge.kind == "control" else enters):
            outer = wirings[box].link(outer, child, edge)
    return wirings


def shape_of(box: Box, wiring: Wiring) -> Shape:
    wires = (
        Wire(wiring.points[link.tail], wiring.points[link.head], link.edge.kind, bool(key[-1]))
        for key, link in wiring.links.items()
    )
    return Shape(len(box.children), len(wiring.points), tuple(wires))


def sheets_for(shapes: Sequence[Shape]) -> list[Sheet]:
    """Each has `places`, the [row, column] of every point, and `paths`, the points of every visible link."""
    if len(_sheets) > KEPT_SHEETS:
        _sheets.clear()
    layers = {shape: _Layers(shape) for shape in shapes if shape not in _sheets}
    tangled = [each for each in layers.values() if len(set(each.rows)) < len(each.rows)]
    for each, plain in zip(tangled, run_graphviz([each.dot() for each in tangled], "plain")):
        each.read_columns(plain)
    _sheets.update({shape: each.sheet() for shape, each in layers.items()})
    return [_sheets[shape] for shape in shapes]


class _Layers:
    """Points in rows, such that each step of a path goes down one row. Graphviz then finds the columns."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.rows = shape, _rows(shape)
        ports = [point for point in range(shape.children, shape.points) if self.rows[point] == 0]
        self.passing: dict[tuple[object, ...], int] = {}
        self.beside = [wire[:2] for wire in shape.wires if wire.kind == "beside"]
        self.beside += itertools.pairwise(ports)
        wires = [wire for wire in shape.wires if wire.kind not in ("below", "beside")]
        long = [wire for wire in wires if abs(self.rows[wire.head] - self.rows[wire.tail]) > 1]
        self.fans = Counter(end for wire in long for end in (("from", wire.tail), ("to", wire.head)))
        self.paths = [*map(self.path, wires)]
        self.columns = [0] * len(self.rows)

    def path(self, wire: Wire) -> list[int]:
        """Long edges from one box, or to one, share their way. One that climbs goes round both its ends."""
        start, end = self.rows[wire.tail], self.rows[wire.head]
        climbs = end <= start
        is_gathered = climbs or (wire.head >= self.shape.children and self.fans["to", wire.head] > 1)
        bundle = (("to", wire.head) if is_gathered else ("from", wire.tail)), wire.kind, climbs
        path = [wire.tail]
        for row in range(start, end - 1, -1) if climbs else range(start + 1, end):
            if (*bundle, row) not in self.passing:
                self.passing[*bundle, row] = len(self.rows)
                self.rows.append(row)
            path.append(self.passing[*bundle, row])
        if climbs:
            self.beside += [(wire.tail, path[1]), (wire.head, path[-1])]
        return [*path, wire.head]

    def dot(self) -> str:
        children, rows = self.shape.children, self.rows
        lines = [
            "digraph { graph [splines=none nodesep=0.3 nslimit=8 mclimit=0.6]",
            'node [label="" shape=box]',
        ]
        for row in range(max(rows) + 1):
            points = [point for point, its_row in enumerate(rows) if its_row == row]
            sized = " ".join(f"{point} [width={2 if point < children else 0.1}]" for point in points)
            lines.append(f"{{ rank=same row{row} [width=0.01] {sized} }}")
        lines.append(
            " -> ".join(f"row{row}" for row in range(max(rows) + 1)) + " [weight=0]" * (max(rows) > 0)
        )
        pairs = (
            sorted(step, key=rows.__getitem__) for path in self.paths for step in itertools.pairwise(path)
        )
        steps = dict.fromkeys((upper, lower) for upper, lower in pairs if rows[upper] != rows[lower])
        for upper, lower in steps:
            passing = (upper >= self.shape.points) + (lower >= self.shape.points)
            lines.append(f"{upper} -> {lower} [weight={(4, 1, 12)[passing]}]")
        lines += [
            f"{left} -> {right}" for left, right in dict.fromkeys(self.beside) if rows[left] == rows[right]
        ]
        return "\n".join([*lines, "}"])

    def read_columns(self, plain: str) -> None:
        words = (line.split() for line in plain.splitlines())
        xs = {int(w[1]): round(float(w[2]) * 12) for w in words if w[:1] == ["node"] and w[1].isdigit()}
        columns = {x: column for column, x in enumerate(sorted(set(xs.values())))}
        self.columns = [columns[xs[point]] for point in range(len(self.rows))]

    def sheet(self) -> Sheet:
        return {"places": [*zip(self.rows, self.columns)], "paths": self.paths}


def _rows(shape: Shape) -> list[int]:
    """Row 0 has the ports that lead in, and the last row those that lead out."""
    count = shape.children
    inner = [
        wire for wire in shape.wires if max(wire[:2]) < count and not wire.goes_back and wire.kind != "beside"
    ]
    order = _in_order(count, inner)
    position = {child: index for index, child in enumerate(order)}
    above, below = defaultdict(set), defaultdict(set)
    for wire in inner:
        if position[wire.tail] < position[wire.head]:
            above[wire.head].add(wire.tail)
            below[wire.tail].add(wire.head)
    rows, crowd = [0] * shape.points, Counter[int]()
    for child in order:
        first = 1 + max((rows[other] for other in above[child]), default=0)
        rows[child] = next(row for row in itertools.count(first) if crowd[row] < WIDEST_ROW)
        crowd[rows[child]] += 1
    entered = {wire.head for wire in shape.wires if wire.tail >= count}
    for child in reversed(order):  # what has no operands here moves down to its first user
        if below[child] and not above[child] and child not in entered:
            free = range(min(rows[other] for other in below[child]) - 1, rows[child], -1)
            crowd[rows[child]] -= 1
            rows[child] = next((row for row in free if crowd[row] < WIDEST_ROW), rows[child])
            crowd[rows[child]] += 1
    last = max(rows) + 1
    for wire in shape.wires:
        if wire.head >= count:
            rows[wire.head] = last
    return rows


def _in_order(count: int, wires: Sequence[Wire]) -> list[int]:
    """Each child after those that it uses. Boxes may use each other, and then the program's order decides."""
    users, waits = defaultdict(list), Counter[int]()
    for tail, head in {wire[:2] for wire in wires}:
        users[tail].append(head)
        waits[head] += 1
    ready, order = [child for child in range(count) if not waits[child]], dict[int, None]()
    while len(order) < count:
        child = heapq.heappop(ready) if ready else next(each for each in range(count) if each not in order)
        order[child] = None
        for user in users[child]:
            waits[user] -= 1
            if not waits[user] and user not in order:
                heapq.heappush(ready, user)
    return list(order)
