"""How sums, products, cases and all else that goes element by element are written.

A term is written whole, as in `W x + b`, or for one element, as inside a Σ. Then `at` has an index for each
of its axes, or None for an axis of size 1.
"""

from __future__ import annotations

import abc
import re
from collections.abc import Sequence

from msnb.core.record import Kind
from msnb.primitives import OPS
from msnb.viz.maths import pieces as p
from msnb.viz.maths.algebra import make, negative, unspread, value_of
from msnb.viz.maths.names import Names, indices
from msnb.viz.maths.numerals import number
from msnb.viz.maths.pieces import Binds, Piece
from msnb.viz.maths.reading import pass_of
from msnb.viz.maths.terms import (
    Apply,
    At,
    Constant,
    Loop,
    Term,
    Variable,
    operands,
    shape_of,
)

Indices = Sequence[Piece | None] | None

_RELATIONS = {
    "less": "<",
    "less_equal": "≤",
    "greater": ">",
    "greater_equal": "≥",
    "equal": "=",
    "not_equal": "≠",
}
_CONNECTIVES = {"logical_and": (" and ", Binds.AND), "logical_or": (" or ", Binds.OR)}
_FENCES = {"abs": "||", "floor": "⌊⌋", "ceil": "⌈⌉"}
_LARGE = {"sum": "∑", "prod": "∏", "max": "max", "min": "min"}


def _long_axes(term: Term) -> list[int | None]:
    return [size for size in shape_of(term) if size != 1]


def _only_moves_ones(term: Apply) -> bool:
    """Whether it is its operand, with axes of size 1 added or taken away."""
    if term.op == "getitem":
        items = term.attrs["key"].split(", ")
        return set(items) <= {"None", "...", ":", "0"} and _long_axes(term) == _long_axes(term.args[0])
    return term.op == "reshape" and _long_axes(term) == _long_axes(term.args[0])


def _kind(term: Apply) -> Kind | None:
    return OPS[term.op].kind if term.op in OPS else None


def _goes_by_elements(term: Apply) -> bool:
    return _kind(term) is Kind.ELEMENTWISE or term.op in ("cases", "broadcast_to", "over_passes", "written")


def needs_indices(term: Term) -> bool:
    """Whether it sums or repeats along some axes only, other than by adding a row to each row."""
    if not isinstance(term, Apply) or not shape_of(term):
        return False
    if term.op in _LARGE or _only_moves_ones(term) and len(shape_of(term)) > 1 and shape_of(term)[-1] == 1:
        return True
    if term.op == "broadcast_to" and shape_of(term.args[0]):
        return True
    return _goes_by_elements(term) and any(map(needs_indices, term.args))


def _aligned(at: Indices, term: Term) -> Indices:
    """The indices of an operand that is broadcast."""
    if at is None:
        return None
    shape = shape_of(term)
    return [None if size == 1 else index for size, index in zip(shape, at[len(at) - len(shape) :])]


def _flattened(term: Term, op: str) -> list[Term]:
    return [each for arg in operands(term, op) for each in _flattened(arg, op)] or [term]


def _runs_on(term: Term) -> bool:
    """Whether a reader could take what is added after it for a part of it."""
    return bool(operands((operands(term, "neg") or [term])[0], "cases", "where", "over_passes"))


def _is_negative(term: Term) -> bool:
    return bool(operands(term, "neg")) or isinstance(value := value_of(term), int | float) and value < 0


class Elements(abc.ABC):
    def __init__(self, names: Names) -> None:
        self.names = names
        self.in_use: list[str] = []  # the indices of the sums that are open

    @abc.abstractmethod
    def whole(self, term: Apply) -> Piece:
        """For an operation that cannot be written for one element."""

    @abc.abstractmethod
    def function(self, term: Apply, args: Sequence[Piece]) -> Piece:
        """The notation that any operation can have."""

    def fresh(self, shape: Sequence[int | None]) -> list[Piece | None]:
        letters = self.names.letters("ijlmpqrs", [*self.in_use, *self.names.taken])
        found = [None if size == 1 else next(letters) for size in shape]
        self.in_use += filter(None, found)
        return [p.italic(letter) if letter else None for letter in found]

    def indices_for(self, right: Term) -> Indices:
        """Those of a new equation. A sum over rows leaves `i` for the rows."""
        over_rows = isinstance(right, Apply) and right.op in _LARGE and 0 in right.attrs["axes"]
        self.in_use = ["i"] * over_rows
        at = self.fresh(shape_of(right)) if needs_indices(right) else None
        del self.in_use[:over_rows]
        return at

    def write(self, term: Term, at: Indices = None) -> Piece:
        elements = [index for index in at or () if index]
        if isinstance(term, Variable):
            return self.variable(term, elements)
        if isinstance(term, Apply) and (piece := self.by_elements(term, at)):
            return piece
        if at is None and needs_indices(term):
            return self.with_own_indices(term)
        whole = self.constant(term) if isinstance(term, Constant) else self.whole(term)
        is_closed = whole.tree[0] == "mrow" and whole.binds is Binds.ATOM
        return p.scripted(whole if is_closed else p.fenced(whole), indices(elements)) if elements else whole

    def with_own_indices(self, term: Term) -> Piece:
        """The tensor that has these elements."""
        known = len(self.in_use)
        at = self.fresh(shape_of(term))
        piece, elements = self.write(term, at), [index for index in at if index]
        del self.in_use[known:]
        return p.scripted(p.fenced(piece, "[", "]"), indices(elements)) if elements else piece

    def variable(self, term: Variable, elements: Sequence[Piece] = ()) -> Piece:
        loops = term.symbol.loops
        passes = [pass_of(loop, term.at if loop is loops[-1] else At.NOW) for loop in loops]
        return self.names.write(term.symbol, [*map(self.write, passes)], elements)

    def constant(self, term: Constant) -> Piece:
        if not isinstance(term.value, tuple):
            return number(term.value)
        if len(shape_of(term)) < 2:
            return p.fenced(p.listed(map(number, term.value)))
        return p.matrix([[*map(number, row)] for row in term.value])

    def by_elements(self, term: Apply, at: Indices) -> Piece | None:
        if term.op in _LARGE:
            return self.reduction(term, at) if at is not None or not shape_of(term) else None
        if at is not None and term.op == "transpose":
            return self.write(term.args[0], [at[term.attrs["axes"].index(axis)] for axis in range(len(at))])
        if _only_moves_ones(term) and not (at is None and needs_indices(term)):
            rest = iter([index for index, size in zip(at or (), shape_of(term)) if size != 1])
            moved = [None if size == 1 else next(rest, None) for size in shape_of(term.args[0])]
            return self.write(term.args[0], None if at is None else moved)
        if not _goes_by_elements(term) or at is None and needs_indices(term):
            return None
        if term.op == "broadcast_to" and at is None and shape_of(term) and value_of(term) != 0:
            one = p.glyph("𝟏")
            scale = p.at_least(Binds.PRODUCT, self.write(unspread(term)))
            return one if value_of(term) == 1 else p.row(scale, p.sign("·"), one, binds=Binds.PRODUCT)
        if term.op in ("broadcast_to", "written", "cast"):
            return self.part(term.args[0], at)
        if term.op in ("add", "neg"):
            return p.row(*self.summands(term, at), binds=Binds.SUM)
        if term.op == "mul":
            return self.product(_flattened(term, "mul"), at)
        if term.op in ("cases", "where"):
            return self.cases(term, at)
        if term.op == "over_passes":
            return self.over_passes(term.attrs["loop"], self.part(term.args[0], at))
        if term.op == "div" and value_of(term.args[1]) is not None:
            top = self.part(term.args[0], at)
            if top.is_tall and top.binds < Binds.PRODUCT or top.width > 25:
                scale = p.fraction(p.digits("1"), self.part(term.args[1], at))
                rest_ = p.at_least(Binds.OPEN, top)
                return p.row(scale, p.THIN, rest_, binds=min(rest_.binds, Binds.PRODUCT))
        return self.elementwise(term, [self.part(arg, at) for arg in term.args])

    def part(self, operand: Term, at: Indices) -> Piece:
        return self.write(operand, _aligned(at, operand))

    def summands(self, term: Term, at: Indices) -> list[Piece]:
        """Each with the sign before it, so that a line can be broken between them."""
        made: list[Piece] = []
        for each in (terms := sorted(_flattened(term, "add"), key=_runs_on)):
            is_negative = _is_negative(each)
            bare = (operands(each, "neg") or [negative(each)])[0] if is_negative else each
            piece = self.part(bare, at)
            is_open = each is not terms[-1] and piece.latex.endswith(r"\end{cases}")
            piece = p.at_least(Binds.ATOM if is_open else Binds.OPEN, piece)
            before = [p.sign("−" if is_negative else "+")] if made else [p.glyph("−")] * is_negative
            made.append(p.row(*before, piece))
        return made

    def product(self, factors: Sequence[Term], at: Indices) -> Piece:
        made: list[Piece] = []
        for position, factor in enumerate(factors):
            is_last, is_tensor = position == len(factors) - 1, at is None and bool(_long_axes(factor))
            piece = self.indicator(factor, at) or self.part(factor, at)
            is_among_tensors = is_tensor and sum(bool(_long_axes(each)) for each in factors) > 1
            is_cases = bool(operands(factor, "cases", "where"))
            needed = Binds.OPEN if is_last and not is_cases else Binds.PRODUCT
            piece = p.at_least(
                Binds.POWER if is_among_tensors and operands(factor, "matmul") else needed, piece
            )
            if is_tensor and any(map(_long_axes, factors[:position])):
                made.append(p.sign("⊙"))
            elif made:
                made.append(between(made[-1], piece))
            made.append(piece)
        return p.row(*made, binds=min(made[-1].binds, Binds.PRODUCT))

    def indicator(self, term: Term, at: Indices) -> Piece | None:
        args = operands(term, "where", "cases")
        if not args or (value_of(args[1]), value_of(args[2])) != (1, 0):
            return None
        return p.row(p.glyph("𝟏"), p.fenced(self.part(args[0], at), "[", "]"))

    def cases(self, term: Term, at: Indices) -> Piece:
        rows = []
        while args := operands(term, "cases", "where"):
            rows.append([self.part(args[1], at), p.row(p.words("if "), self.part(args[0], at))])
            term = args[2]
        return p.braced([*rows, [self.part(term, at), p.words("otherwise")]])

    def reduction(self, term: Apply, at: Indices) -> Piece:
        [arg], axes, known = term.args, term.attrs["axes"], len(self.in_use)
        own = dict(zip(axes, self.fresh([shape_of(arg)[axis] for axis in axes])))
        rest = iter(
            [each for axis, each in enumerate(at or ()) if not (term.attrs["keepdims"] and axis in axes)]
        )
        inner = self.write(
            arg, [own[axis] if axis in own else next(rest) for axis in range(len(shape_of(arg)))]
        )
        del self.in_use[known:]
        if not (summed := [index for index in own.values() if index]):
            return inner
        head = p.large(_LARGE[term.op], p.listed(summed))
        return p.row(head, p.THIN, p.at_least(Binds.OPEN, inner), binds=Binds.OPEN)

    def last_pass(self, loop: Loop) -> Piece:
        return self.write(_less_one(pass_of(loop, At.LAST)))

    def over_passes(self, loop: Loop, inner: Piece) -> Piece:
        first = p.row(self.write(pass_of(loop)), p.sign("="), p.digits("0"))
        return p.row(
            p.large("∑", first, self.last_pass(loop)), p.at_least(Binds.OPEN, inner), binds=Binds.OPEN
        )

    def elementwise(self, term: Apply, args: Sequence[Piece]) -> Piece:
        op, first = term.op, args[0]
        if op in _RELATIONS:
            sides = (p.at_least(Binds.SUM, each) for each in args)
            return p.listed(sides, p.sign(_RELATIONS[op]), Binds.RELATION)
        if op in _CONNECTIVES:
            word, binds = _CONNECTIVES[op]
            sides = (each if each.binds is binds else p.at_least(Binds.RELATION, each) for each in args)
            return p.listed(sides, p.words(word), binds)
        if op in _FENCES:
            return p.fenced(first, *_FENCES[op])
        match op:
            case "div":
                return p.fraction(*args)
            case "floordiv":
                return p.fenced(p.fraction(*args), "⌊", "⌋")
            case "mod":
                return p.listed(
                    (p.at_least(Binds.POWER, each) for each in args), p.words(" mod "), Binds.RELATION
                )
            case "pow":
                return self.power(term.args[0], first, args[1])
            case "conj":
                return p.scripted(p.at_least(Binds.ATOM, first), above=p.glyph("*"))
            case "sqrt":
                return p.root(first)
            case "exp" if not first.is_tall and first.width <= 12 and "e" not in self.names.stems:
                return p.scripted(p.italic("e"), above=first)
            case "sigmoid" if "σ" not in self.names.stems:
                return p.row(p.italic("σ"), p.fenced(first))
            case "logical_not":
                return p.row(p.words("not "), p.at_least(Binds.POWER, first), binds=Binds.RELATION)
        return self.function(term, args)

    def power(self, base: Term, piece: Piece, exponent: Piece) -> Piece:
        if isinstance(base, Apply) and base.op in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
            if exponent.tree[0] == "mn":
                name = p.upright(base.op)
                argument = Piece(
                    piece.latex.removeprefix(name.latex), piece.tree[2], piece.width, is_tall=piece.is_tall
                )
                return p.row(p.scripted(name, above=exponent), argument, binds=Binds.POWER)
        return p.scripted(p.at_least(Binds.ATOM, piece), above=exponent)


def _less_one(count: Term) -> Term:
    return make("sub", [count, Constant(1, count.type)], count.type)


def between(before: Piece, after: Piece) -> Piece:
    """Nothing but a little room, unless two words or two numbers would run together."""
    starts = re.match(r"\d|\\mathit|\\overline|\\mathbf\{1", after.latex)
    is_number = re.fullmatch(r"[\d.]+", before.latex)
    if is_number and not re.match(r"\d|\\frac|\\mathbf\{1", after.latex):
        return p.THIN
    return (
        p.sign("·") if starts or is_number or before.latex.startswith((r"\mathit", r"\overline")) else p.THIN
    )
