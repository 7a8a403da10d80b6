"""The mirror as a still picture. Graphviz cannot keep two columns in step, so it is given every place."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

import graphviz

from msnb.viz.pictures import style
from msnb.viz.pictures.diagram import Box, Diagram, Edge, Side
from msnb.viz.pictures.folding import shown_edges
from msnb.viz.pictures.summaries import rung_label

WIDTH, RUNG, STEP, LINE, HEADER, LANE, INSET = 280, 76, 16, 17, 26, 11, 7  # in points

Point = tuple[float, float]


@dataclass
class _Cell:
    sign: int  # -1 in the forward column, and 1 in the backward one
    index: int  # in its column
    top: float
    bottom: float

    @property
    def middle(self) -> Point:
        return self.sign * (RUNG + WIDTH) / 2, (self.top + self.bottom) / 2


class Ladder:
    """`label` gives a box's label and its number of lines, and `title` the label of an open one."""

    def __init__(
        self,
        diagram: Diagram,
        opened: Collection[Box],
        label: Callable[[Box], tuple[dict[str, str], int]],
        title: Callable[[Box], dict[str, str]],
    ) -> None:
        self.diagram, self.opened, self.label, self.title = diagram, opened, label, title
        self.cells: dict[Box, _Cell] = {}
        self.frames: list[tuple[Box, int, float, float]] = []  # each with its depth, top and bottom
        self.counts = {-1: 0, 1: 0}
        self.lanes: dict[int, list[dict[tuple[int, bool, str], int]]] = {-1: [], 1: []}  # where each way ends
        self.lay(diagram.root, 0, 0)

    def lay(self, parent: Box, y: float, depth: int) -> float:
        for box in parent.children:
            if box in self.opened:
                bottom = self.lay(box, y + HEADER, depth + 1) - STEP + INSET
                self.frames.append((box, depth, y, bottom))
                y = bottom + STEP
                continue
            is_forward = box.side is Side.FORWARD and box.kind != "gap"
            is_beside = box.side is Side.UPDATE or (box.side is Side.BACKWARD and not box.backward)
            below, beside = y, [*box.backward[::-1], *[box] * is_beside]
            lowest = y + 10 + LINE * self.label(box)[1] if is_forward and len(beside) == 1 else y
            for each in beside:
                below = self.put(each, 1, below, lowest)
            y = self.put(box, -1, y, below - STEP) if is_forward else below
        return y

    def put(self, box: Box, sign: int, top: float, lowest: float) -> float:
        bottom = max(lowest, top + 10 + LINE * self.label(box)[1])
        self.cells[box] = _Cell(sign, self.counts[sign], top, bottom)
        self.counts[sign] += 1
        return bottom + STEP

    def write(self, dot: graphviz.Digraph) -> None:
        names = {box: f"n{index}" for index, box in enumerate(self.cells)}
        edges = [edge for edge in shown_edges(self.diagram, self.opened) if not edge.is_hidden]
        edges.sort(key=lambda edge: abs(self.cells[edge.tail].top - self.cells[edge.head].top))
        routes = [*map(self.route, edges)]
        deepest = max((depth for _, depth, _, _ in self.frames), default=0)
        for index, (box, depth, top, bottom) in enumerate(reversed(self.frames)):
            left, right = (
                self.lane_x(sign, len(self.lanes[sign])) + sign * INSET * (deepest - depth)
                for sign in (-1, 1)
            )
            place = _placed(((left + right) / 2, (top + bottom) / 2), right - left, bottom - top)
            dot.node(f"frame{index}", **self.title(box) | place)
        for box, cell in self.cells.items():
            dot.node(names[box], **self.label(box)[0] | _placed(cell.middle, WIDTH, cell.bottom - cell.top))
        for edge, points in zip(edges, routes):
            dashes = {"style": "dashed"} if edge.goes_back else {}
            dot.edge(
                names[edge.tail], names[edge.head], pos=_spline(points), **style.EDGES[edge.kind] | dashes
            )
        for box, cell in self.cells.items():
            if box.saved and box.row and box.row in self.cells:
                y = cell.middle[1] + 4
                words = {
                    "label": graphviz.escape(rung_label(box, not self.diagram.of_tangents)),
                    "lp": f"0,{10 - y}",
                }
                rung = _spline([(-RUNG / 2, y), (RUNG / 2, y)])
                dot.edge(names[box.row], names[box], pos=rung, **style.EDGES["saved"] | words)

    def lane_x(self, sign: int, lane: int) -> float:
        return sign * (RUNG / 2 + WIDTH + 16 + lane * LANE)

    def route(self, edge: Edge) -> list[Point]:
        tail, head = self.cells[edge.tail], self.cells[edge.head]
        (x, start), (_, end), sign = tail.middle, head.middle, tail.sign
        if sign != head.sign:
            start, end = tail.bottom - 6, head.bottom - 6
            return [(sign * RUNG / 2, start), (RUNG / 4, start), (RUNG / 4, end), (-sign * RUNG / 2, end)]
        goes_down = sign < 0 or self.diagram.of_tangents
        if head.index == tail.index + (1 if goes_down else -1):
            return [(x, tail.bottom), (x, head.top)] if goes_down else [(x, tail.top), (x, head.bottom)]
        outside, lane = sign * (RUNG / 2 + WIDTH), self.lane_x(sign, self.lane_for(edge))
        return [(outside, start + 5), (lane, start + 5), (lane, end - 5), (outside, end - 5)]

    def lane_for(self, edge: Edge) -> int:
        """Edges that go the same way share a lane if they have the same upper end."""
        tail, head = self.cells[edge.tail], self.cells[edge.head]
        way = min(tail.index, head.index), tail.index < head.index, edge.kind
        last, lanes = max(tail.index, head.index), self.lanes[tail.sign]
        spare = [
            all(other == way or end < way[0] or last < other[0] for other, end in lane.items())
            for lane in lanes
        ]
        number = [*spare, True].index(True)
        lanes += [{}] * (number == len(lanes))
        lane = lanes[number]
        lane[way] = max(last, lane.get(way, 0))
        return number


def _placed(middle: Point, width: float, height: float) -> dict[str, str]:
    """Graphviz has y upwards, and sizes in inches."""
    sizes = {"width": f"{width / 72:.3f}", "height": f"{height / 72:.3f}", "fixedsize": "true"}
    return sizes | {"pos": f"{middle[0]},{-middle[1]}"}


def _spline(points: list[Point]) -> str:
    """Straight pieces, and an arrow at the end."""
    *rest, (x, y), (tip_x, tip_y) = points
    length = abs(tip_x - x) + abs(tip_y - y) or 1
    base = tip_x - 7 * (tip_x - x) / length, tip_y - 7 * (tip_y - y) / length
    corners = [f"{x:g},{-y:g}" for x, y in (*rest, (x, y), base) for _ in range(3)]
    return " ".join([f"e,{tip_x:g},{-tip_y:g}", *corners[1:-1]])
