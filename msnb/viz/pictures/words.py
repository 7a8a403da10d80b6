"""The text in a box, as lines of (style, text). The page and the still picture both draw this."""

from __future__ import annotations

import textwrap

from msnb.viz.pictures.diagram import Box
from msnb.viz.pictures.labels import printable, shortened
from msnb.viz.pictures.style import MARK_SIGNS

WIDE, NARROW = 46, 33
"""The most characters on a line. The mirror has two boxes in a row, and so less room for each."""

_NAMED = ("input", "variable", "exit", "U", "IO")

Line = list[tuple[str, str]]


def words_of(box: Box, width: int, note: str = "") -> list[Line]:
    """The styles are "name", "code", "aside", "detail", "tag" and "remark"."""
    if box.kind == "gap":
        return []
    sign, is_leaf = MARK_SIGNS[box.mark], not box.children and box.kind != "twin"
    details = [box.type, box.settings]
    if box.code:
        lines = [line for each in box.code for line in _code(each, width)]
        if is_leaf:
            details = [] if box.kind == "decision" else [box.title, *details]
    elif is_leaf and box.kind not in _NAMED:
        lines = _code(sign + box.title, width)
    else:
        lines = [_fitted([("name", sign + box.title), ("aside", box.aside)], width + 4)]
    small = [("detail", text) for text in details if text]
    if is_leaf or sum(len(text) for text in (*details, box.tag)) > width:
        lines += [_fitted(small, width + 6), _fitted([("tag", box.tag)], width + 6)]
    else:
        lines.append(_fitted([*small, ("tag", box.tag)], width + 6))
    lines += [_fitted([("remark", text)], WIDE) for text in (box.remark, note)]
    return [line for line in lines if line]


def _code(text: str, width: int) -> list[Line]:
    """Two lines of about the same length read better than a long one and a word."""
    text = shortened(printable(text), 2 * width - 8)
    if len(text) <= width:
        return [[("code", text)]]
    for room in range(len(text) // 2 + 2, width + 1):
        lines = textwrap.wrap(text, room, subsequent_indent="  ", break_long_words=room == width)
        if len(lines) <= 2 and max(map(len, lines), default=0) <= width:
            break
    return [[("code", line)] for line in lines]


def _fitted(line: Line, room: int) -> Line:
    kept = []
    for style, text in line:
        if text and room >= min(len(text), 8):
            kept.append((style, shortened(printable(text), room)))
            room -= len(kept[-1][1]) + 2
    return kept
