"""How a still picture looks; the page has extension/static/picture.css. Colour is never the only sign."""

from __future__ import annotations

FONT, CODE_FONT = "Arial", "Courier"
INK, MUTED = "#1f2933", "#566270"
U_BLUE, IO_ORANGE, GRADIENT_RED, SAVED_PURPLE = "#1769c2", "#c75b00", "#c2255c", "#7048c8"

Attributes = dict[str, str]

BOXES: dict[str, tuple[str, str]] = {  # the fill and the line
    "op": ("#ffffff", "#8795a5"),
    "pure": ("#ffffff", "#b8c2cc"),
    "backward": ("#fff0f5", GRADIENT_RED),
    "input": ("#e3f5e8", "#2b8a4b"),
    "variable": ("#fff6d6", "#b08900"),
    "exit": ("#e4e9ef", INK),
    "state": ("#e7f1fd", U_BLUE),
    "write": ("#c5defb", U_BLUE),
    "host": ("#ffeedd", IO_ORANGE),
    "cut": ("#ffe3e3", "#c92a2a"),
    "stack": ("#f1ebff", SAVED_PURPLE),
    "call": ("#e6f7f7", "#0b7285"),
    "folded": ("#eef2f7", "#66788a"),
    "added": ("#d3f9d8", "#2b8a3e"),
    "removed": ("#ffe0e0", "#c92a2a"),
    "replaced": ("#fff0b3", "#b08900"),
}
for _like, _kinds in {
    "op": "line expression",
    "variable": "decision test",
    "backward": "twin",
    "exit": "depend",
    "state": "U optimizer",
    "host": "IO",
    "call": "collective",
}.items():
    BOXES |= dict.fromkeys(_kinds.split(), BOXES[_like])

MARK_SIGNS = {"added": "+ ", "removed": "− ", "replaced": "Δ ", "was": "", "": ""}

FRAMES: dict[str, tuple[str, str]] = {
    "loop": ("#fffcf0", "#d4b13f"),
    "fused": ("#f3fbe9", "#5c940d"),
    "graph": ("#f7fcfc", "#0b7285"),
    "": ("#f8fafc", "#b8c2cc"),
}

TEXTS: dict[str, tuple[str, int, str]] = {  # the face, size and colour of each style of words.py
    "name": (FONT, 13, INK),
    "code": (CODE_FONT, 12, INK),
    "aside": (FONT, 12, MUTED),
    "detail": (FONT, 11, MUTED),
    "tag": (FONT, 11, U_BLUE),
    "remark": (FONT, 11, "#a84300"),
}


def _edge(colour: str, **more: str) -> Attributes:
    return {"color": colour, "fontcolor": colour, **more}


EDGES: dict[str, Attributes] = {
    "data": _edge("#66788a", weight="2"),
    "gradient": _edge(GRADIENT_RED, weight="2"),
    "update": _edge(U_BLUE),
    "sparse": _edge("#0b7285", style="dotted", penwidth="2"),
    "saved": _edge(SAVED_PURPLE, style="dashed"),
    "control": _edge("#8a6d00", style="dashed"),
    "jump": _edge("#8a6d00", style="dashed"),
    "U": _edge(U_BLUE, penwidth="2.6", weight="4", arrowsize="0.55"),
    "IO": _edge(IO_ORANGE, penwidth="2.6", weight="4", arrowsize="0.55", style="dashed"),
    "beside": {},
    "below": {"style": "invis", "weight": "0"},
}
