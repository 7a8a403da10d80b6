"""How a whole term is written. An operation that has no notation of its own is written as a function."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from msnb.backends.stages import Derivative
from msnb.core import subscripts
from msnb.core.record import Trait
from msnb.ir import dtypes
from msnb.ir.graph import Host
from msnb.primitives import OPS
from msnb.viz.maths import pieces as p
from msnb.viz.maths.algebra import value_of
from msnb.viz.maths.elements import Elements, between
from msnb.viz.maths.names import Names, script_of, spelling_of
from msnb.viz.maths.numerals import number
from msnb.viz.maths.pieces import Binds, Piece
from msnb.viz.maths.terms import (
    Apply,
    Constant,
    Term,
    Variable,
    dtype_of,
    operands,
    shape_of,
    variables_in,
)

MOST_ARGUMENTS = 6

_CALLED = {
    "log": "ln", "asin": "arcsin", "acos": "arccos", "atan": "arctan", "asinh": "arsinh", "acosh": "arcosh",
    "atanh": "artanh", "maximum": "max", "minimum": "min", "sign": "sgn", "iota": "range",
    "real": "Re", "imag": "Im",
}  # fmt: skip
_UNSAID = ("dtype", "keepdims", "kind", "label", "graph", "names")
"""Attributes that mean nothing in mathematics."""


class Notation(Elements):
    def __init__(self, names: Names, derivatives: Mapping[str, Derivative]) -> None:
        super().__init__(names)
        self.derivatives = derivatives

    def whole(self, term: Apply) -> Piece:
        args = term.args
        match term.op:
            case "pass" | "passes":
                letters = self.names.passes if term.op == "pass" else self.names.counts
                return p.italic(letters[term.attrs["loop"]])
            case "unset":
                return p.words("undefined")
            case "transpose" if list(term.attrs["axes"]) == _last_two_swapped(len(shape_of(term))):
                return _transposed(self.write(args[0]))
            case "matmul":
                return self.matmul(*args)
            case "getitem":
                return self.subscript(args[0], term.attrs["key"], args[1:])
            case "outer":
                first, second = (p.at_least(Binds.POWER, self.write(each)) for each in args)
                return p.row(first, p.THIN, _transposed(second), binds=Binds.PRODUCT)
            case "random":
                return p.upright(term.attrs["distribution"])
            case "setitem":
                return _replaced(
                    self.write(args[0]),
                    self.write(args[1]),
                    p.listed(self.items(term.attrs["key"], args[2:])),
                )
            case "list_put":
                return _replaced(self.write(args[0]), self.write(args[2]), self.write(args[1]))
            case "list_drop":
                return _replaced(self.write(args[0]), p.digits("0"), self.write(args[1]))
            case "list_get":
                return p.row(
                    p.at_least(Binds.ATOM, self.write(args[0])), p.fenced(self.write(args[1]), "[", "]")
                )
            case "list_join" | "list_split":
                name = {"list_join": ("concat", "stack"), "list_split": ("split", "unstack")}[term.op]
                return p.row(p.upright(name[term.attrs["new_axis"]]), p.fenced(self.write(args[0])))
            case "gather_rows":
                return self.subscript(args[0], "?", args[1:])
            case "make_rows":
                return _scattered(self.write(args[0]), self.write(args[1]))
            case "custom_grad":
                return self.write(args[term.attrs["inputs"] + (term.part or 0)])
            case "add_at":
                return self.placed(term)
            case "solve":
                inverse = p.scripted(p.at_least(Binds.ATOM, self.write(args[0])), above=number(-1))
                return p.row(
                    inverse, p.THIN, p.at_least(Binds.POWER, self.write(args[1])), binds=Binds.PRODUCT
                )
            case "reshape":
                known = (
                    self.write(arg) if n is None else number(n) for n, arg in zip(shape_of(term), args[1:])
                )
                sizes = p.listed(known, p.glyph("×"))
                return p.row(p.scripted(p.upright("reshape"), sizes), p.fenced(self.write(args[0])))
            case "pullback" | "pushforward":
                return self.derivative(term)
        return self.function(term, [self.write(arg) for arg in args if arg != Constant(None, arg.type)])

    def matmul(self, left: Term, right: Term) -> Piece:
        first, second = self.write(left), self.write(right)
        is_chain = [bool(operands(each, "matmul")) and len(shape_of(each)) <= 2 for each in (left, right)]
        if len(shape_of(left)) == 1:
            first = _transposed(first)
        first, second = (
            piece if is_product else p.at_least(Binds.POWER, piece)
            for piece, is_product in zip((first, second), is_chain)
        )
        return p.row(first, between(first, second), second, binds=Binds.PRODUCT)

    def placed(self, term: Apply) -> Piece:
        """The reverse of a subscript. For one element of a vector that is a multiple of a unit vector."""
        whole, part, *given = term.args
        where = p.listed(self.items(term.attrs["key"], given))
        if (
            len(shape_of(term)) == 1
            and not any(map(shape_of, (part, *given)))
            and ":" not in term.attrs["key"]
        ):
            scale = [] if value_of(part) == 1 else [p.at_least(Binds.PRODUCT, self.write(part)), p.THIN]
            made = p.row(*scale, p.scripted(p.glyph("𝐞"), where), binds=Binds.PRODUCT)
        else:
            made = _scattered(where, self.write(part))
        if value_of(whole) == 0:
            return made
        return p.row(p.at_least(Binds.SUM, self.write(whole)), p.sign("+"), made, binds=Binds.SUM)

    def items(self, key: str, given: Sequence[Term]) -> list[Piece]:
        def item(each: Any) -> Piece:
            if isinstance(each, slice):
                bounds = [each.start, each.stop, *([] if each.step is None else [each.step])]
                return p.listed((p.row() if it is None else item(it) for it in bounds), p.glyph(":"))
            if each is None or each is Ellipsis:
                return p.upright("new") if each is None else p.glyph("…")
            return number(each) if isinstance(each, int) else self.write(each)

        return [*map(item, subscripts.decode(key, given))]

    def subscript(self, whole: Term, key: str, given: Sequence[Term]) -> Piece:
        items = self.items(key, given)
        if isinstance(whole, Variable):
            spelling = self.names.spellings[whole.symbol.of or whole.symbol]
            if self.names.stems[spelling.stem] == 1 and len(items) == 1 or whole.symbol.loops:
                return self.variable(whole, [p.listed(items)])
        return p.row(p.at_least(Binds.ATOM, self.write(whole)), p.fenced(p.listed(items), "[", "]"))

    def name_of(self, term: Apply) -> Piece:
        if term.op == "call":
            return self.called(term.attrs["graph"], term.part or 0)
        label = next((each.label for each in term.attrs.values() if isinstance(each, Host)), None)
        return p.upright(label or _CALLED.get(term.op, term.op))

    def called(self, graph: str, part: int) -> Piece:
        """A derivative's graph gives the function's own results, and then the derivatives."""
        if (derivative := self.derivatives.get(graph)) is None:
            return p.scripted(function_name(graph), p.digits(str(part + 1)) if part else None)
        name, position = function_name(derivative.graph.name), part - len(derivative.graph.result_types)
        if not 0 <= position < len(derivative.wrt if derivative.is_gradient else derivative.of):
            return name
        if not derivative.is_gradient:
            return p.accented(name, "dot")
        by = written_name(derivative.wrt[position].name or "x")
        if derivative.is_weighted:
            return p.row(p.scripted(p.upright("vjp"), by), p.fenced(name))
        return partial(name, by)

    def function(self, term: Apply, args: Sequence[Piece]) -> Piece:
        """With its settings after its arguments, unless they are many."""
        settings = [
            p.row(p.upright(name), p.glyph("="), _setting(value))
            for name, value in term.attrs.items()
            if name not in _UNSAID and isinstance(value, int | float | str | tuple)
        ]
        is_only_axis = [*term.attrs] == ["axis"] and len(shape_of(term.args[0])) == 1
        if is_only_axis or sum(each.width for each in settings) > 30:
            settings = [] if is_only_axis else [p.glyph("…")]
        if len(args) > MOST_ARGUMENTS:
            args = [*args[: 0 if term.op == "call" else MOST_ARGUMENTS - 2], p.glyph("…")]
        inside = p.listed(args)
        if settings:
            inside = p.row(inside, p.glyph(";"), p.THIN, p.THIN, p.listed(settings))
        return p.row(self.name_of(term), p.fenced(inside))

    def derivative(self, term: Apply) -> Piece:
        """In general a Jacobian, or its transpose, times a vector."""
        function, vector = term.args
        assert isinstance(function, Apply)
        if function.op in OPS and OPS[function.op].traits & Trait.USERS_GRADIENT:
            return self.users_rule(term, function, vector)
        by = function.args[position := term.attrs["position"]]
        if isinstance(by, Variable) and [*variables_in(*function.args)].count(by) == 1:
            args = [self.write(arg) for arg in function.args if arg != Constant(None, arg.type)]
            bare = Apply(
                function.op, function.args, function.type, _without_settings(function), function.part
            )
            slope = partial(self.which_result(function, self.function(bare, args)), self.write(by))
        else:
            mark = p.scripted(p.glyph("∂"), p.digits(str(position + 1)))
            called = self.function(function, [*map(self.write, function.args)])
            slope = p.row(mark, self.which_result(function, called))
        if not shape_of(function) and value_of(vector) == 1:
            return slope
        if term.op == "pullback" and shape_of(function) or not shape_of(function) and shape_of(vector):
            is_complex = any(dtypes.is_complex(it) for it in map(dtype_of, (by, function)) if it is not None)
            mark = p.upright("H") if is_complex else p.glyph("⊤")
            slope = p.scripted(p.fenced(slope), above=mark)
        return p.row(slope, p.THIN, p.at_least(Binds.POWER, self.write(vector)), binds=Binds.PRODUCT)

    def users_rule(self, term: Apply, function: Apply, vector: Term) -> Piece:
        """It need not be the derivative, so it is not written as one."""
        inputs = function.args[: function.attrs.get("inputs")]
        name = p.upright("bprop" if term.op == "pullback" else "jvp")
        which = p.digits(str(term.attrs["position"] + 1)) if len(inputs) > 1 else None
        return p.row(p.scripted(name, which), p.fenced(p.listed(map(self.write, (*inputs, vector)))))

    def which_result(self, function: Apply, called: Piece) -> Piece:
        return (
            p.scripted(called, p.digits(str(function.part + 1)))
            if function.part and function.op != "call"
            else called
        )


def _replaced(whole: Piece, part: Piece, where: Piece) -> Piece:
    whole = whole if whole.binds is Binds.RELATION else p.at_least(Binds.OPEN, whole)
    rest = p.words(" with "), p.at_least(Binds.OPEN, part), p.words(" at "), p.fenced(where, "[", "]")
    return p.row(whole, *rest, binds=Binds.RELATION)


def _scattered(where: Piece, part: Piece) -> Piece:
    return p.row(p.scripted(p.upright("scatter"), p.fenced(where, "[", "]")), p.fenced(part))


def written_name(name: str) -> Piece:
    spelling = spelling_of(name)
    below = p.listed(map(script_of, spelling.below)) if spelling.below else None
    return p.scripted(p.italic(spelling.stem), below)


def function_name(graph: str) -> Piece:
    """Without the number that tells two graphs of one function apart."""
    name = re.sub(r"\.\d+$", "", graph)
    return written_name("f" if name == "<lambda>" else name)


def partial(top: Piece, bottom: Piece) -> Piece:
    return p.fraction(*(p.row(p.glyph("∂"), *[p.THIN] * (each.width > 3), each) for each in (top, bottom)))


def _without_settings(term: Apply) -> dict[str, Any]:
    return {name: value for name, value in term.attrs.items() if name in _UNSAID or isinstance(value, Host)}


def _setting(value: Any) -> Piece:
    return p.fenced(p.listed(map(_setting, value))) if isinstance(value, tuple) else number(value)


def _last_two_swapped(rank: int) -> list[int]:
    return [*range(rank - 2), rank - 1, rank - 2]


def _transposed(piece: Piece) -> Piece:
    return p.scripted(p.at_least(Binds.ATOM, piece), above=p.glyph("⊤"))
