"""How variables are written: `alpha` as α, `x_0` with a subscript, `fc1.weight` as W with the layer below.

No two variables of a System are written alike. Where the user's code sets one name several times, the
values are numbered.
"""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from msnb.backends.stages import Role
from msnb.viz.maths import pieces
from msnb.viz.maths.pieces import GREEK, Piece
from msnb.viz.maths.systems import System
from msnb.viz.maths.terms import (
    Equation,
    Loop,
    Recurrence,
    Symbol,
    Variable,
    equations_in,
    shape_of,
    variables_in,
    walk,
)

_SPELLED = GREEK | {"lam": "λ", "lambda_": "λ", "lmbda": "λ", "eps": "ε"}
_OF_LAYERS = {
    "weight": "W",
    "bias": "b",
    "embedding_table": "E",
    "moving_mean": "μ",
    "moving_variance": "var",
}


@dataclass(frozen=True)
class Spelling:
    stem: str
    below: tuple[str, ...] = ()
    accent: str = ""


def spelling_of(name: str, accents: Sequence[str] = ()) -> Spelling:
    """`accents` are the endings, as in `y_hat`, that are written as a mark."""
    layer, _, name = name.removeprefix("self.").rpartition(".") if name[-1:].isalnum() else ("", "", name)
    below = (layer,) if layer else ()
    if layer and name in _OF_LAYERS:
        return Spelling(_OF_LAYERS[name], below)
    if name in _SPELLED:
        return Spelling(_SPELLED[name], below)
    stem, _, ending = name.rpartition("_")
    if stem and ending in accents and not (inner := spelling_of(stem)).accent:
        return Spelling(inner.stem, inner.below + below, ending)
    if found := re.fullmatch(r"([^\W\d_]+)(?:_?(\d+)|\[(\d+)\]|_(\w+))", name):
        stem, tail = found[1], found[2] or found[3] or found[4]
        if len(stem) == 1 or stem in _SPELLED or not found[4]:
            return Spelling(_SPELLED.get(stem, stem), (_SPELLED.get(tail, tail), *below))
    return Spelling(name, below)


def script_of(text: str) -> Piece:
    if text.isascii() and text.isdigit():
        return pieces.digits(text)
    return pieces.italic(text) if len(text) == 1 else pieces.upright(text)


class Names:
    def __init__(self, system: System) -> None:
        statements = [*system.forward, *system.chain]
        loops = [*dict.fromkeys(each.loop for each in walk(statements) if isinstance(each, Recurrence))]
        terms = [term for each in equations_in(statements) for term in (each.right, *each.guard, each.left)]
        terms += system.results
        terms += [term for loop in loops for term in (loop.condition, loop.until, loop.count) if term]
        used = dict.fromkeys(each.symbol.of or each.symbol for each in variables_in(*terms))
        defined = [each.left.symbol for each in walk(system.forward) if isinstance(each, Equation)]
        given = (used.keys() | set(system.inputs if system.is_recursive else ())) - set(defined)
        self.given = [symbol for symbol in dict.fromkeys([*system.inputs, *used]) if symbol in given]
        self.spellings: dict[Symbol, Spelling] = {}
        self._spell(system, [*self.given, *dict.fromkeys(defined)])
        self.stems = Counter(each.stem for each in self.spellings.values())
        self.subscripted = {each.stem for each in self.spellings.values() if each.below}
        passes = [
            *itertools.islice(self.letters("klmpqr"), max((len(each.outer) + 1 for each in loops), default=0))
        ]
        self.passes = {loop: passes[len(loop.outer)] for loop in loops}
        open_ended = [loop for loop in loops if not loop.count]
        self.counts: dict[Loop, str] = dict(zip(open_ended, self.letters("nNMK", passes)))
        self.taken = [*passes, *self.counts.values()]

    def letters(self, preferred: str, taken: Sequence[str] = ()) -> Iterator[str]:
        """Those that no variable has. After the alphabet come primes."""
        primed = (letter + "'" * count for count in itertools.count(1) for letter in preferred)
        return (
            each
            for each in itertools.chain(preferred, primed)
            if each not in self.stems and each not in taken
        )

    def _spell(self, system: System, symbols: Sequence[Symbol]) -> None:
        own = {Role.GRADIENT: ["bar"], Role.TANGENT: ["dot", "ddot"], None: []}[system.role]
        accents = [each for each in ("hat", "tilde", "bar", "dot", "ddot") if each not in own]
        wanted = {symbol: spelling_of(symbol.name, accents) for symbol in symbols if symbol.name}
        inputs = {f"d_{each.name}": spelling_of(each.name) for each in system.inputs if each.name}
        for symbol in (each for each in wanted if each.name in inputs and "bar" in accents):
            wanted[symbol] = replace(inputs[str(symbol.name)], accent="bar")
        self.stems = Counter(each.stem for each in wanted.values())
        results = {each.symbol for each in system.results if isinstance(each, Variable)}
        layers = [each.layer.split(".")[:-1] for each in symbols if each.layer and each not in results]
        shared = len(os.path.commonprefix(layers))  # such as the `network` of a training step
        of_results = "LfF" if system.role is Role.GRADIENT else "yrf"
        for symbol in (each for each in symbols if not each.name):
            if symbol.data is not None or symbol in self.given:
                wanted[symbol] = Spelling(next(self.letters("CDK" if shape_of(symbol) else "cd")))
            elif symbol in results:
                wanted[symbol] = Spelling(next(self.letters(of_results)))
            else:
                letter = next(self.letters("zha" if symbol.layer else "utsv"))
                layer = ".".join(symbol.layer.split(".")[shared:])
                wanted[symbol] = Spelling(letter, (layer,) if layer else ())
        self._number(symbols, wanted)

    def _number(self, symbols: Sequence[Symbol], wanted: dict[Symbol, Spelling]) -> None:
        """A variable in a loop is already told from one outside it by its pass."""
        counts = Counter((spelling, len(symbol.loops)) for symbol, spelling in wanted.items())
        taken, asked_for = set[tuple[Spelling, int]](), set(wanted.values())
        states = Counter((wanted[each], len(each.loops)) for each in symbols if each.is_state)
        for symbol in symbols:
            spelling, depth = wanted[symbol], len(symbol.loops)
            keeps_name = symbol in self.given or symbol.is_state and states[spelling, depth] == 1
            if (spelling, depth) in taken or counts[spelling, depth] > 1 and not keeps_name:
                numbered = (
                    replace(wanted[symbol], below=(*wanted[symbol].below, str(n))) for n in itertools.count(1)
                )
                spelling = next(
                    each for each in numbered if (each, depth) not in taken and each not in asked_for
                )
            self.spellings[symbol] = spelling
            taken.add((spelling, depth))

    def write(self, symbol: Symbol, passes: Sequence[Piece], elements: Sequence[Piece]) -> Piece:
        """The passes go below, unless another variable could be mistaken for that. Then they go above."""
        spelling = self.spellings[symbol.of or symbol]
        base = pieces.italic(spelling.stem)
        for accent in filter(None, (spelling.accent, symbol.accent)):
            base = pieces.accented(base, accent)
        own = [*map(script_of, spelling.below)]
        is_above = bool(passes) and spelling.stem in self.subscripted
        above = pieces.fenced(pieces.listed(passes)) if is_above else None
        first = [*own, *([] if is_above else passes)]
        if elements and first and not all(each.tree[0] == "mi" for each in elements):
            whole = pieces.fenced(pieces.scripted(base, pieces.listed(first), above))
            return pieces.scripted(whole, indices(elements))
        below = [*first, *([indices(elements)] if elements else [])]
        return pieces.scripted(base, pieces.listed(below) if below else None, above)


def indices(elements: Sequence[Piece]) -> Piece:
    """Letters need no commas between them."""
    return (
        pieces.row(*elements) if all(each.tree[0] == "mi" for each in elements) else pieces.listed(elements)
    )
