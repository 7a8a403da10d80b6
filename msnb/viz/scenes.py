"""A scene is what the explorer shows at one time: a picture or a text, with the facts about its nodes."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from msnb.ir.graph import Node
from msnb.ir.source import Span
from msnb.viz.history import History
from msnb.viz.pictures import sheets
from msnb.viz.pictures.diagram import Box, Diagram
from msnb.viz.pictures.diffs import Line
from msnb.viz.pictures.dot import Paint
from msnb.viz.pictures.labels import shortened
from msnb.viz.pictures.summaries import family_of, rung_label
from msnb.viz.pictures.words import NARROW, WIDE, words_of

Json = dict[str, Any]

RULES_SAVED = 400
"""A picture with more boxes than this leaves the gradient rules to the kernel."""

MAX_TEXT_LINES = 20_000


def scene_key(request: Mapping[str, Any]) -> str:
    words = [str(request["stage"]), request["view"]]
    words += [flag for flag in ("changes", "everything", "collectives") if request.get(flag)]
    words += [f"page {request['page']}"] if request.get("page") else []
    words += [json.dumps(request["strategies"], separators=(",", ":"))] if request.get("strategies") else []
    return " ".join(words)


def picture_scene(diagram: Diagram, opened: Collection[Box], paint: Paint, history: History) -> Json:
    """Every box, folded or not, so that the page needs no kernel to open one. A box's id is its index."""
    ids = {box: index for index, box in enumerate(diagram.boxes())}
    width = NARROW if diagram.is_mirror else WIDE
    boxes = [_box_facts(box, ids, width, paint, history) for box in ids]
    for box in (box for box in ids if box.row and box.saved):
        boxes[ids[box]]["saved"] = rung_label(box, not diagram.of_tangents)
    scene: Json = {"boxes": boxes, "open": sorted(ids[box] for box in opened)}
    if len(boxes) <= RULES_SAVED:
        scene["rules"] = _rules((box.node for box in ids if box.node), history)
    if diagram.is_mirror:
        edges = [[ids[e.tail], ids[e.head], e.kind, int(e.goes_back)] for e in diagram.edges]
        return scene | {"edges": edges, "tangents": diagram.of_tangents}
    wirings, shapes = sheets.wirings_of(diagram), dict[sheets.Shape, int]()
    for box, wiring in wirings.items():
        links = [_link_facts(link, wirings) for link in wiring.links.values() if not link.edge.is_hidden]
        boxes[ids[box]] |= {
            "sheet": shapes.setdefault(sheets.shape_of(box, wiring), len(shapes)),
            "links": links,
        }
    return scene | {"sheets": sheets.sheets_for([*shapes])}


def _link_facts(link: sheets.Link, wirings: Mapping[Box, sheets.Wiring]) -> list[Any]:
    """Its kind, the port that it has in the child at each end, its label and its reason."""
    ends = (link.tail, link.head)
    ports = [wirings[end].points.get(link, 0) if isinstance(end, Box) and end.children else 0 for end in ends]
    is_outermost = all(isinstance(end, Box) for end in ends)
    return [link.edge.kind, *ports, link.edge.label * is_outermost, link.edge.why]


def _box_facts(box: Box, ids: Mapping[Box, int], width: int, paint: Paint, history: History) -> Json:
    colour, note = paint.on(box)
    facts: Json = {
        "kind": box.kind,
        "side": "" if box.side == "forward" else str(box.side),
        "words": words_of(box, width, note),
        "title": shortened(box.title, 300),
        "aside": box.aside,
        "type": box.type,
        "settings": shortened(box.settings, 300),
        "tag": box.tag,
        "values": [value.id for value in box.values],
        "reads": [load.uid for load in box.reads],
        "mark": box.mark,
        "colour": colour,
    }
    if box.node and box.kind != "gap":
        facts |= node_facts(box.node, history)
    if box.call:
        facts |= {"call": box.call.uid, "family": family_of(box)} | place_facts(box.call.site, history)
    facts = {name: fact for name, fact in facts.items() if fact}
    if box.row:
        facts["row"] = ids[box.row]
    elif box.parent:
        facts["parent"] = ids[box.parent]
    return facts


def place_facts(span: Span, history: History) -> Json:
    if not span.line or span.file not in history.files:
        return {"at": []}
    return {
        "at": [[history.files[span.file], span.line]],
        "columns": [span.column, span.column + len(span.text)],
    }


def node_facts(node: Node, history: History) -> Json:
    return place_facts(node.source, history) | {
        "uid": node.uid,
        "scope": str(node.scope),
        "origin": history.origin(node),
        "forward": node.forward or node.tangent_of,
    }


def _rules(nodes: Iterable[Node], history: History) -> Json:
    forward = {node.forward for node in nodes if node.forward is not None}
    return {str(uid): rule for uid in sorted(forward) if (rule := history.rule(uid))}


def text_scene(lines: Iterable[Line], history: History) -> Json:
    """Each line is [sign, text] or [sign, text, uid, file, line]."""
    rows: list[list[Any]] = []
    for sign, text, node in lines:
        if len(rows) == MAX_TEXT_LINES:
            rows.append([" ", f"… only the first {MAX_TEXT_LINES:,} lines are shown"])
            break
        places = history.places([node]) if node else []
        rows.append([sign, text, node.uid, *places[0]] if node and places else [sign, text])
    return {"lines": rows}
