"""How each kind of box, group and edge looks. Kinds that differ in colour also differ in shape or words."""

from __future__ import annotations

FONT = "Arial"
INK, MUTED = "#1f2933", "#5f6b7a"
U_BLUE, IO_ORANGE, GRADIENT_RED, SAVED_PURPLE = "#1769c2", "#c75b00", "#c2255c", "#7048c8"

Attributes = dict[str, str]


def _box(fill: str, line: str, shape: str = "box", style: str = "rounded,filled", **more: str) -> Attributes:
    return {"shape": shape, "style": style, "fillcolor": fill, "color": line, **more}


BOXES: dict[str, Attributes] = {
    "op": _box("#ffffff", "#66788a"),
    "pure": _box("#ffffff", "#b8c2cc", fontcolor=MUTED),
    "backward": _box("#fff0f5", GRADIENT_RED),
    "input": _box("#e3f5e8", "#2b8a4b", style="filled"),
    "variable": _box("#fff6d6", "#b08900", style="filled"),
    "decision": _box("#ffe9a8", "#b08900", "hexagon", "filled", margin="0.04,0.03", height="0.34"),
    "exit": _box("#e4e9ef", INK, style="filled", penwidth="1.6"),
    "state": _box("#e7f1fd", U_BLUE),
    "write": _box("#c5defb", U_BLUE, penwidth="2.2"),
    "host": _box("#ffeedd", IO_ORANGE, "note", "filled", penwidth="1.8"),
    "cut": _box("#ffe3e3", "#c92a2a", "octagon", "filled,dashed", penwidth="2.2", margin="0.04,0.03"),
    "stack": _box("#f1ebff", SAVED_PURPLE),
    "saved": _box("#f1ebff", SAVED_PURPLE, "cylinder", "filled"),
    "call": _box("#e6f7f7", "#0b7285", "component", "filled"),
    "collective": _box("#d5f3f6", "#0b7285", style="filled", peripheries="2"),
    "depend": _box("#e4e9ef", INK),
    "U": _box(U_BLUE, U_BLUE, fontcolor="#ffffff", fontsize="11", height="0.28", group="U"),
    "IO": _box(IO_ORANGE, IO_ORANGE, fontcolor="#ffffff", fontsize="11", height="0.28", group="IO"),
    "folded": _box("#eef2f7", "#52606d", "box3d", "filled"),
}

MARKS: dict[str, Attributes] = {
    "added": {"fillcolor": "#d3f9d8", "color": "#2b8a3e", "fontcolor": INK, "penwidth": "2.4"},
    "removed": {"fillcolor": "#ffe0e0", "color": "#c92a2a", "fontcolor": INK, "penwidth": "2.4"},
    "replaced": {"fillcolor": "#fff0b3", "color": "#b08900", "fontcolor": INK, "penwidth": "2.4"},
}
MARK_SIGNS = {"added": "+ ", "removed": "− ", "replaced": "Δ ", "": ""}


def _group(fill: str, line: str, text: str, style: str = "rounded,filled") -> Attributes:
    return {"style": style, "fillcolor": fill, "color": line, "fontcolor": text}


GROUPS: dict[str, Attributes] = {
    "graph": _group("#f7fcfc", "#0b7285", "#0b7285"),
    "loop": _group("#fffcf0", "#d4b13f", "#7a5f00"),
    "if": _group("#f4f8fd", "#8fb0d6", "#2f5a8a"),
    "block": _group("#f8f9fa", "#9aa5b1", MUTED),
    "region": _group("#ffffff", "#b8c2cc", MUTED, "rounded,filled,dashed"),
    "fused": _group("#f3fbe9", "#5c940d", "#427009", "filled,bold"),
    "cell": _group("#f5f7fa", "#c3ccd6", "#3e4c59"),
    "stretch": _group("#fafbfc", "#c3ccd6", MUTED, "rounded,filled,dotted"),
    "pure": _group("#fafbfc", "#c3ccd6", MUTED, "rounded,filled,dotted"),
    "stage": _group("#ffffff", "#9aa5b1", INK),
    "forward": _group("#f8fbf9", "#9cc9aa", "#23703d"),
    "backward": _group("#fffafc", "#e8a9c0", GRADIENT_RED),
    "update": _group("#f8fbff", "#9fc1e8", U_BLUE),
}


def _edge(colour: str, **more: str) -> Attributes:
    return {"color": colour, "fontcolor": colour, **more}


EDGES: dict[str, Attributes] = {
    "data": _edge("#66788a", weight="2"),
    "gradient": _edge(GRADIENT_RED, weight="2"),
    "far": _edge("#a9b4c0"),
    "sparse": _edge("#0b7285", style="dotted", penwidth="2", minlen="2"),
    "stack": _edge(SAVED_PURPLE),
    "saved": _edge(SAVED_PURPLE, style="dashed", penwidth="1.3", minlen="0"),
    "control": _edge("#8a6d00", style="dashed", arrowhead="empty", arrowtail="empty"),
    "U": _edge(U_BLUE, penwidth="2.6", weight="4", arrowsize="0.55"),
    "IO": _edge(IO_ORANGE, penwidth="2.6", weight="4", arrowsize="0.55", style="dashed"),
    "below": {"style": "invis", "weight": "0"},
    "beside": {"style": "invis", "weight": "0", "minlen": "0"},
}
