"""A scene is what the explorer shows at one time: a picture or a text, with the facts about its nodes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from msnb.ir.graph import Node
from msnb.viz.history import History
from msnb.viz.pictures.diagram import Box, Diagram, Edge, Group
from msnb.viz.pictures.diffs import Line
from msnb.viz.pictures.dot import names_in
from msnb.viz.pictures.labels import shortened

MAX_TEXT_LINES = 20_000


def scene_key(request: Mapping[str, Any]) -> str:
    words = [str(request["stage"]), request["view"]]
    words += [flag for flag in ("changes", "collectives") if request.get(flag)]
    words += [f"page {request['page']}"] if request.get("page") else []
    words += [json.dumps(request["strategies"], separators=(",", ":"))] if request.get("strategies") else []
    return " ".join(words)


def facts_of_picture(diagram: Diagram, history: History) -> dict[str, Any]:
    """By the `id` of each element of the SVG. An edge is [tail, head], and its reason if it orders."""
    names = names_in(diagram)
    parts, edges = {}, {}
    for part, name in names.items():
        if isinstance(part, Box):
            parts[name] = _box_facts(part, history)
        elif isinstance(part, Group):
            parts[name] = {"title": part.title, "key": part.key}
        elif part.kind not in ("below", "beside"):
            edges[name] = _edge_facts(part, names)
    for group in diagram.root.groups():
        for child in group.children:
            parts[names[child]]["within"] = group.key
            if group.kind == "fused" and group.node:
                parts[names[child]]["fused"] = group.node.uid
    nodes = [box.node for box in diagram.root.boxes() if box.node]
    return {"parts": parts, "edges": edges, "rules": _rules(nodes, history)}


def _edge_facts(edge: Edge, names: Mapping[Any, str]) -> str:
    return f"{names[edge.tail]} {names[edge.head]} {edge.why}".strip()


def _box_facts(box: Box, history: History) -> dict[str, Any]:
    facts: dict[str, Any] = {"title": shortened(box.title, 300), "detail": shortened(box.detail, 300)}
    facts["values"] = [value.id for value in box.values]
    if box.node:
        facts |= node_facts(box.node, history)
    if box.folded:
        inside = (each.node for each in box.folded.boxes() if each.node)
        facts |= {"key": box.folded.key, "at": history.places(inside), "columns": None}
    return {name: fact for name, fact in (facts | {"mark": box.mark}).items() if fact}


def node_facts(node: Node, history: History) -> dict[str, Any]:
    span = node.source
    return {
        "uid": node.uid,
        "at": history.places([node]),
        "columns": [span.column, span.column + len(span.text)] if span.line else None,
        "scope": str(node.scope),
        "origin": history.origin(node),
        "forward": node.forward,
    }


def _rules(nodes: Iterable[Node], history: History) -> dict[str, Any]:
    forward = {node.forward for node in nodes if node.forward is not None}
    return {str(uid): rule for uid in sorted(forward) if (rule := history.rule(uid))}


def text_scene(lines: Iterable[Line], history: History) -> dict[str, Any]:
    """Each line is [sign, text] or [sign, text, uid, file, line]."""
    rows: list[list[Any]] = []
    for sign, text, node in lines:
        if len(rows) == MAX_TEXT_LINES:
            rows.append([" ", f"… only the first {MAX_TEXT_LINES:,} lines are shown"])
            break
        places = history.places([node]) if node else []
        rows.append([sign, text, node.uid, *places[0]] if node and places else [sign, text])
    return {"lines": rows}
