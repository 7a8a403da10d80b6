"""Typesetting. Each function gives the same thing twice: as LaTeX, and as a tree for the page.

A tree is [tag, *children], and extension/static/formula.js makes MathML of it. Text is only ever a leaf
there, and in LaTeX it is escaped, so nothing that a user wrote can become markup.
"""

from __future__ import annotations

import enum
import itertools
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any


class Binds(enum.IntEnum):
    """How tightly a piece holds together. Where more is needed, it gets brackets."""

    OR = enum.auto()
    AND = enum.auto()
    RELATION = enum.auto()
    SUM = enum.auto()
    OPEN = enum.auto()  # it takes in what follows, as a Σ does
    PRODUCT = enum.auto()
    POWER = enum.auto()
    ATOM = enum.auto()


@dataclass(frozen=True)
class Piece:
    latex: str
    tree: list[Any]
    width: float = 1  # in letters, roughly
    binds: Binds = Binds.ATOM
    is_tall: bool = False


def _greek() -> dict[str, str]:
    small = (
        "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon"
    )
    capital = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
    return {
        name: unicodedata.lookup(f"GREEK {size} LETTER {name.upper().replace('LAMBDA', 'LAMDA')}")
        for size, names in (("SMALL", f"{small} phi chi psi omega"), ("CAPITAL", capital))
        for name in names.split()
    }


GREEK = _greek()

_ESCAPED = {char: f"\\{char}" for char in "_%#&${} "} | {char: f"{{{char}}}" for char in "<>=+-,:;|*/!'"}
_ESCAPED |= {"\\": r"\backslash{}", "^": r"\hat{\ }", "~": r"{\sim}", '"': "{''}", "`": r"\grave{\ }"}
_ESCAPED |= {char: f"\\{name}{{}}" for name, char in GREEK.items()}

_SIGNS = {
    "−": "-", "·": r"\cdot", "⊙": r"\odot", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "×": r"\times",
    "←": r"\gets", "…": r"\dots", "∂": r"\partial", "∞": r"\infty", "⊤": r"\top", "∑": r"\sum",
    "∏": r"\prod", "⌊": r"\lfloor", "⌋": r"\rfloor", "⌈": r"\lceil", "⌉": r"\rceil", "𝟏": r"\mathbf{1}",
    "𝐞": r"\mathbf{e}", "∈": r"\in", "ℝ": r"\mathbb{R}", "ℤ": r"\mathbb{Z}", "ℂ": r"\mathbb{C}",
    "∼": r"\sim",
}  # fmt: skip
_ACCENTS = {"bar": "‾", "dot": "˙", "ddot": "¨", "hat": "^", "tilde": "~"}


def _escaped(text: str) -> str:
    """For math mode, where TeX and MathJax agree on what an escape means."""
    text = "".join(char if char.isprintable() else " " for char in text)
    runs = itertools.groupby(text, lambda char: char.isascii() or char in _ESCAPED)
    return "".join(
        "".join(_ESCAPED.get(char, char) for char in run) if is_known else rf"\text{{{''.join(run)}}}"
        for is_known, run in runs
    )


def italic(text: str) -> Piece:
    if len(text) == 1:
        return Piece(_escaped(text).removesuffix("{}") + " " * (text in GREEK.values()), ["mi", text])
    return Piece(rf"\mathit{{{_escaped(text)}}}", ["name", text], len(text))


def upright(text: str) -> Piece:
    return Piece(rf"\mathrm{{{_escaped(text)}}}", ["word", text], len(text))


def words(text: str) -> Piece:
    """Our own, which need no escapes."""
    return Piece(rf"\text{{{text}}}", ["mtext", text.replace(" ", "\N{NO-BREAK SPACE}")], len(text))


def digits(text: str) -> Piece:
    return Piece(text, ["mn", text], len(text))


def glyph(char: str) -> Piece:
    """A sign that stands as a letter does, with no room around it."""
    return Piece(
        f"{{{_SIGNS.get(char, char)}}}" if char in "=:−" else f"{_SIGNS.get(char, char)} ", ["word", char]
    )


def sign(char: str) -> Piece:
    return Piece(f" {_SIGNS.get(char, char)} ", ["mo", char], 2)


THIN, WIDE = Piece(r"\,", ["thin"], 0.3), Piece(r"\quad ", ["wide"], 2)
COMMA = Piece(", ", ["mo", ","])


def row(*pieces: Piece, binds: Binds = Binds.ATOM) -> Piece:
    latex, width = "".join(each.latex for each in pieces), sum(each.width for each in pieces)
    return Piece(
        latex, ["mrow", *(each.tree for each in pieces)], width, binds, any(p.is_tall for p in pieces)
    )


def listed(pieces: Iterable[Piece], between: Piece = COMMA, binds: Binds = Binds.OR) -> Piece:
    return row(*[each for piece in pieces for each in (between, piece)][1:], binds=binds)


def fenced(piece: Piece, left: str = "(", right: str = ")") -> Piece:
    start, end = (f"{_SIGNS[char]} " if char in _SIGNS else char for char in (left, right))
    latex = rf"\left{start}{piece.latex}\right{end}" if piece.is_tall else start + piece.latex + end
    tag = "tall" if piece.is_tall else "fence"
    return Piece(
        latex, ["mrow", [tag, left], piece.tree, [tag, right]], piece.width + 2, Binds.ATOM, piece.is_tall
    )


def at_least(binds: Binds, piece: Piece) -> Piece:
    return piece if piece.binds >= binds else fenced(piece)


def scripted(base: Piece, below: Piece | None = None, above: Piece | None = None) -> Piece:
    scripts = [(mark, each) for mark, each in (("_", below), ("^", above)) if each]
    if not scripts:
        return base
    if above and not below and base.tree[0] == "msub":  # the two scripts share one base
        tree = ["msubsup", *base.tree[1:], above.tree]
        return Piece(f"{base.latex}^{{{above.latex.strip()}}}", tree, base.width, Binds.POWER, base.is_tall)
    latex = f"{{{base.latex}}}" if base.tree[0] in ("msub", "msup", "msubsup") else base.latex.rstrip()
    latex += "".join(f"{mark}{{{each.latex.strip()}}}" for mark, each in scripts)
    tag = "m" + "sub" * bool(below) + "sup" * bool(above)
    width = base.width + 0.7 * max(each.width for _, each in scripts)
    tree = [tag, base.tree, *(each.tree for _, each in scripts)]
    return Piece(latex, tree, width, Binds.POWER if above else Binds.ATOM, base.is_tall)


def accented(base: Piece, accent: str) -> Piece:
    command = "overline" if accent == "bar" and base.width > 1 else accent
    tree = ["bar", base.tree] if accent == "bar" else ["mover", base.tree, ["fence", _ACCENTS[accent]]]
    return Piece(rf"\{command}{{{base.latex.strip()}}}", tree, base.width)


def fraction(top: Piece, bottom: Piece) -> Piece:
    latex, width = rf"\frac{{{top.latex}}}{{{bottom.latex}}}", max(top.width, bottom.width)
    return Piece(latex, ["mfrac", top.tree, bottom.tree], width, Binds.POWER, True)


def root(piece: Piece) -> Piece:
    return Piece(
        rf"\sqrt{{{piece.latex}}}", ["msqrt", piece.tree], piece.width + 2, Binds.POWER, piece.is_tall
    )


def large(name: str, below: Piece, above: Piece | None = None) -> Piece:
    """A Σ, a Π or a word such as `max`, with its range."""
    latex = _SIGNS.get(name) or rf"\operatorname*{{{name}}}"
    latex += f"_{{{below.latex}}}" + (f"^{{{above.latex}}}" if above else "") + " "
    head = ["large", name] if name in _SIGNS else ["word", name]
    tree = ["munderover", head, below.tree, above.tree] if above else ["munder", head, below.tree]
    return Piece(latex, tree, 3, is_tall=True)


def _table(environment: str, rows: Sequence[Sequence[Piece]], tag: str) -> Piece:
    body = r" \\ ".join(" & ".join(f"{{{cell.latex}}}" for cell in cells) for cells in rows)
    tree = [tag, *(["mtr", *(["mtd", cell.tree] for cell in cells)] for cells in rows)]
    width = max((sum(cell.width + 1 for cell in cells) for cells in rows), default=0) + 2
    return Piece(
        rf"\begin{{{environment}}} {body} \end{{{environment}}}", tree, width, Binds.ATOM, len(rows) > 1
    )


def braced(rows: Sequence[Sequence[Piece]]) -> Piece:
    table = _table("cases", rows, "cases")
    return replace(table, tree=["mrow", ["tall", "{"], table.tree], binds=Binds.OPEN)


def matrix(rows: Sequence[Sequence[Piece]]) -> Piece:
    table = _table("bmatrix", rows, "mtable")
    return replace(table, tree=["mrow", ["tall", "["], table.tree, ["tall", "]"]])
