"""The gradient as a mirror: which pass each leaf is in, and which forward row a backward leaf goes beside.

A graph in forward mode alone is drawn in the same way, with its tangents where the backward pass would be.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from msnb.ir.graph import Graph, Value
from msnb.ir.reaching import reached
from msnb.viz.pictures.diagram import Box, Edge, Side


def has_only_tangents(graph: Graph) -> bool:
    nodes = graph.nodes()
    return any(node.tangent_of for node in nodes) and not any(node.forward for node in nodes)


def tangents_in(graph: Graph) -> set[Value]:
    """The values that forward mode computes, and the variables that carry them."""
    nodes, known = graph.nodes(), -1
    found = {value for node in nodes if node.tangent_of for value in node.outputs}
    while known != len(found):
        known = len(found)
        for node in nodes:
            for index, value in enumerate(node.outputs if node.regions else ()):
                if not found.isdisjoint(node.sources(index)):
                    found.update([value, *(region.params[index] for region in node.regions if node.repeats)])
    return found


def find_updates(leaves: Sequence[Box], edges: Sequence[Edge]) -> None:
    """An update goes on from the gradients. What leads to a further gradient is a forward pass again."""
    later, earlier = defaultdict(list), defaultdict(list)
    for edge in edges:
        if edge.kind in ("data", "gradient", "sparse", "saved") and not edge.goes_back:
            later[edge.tail].append(edge.head)
            earlier[edge.head].append(edge.tail)
    backward = [box for box in leaves if box.side is Side.BACKWARD]
    if not backward:
        return
    # Before the last gradient may come a step that writes, or the rest of a function that took one itself.
    late = {
        *leaves[leaves.index(backward[-1]) :],
        *reached((box for box in leaves if box.kind == "write"), earlier.__getitem__),
    }
    late.update(box for box in leaves if box.kind == "exit" and len(box.path) <= 1)
    after, before = (reached(backward, links.__getitem__) for links in (later, earlier))
    for box in (after & late) - before:
        if box.kind not in ("variable", "decision"):  # they stay at the head of their loop or branch
            box.side = Side.UPDATE
    for edge in edges:
        if edge.head.side is Side.UPDATE and edge.kind == "gradient" and edge.head.kind != "exit":
            edge.kind = "update"


def into_rows(leaves: Sequence[Box]) -> list[Box]:
    """The leaves that have a row, each with its backward leaves in `backward`."""
    rows = _rows_by_uid([box for box in leaves if box.side is not Side.BACKWARD])
    inputs = {f"d_{box.title}": box for box in leaves if box.kind == "input" and box.side is Side.FORWARD}
    gaps: dict[Box | None, list[Box]] = defaultdict(list)  # by the row that they go above
    last: Box | None = None  # of the rows that have a forward node
    for box in leaves:
        if box.kind == "exit" and len(box.values) == 1 and box.side is Side.UPDATE:
            row = inputs.get(box.title.removeprefix("return ")) or inputs.get(box.values[0].name or "")
        elif box.side is not Side.BACKWARD:
            continue
        elif (row := rows.get((box.undoes, box.kind)) or rows.get((box.undoes, ""))) is None:
            # The forward node has been optimized away, but its gradient is still needed.
            row = rows[box.undoes, ""] = Box("gap", "", node=box.node, path=box.path)
            gaps[last].insert(0, row)
        elif row.kind != "gap":
            last = row
        if row:
            box.row = row
            row.backward.append(box)
            if box.node and box.side is Side.BACKWARD:  # a second gradient goes beside the first
                rows.setdefault((box.node.uid, ""), row)
    kept = [box for box in leaves if box.row is None]
    if first_result := next((box for box in kept if box.kind == "exit" and len(box.path) <= 1), None):
        gaps[first_result] += gaps.pop(None, [])
    return [each for box in kept for each in (*gaps.get(box, ()), box)] + gaps.get(None, [])


def _rows_by_uid(leaves: Sequence[Box]) -> dict[tuple[int | None, str], Box]:
    """A loop has several leaves. Its backward loop's go beside those of their own kind, or else the first."""
    rows: dict[tuple[int | None, str], Box] = {}
    for box in leaves:
        if box.node:
            rows.setdefault((box.node.uid, box.kind), box)
            rows.setdefault((box.node.uid, ""), box)
    for box in leaves:
        for uid in (*(box.node.origin if box.node else ()), *(load.uid for load in box.reads)):
            rows.setdefault((uid, ""), box)
    return rows


def edges_of_mirror(edges: Sequence[Edge]) -> list[Edge]:
    """A saved value is a rung, and no edge. Rows are in the program's order, which needs no edges either."""
    return [
        edge
        for edge in edges
        if not edge.is_hidden
        and edge.kind != "control"
        and (edge.tail.side, edge.head.side) != (Side.FORWARD, Side.BACKWARD)
    ]
