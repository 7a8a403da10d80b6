"""Makes terms as a person would write them down: like factors gathered, and no ones, zeros or broadcasts."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from msnb.core.broadcasting import broadcast
from msnb.core.record import Kind
from msnb.ir.types import FLAG, INT, Shape, TensorType, Type
from msnb.primitives import OPS
from msnb.viz.maths.terms import Apply, Constant, Term, Variable, dtype_of, is_truth, operands, shape_of

YES, NO = Constant(True, FLAG), Constant(False, FLAG)

_OPPOSITES = {"less": "greater_equal", "greater": "less_equal", "equal": "not_equal"}
_OPPOSITES |= {opposite: op for op, opposite in _OPPOSITES.items()}

Scale = Fraction | float


def make(op: str, args: Sequence[Term], type_: Type, attrs: Mapping[str, Any] | None = None) -> Term:
    term = Apply(op, tuple(args), type_, attrs or {})
    if op in OPS and OPS[op].kind is Kind.ELEMENTWISE and (bare := _without_broadcasts(term)):
        return spread(make(op, bare.args, bare.type, attrs), type_)
    if op in ("add", "sub", "neg", "mul", "div", "pow") and not is_truth(term):
        made = total(_summands(term), type_) if op in ("add", "sub") else _product(*factors_of(term), type_)
        return spread(made, type_)
    return _SHORTER[op](term) or term if op in _SHORTER else term


def rebuilt(term: Term, replace: Callable[[Variable], Term | None]) -> Term:
    """With other terms in place of some variables."""
    if isinstance(term, Variable):
        found = replace(term)
        return term if found is None else retyped(found, term.type)
    return term if isinstance(term, Constant) else remade(term, [rebuilt(arg, replace) for arg in term.args])


def remade(term: Apply, args: Sequence[Term]) -> Term:
    if all(new is old for new, old in zip(args, term.args)):
        return term
    if term.part is not None:
        return dataclasses.replace(term, args=tuple(args))
    return make(term.op, args, term.type, term.attrs)


def retyped(term: Term, type_: Type) -> Term:
    return term if term.type == type_ else dataclasses.replace(term, type=type_)


def _like(type_: Type, shape: Shape) -> Type:
    return TensorType(type_.dtype, shape) if isinstance(type_, TensorType) else type_


def _joined(op: str, args: Sequence[Term], type_: Type) -> Apply:
    return Apply(op, tuple(args), _like(type_, broadcast(*map(shape_of, args)) or ()))


# Constants and broadcasts


def number(value: Any, type_: Type) -> Term:
    return spread(Constant(value, _like(type_, ())), type_)


def spread(term: Term, type_: Type) -> Term:
    """Broadcast to the shape of `type_`."""
    if not isinstance(type_, TensorType) or shape_of(term) == type_.shape:
        return term
    return Apply("broadcast_to", (unspread(term), *(Constant(size, INT) for size in type_.shape)), type_)


def unspread(term: Term) -> Term:
    return (operands(term, "broadcast_to") or [term])[0]


def value_of(term: Term) -> Any:
    """The number that it has everywhere, or None."""
    bare = unspread(term)
    return bare.value if isinstance(bare, Constant) and not isinstance(bare.value, tuple) else None


def _without_broadcasts(term: Apply) -> Apply | None:
    if not any(operands(arg, "broadcast_to") for arg in term.args):
        return None
    bare = _joined(term.op, [*map(unspread, term.args)], term.type)
    return bare if None not in shape_of(term) or shape_of(bare) == shape_of(term) else None


# Sums and products


def _summands(term: Term) -> list[Term]:
    if args := operands(term, "sub"):
        return [*_summands(args[0]), negative(args[1])]
    return [each for arg in operands(term, "add") for each in _summands(arg)] or [term]


def total(terms: Iterable[Term], type_: Type) -> Term:
    """Their sum, which is a zero of `type_` if there are none."""
    if not isinstance(type_, TensorType) and dtype_of(Constant(0, type_)) is None:
        lists = [term for term in terms if value_of(term) != 0] or [Constant(0, type_)]
        return functools.reduce(lambda a, b: Apply("add", (a, b), type_), lists)
    scales: dict[tuple[tuple[Term, int], ...], Scale] = {}
    for summand in (each for term in terms for each in _summands(unspread(term))):
        scale, powers = factors_of(summand)
        key = tuple(powers.items())
        scales[key] = _rounded(scales.get(key, 0) + scale)
    parts = [_product(scale, dict(key), type_) for key, scale in scales.items() if scale]
    if not parts:
        return number(0, type_)
    return spread(functools.reduce(lambda a, b: _joined("add", (a, b), type_), parts), type_)


def negative(term: Term) -> Term:
    return make("neg", [term], term.type)


def times(a: Term, b: Term) -> Term:
    return make("mul", [a, b], _joined("mul", [a, b], a.type if shape_of(a) else b.type).type)


def _rounded(scale: Scale) -> Scale:
    """3 * 0.1 is to be 0.3."""
    return scale if isinstance(scale, Fraction) else _as_scale(float(f"{scale:.15g}"))


def _as_scale(value: float) -> Scale:
    return Fraction(int(value)) if abs(value) < 1e9 and value == int(value) else value


def factors_of(term: Term) -> tuple[Scale, dict[Term, int]]:
    """It is this number, times each of these terms to its power."""
    scale: Scale = Fraction(1)
    powers: dict[Term, int] = {}

    def gather(term: Term, power: int) -> None:
        nonlocal scale
        value = term.value if isinstance(term, Constant) else None
        is_number = isinstance(value, int | float) and math.isfinite(value)
        if is_number and value is not None and (power == 1 or 1e-9 < abs(value) < 1e9 and abs(power) < 9):
            if power < 0 and not isinstance(_as_scale(value), Fraction):  # x / 0.3 stays so
                powers[term] = powers.get(term, 0) + power
            else:
                scale = _rounded(scale * _as_scale(value) ** power)
        elif args := operands(term, "neg"):
            scale = -scale if power % 2 else scale
            gather(args[0], power)
        elif (args := operands(term, "mul", "div")) and not is_truth(term):
            gather(args[0], power)
            gather(args[1], -power if operands(term, "div") else power)
        elif (args := operands(term, "pow")) and isinstance(args[1], Constant) and args[1].value in _POWERS:
            gather(args[0], power * int(args[1].value.real))
        else:
            powers[term] = powers.get(term, 0) + power

    gather(term, 1)
    return scale, {factor: power for factor, power in powers.items() if power}


_POWERS = frozenset(range(-99, 100))


def _place(factor: Term) -> tuple[bool, int]:
    """Scalars come before tensors, and names before brackets and functions: `2 a x (1 - y) cos h`."""
    is_name = not isinstance(factor, Apply) or factor.op in ("getitem", "transpose", "pass", "reshape")
    return bool(shape_of(factor)), 0 if is_name else 1 if operands(factor, "add") else 2


def _product(scale: Scale, powers: Mapping[Term, int], type_: Type) -> Term:
    scalar = _like(type_, ())
    if not scale:
        return Constant(0, scalar)

    def side(sign: int, first: Any) -> list[Term]:
        raised = [
            factor if abs(power) == 1 else _joined("pow", [factor, Constant(abs(power), scalar)], type_)
            for factor, power in sorted(powers.items(), key=lambda pair: _place(pair[0]))
            if power * sign > 0
        ]
        return [*([] if first == 1 else [Constant(first, scalar)]), *raised]

    def multiplied(factors: list[Term]) -> Term:
        return functools.reduce(lambda a, b: _joined("mul", (a, b), type_), factors or [Constant(1, scalar)])

    top, bottom = abs(scale).as_integer_ratio() if isinstance(scale, Fraction) else (abs(scale), 1)
    made = multiplied(side(1, top))
    if below := side(-1, bottom):
        made = _joined("div", [made, multiplied(below)], type_)
    if scale < 0 and isinstance(made, Constant) and isinstance(made.value, int | float):
        return Constant(-made.value, scalar)
    return _joined("neg", [made], type_) if scale < 0 else made


# Conditions


def negation(condition: Term) -> Term:
    return make("logical_not", [condition], condition.type)


def cases(condition: Term, then: Term, otherwise: Term, type_: Type) -> Term:
    return make("cases", [condition, then, otherwise], type_)


def assuming(term: Term, facts: Sequence[Term]) -> Term:
    """What it is where these scalar conditions hold."""
    if not facts or not isinstance(term, Apply):
        return term
    if args := operands(term, "cases", "where"):
        if args[0] in facts or negation(args[0]) in facts:
            return spread(assuming(args[1 if args[0] in facts else 2], facts), term.type)
    return remade(term, [assuming(arg, facts) for arg in term.args])


def _is_unset(term: Term) -> bool:
    return isinstance(term, Apply) and term.op == "unset"


def _cases(term: Apply) -> Term | None:
    condition, then, otherwise = term.args
    if isinstance(condition, Constant):
        return then if condition.value else otherwise
    if then == otherwise or _is_unset(then) or _is_unset(otherwise):
        return otherwise if _is_unset(then) else then
    if is_truth(term) and not shape_of(term):
        for test, one, other in (condition, then, otherwise), (negation(condition), otherwise, then):
            if isinstance(other, Constant):
                op, test = ("logical_or", negation(test)) if other.value else ("logical_and", test)
                return make(op, [test, one], term.type)
    arms = assuming(then, [condition]), assuming(otherwise, [negation(condition)])
    return dataclasses.replace(term, args=(condition, *arms))


def _where(term: Apply) -> Term | None:
    condition, then, otherwise = term.args
    if (value := value_of(condition)) is not None or then == otherwise:
        return spread(then if value else otherwise, term.type)
    return None


def _not(term: Apply) -> Term | None:
    [arg] = term.args
    if isinstance(arg, Constant) and not shape_of(arg):
        return NO if arg.value else YES
    if isinstance(arg, Apply) and arg.op in _OPPOSITES:
        return dataclasses.replace(arg, op=_OPPOSITES[arg.op])
    return next(iter(operands(arg, "logical_not")), None)


def _connective(term: Apply) -> Term | None:
    neutral = term.op == "logical_and"
    for one, other in term.args, term.args[::-1]:
        if (value := value_of(one)) is not None:
            return spread(other if bool(value) is neutral else one, term.type)
    return term.args[0] if term.args[0] == term.args[1] else None


# Tensors


def transposed(matrix: Term) -> Term:
    return make("transpose", [matrix], _like(matrix.type, shape_of(matrix)[::-1]), {"axes": (1, 0)})


def _filled(term: Apply) -> Term | None:
    """Rearranging a tensor that has one value everywhere gives another."""
    bare = unspread(term.args[0])
    return spread(bare, term.type) if not shape_of(bare) and None not in shape_of(term) else None


def _transpose(term: Apply) -> Term | None:
    [arg], axes = term.args, term.attrs["axes"]
    if list(axes) == sorted(axes):
        return arg
    if isinstance(arg, Apply) and arg.op == "transpose":
        return make(term.op, arg.args, term.type, {"axes": tuple(arg.attrs["axes"][axis] for axis in axes)})
    if (args := operands(arg, "matmul")) and all(len(shape_of(each)) == 2 for each in args):
        return make("matmul", [transposed(args[1]), transposed(args[0])], term.type)
    if args := operands(arg, "outer"):
        return Apply("outer", args[::-1], term.type)
    return _filled(term)


def _reshape(term: Apply) -> Term | None:
    arg = (operands(term.args[0], "reshape") or term.args)[0]
    if shape_of(arg) == shape_of(term) and None not in shape_of(term):
        return arg
    return _filled(term) or dataclasses.replace(term, args=(arg, *term.args[1:]))


def _broadcast(term: Apply) -> Term | None:
    return None if None in shape_of(term) else spread(term.args[0], term.type)


def _scalars_outside(term: Apply) -> Term | None:
    """Of a sum or a matrix product, which are linear in each operand."""
    for position, arg in enumerate(term.args):
        scale, powers = factors_of(unspread(arg))
        inside = {factor: power for factor, power in powers.items() if shape_of(factor)}
        if scale != 1 or len(inside) < len(powers):
            outside = {factor: power for factor, power in powers.items() if factor not in inside}
            bare = spread(_product(Fraction(1), inside, arg.type), arg.type)
            rest = remade(term, [*term.args[:position], bare, *term.args[position + 1 :]])
            return spread(times(_product(scale, outside, term.type), rest), term.type)
    return None


def _sum(term: Apply) -> Term | None:
    [arg], axes = term.args, term.attrs["axes"]
    sizes = [shape_of(arg)[axis] for axis in axes]
    if not axes:
        return arg
    if None in shape_of(arg) or is_truth(arg):
        return None
    if not shape_of(bare := unspread(arg)):
        return spread(times(number(math.prod(size or 0 for size in sizes), bare.type), bare), term.type)
    return _scalars_outside(term)


def _over_passes(term: Apply) -> Term | None:
    if args := operands(term.args[0], "neg"):
        return negative(remade(term, args))
    return term.args[0] if value_of(term.args[0]) == 0 else None


def _matmul(term: Apply) -> Term | None:
    left, right = term.args
    if any(None in shape_of(arg) for arg in term.args):
        return None
    if len(shape_of(left)) == 1 and len(shape_of(right)) == 2:  # a vector is a column
        return make("matmul", [transposed(right), left], term.type)
    return _scalars_outside(term)


_SHORTER: dict[str, Callable[[Apply], Term | None]] = {
    "cases": _cases,
    "where": _where,
    "logical_not": _not,
    "logical_and": _connective,
    "logical_or": _connective,
    "transpose": _transpose,
    "reshape": _reshape,
    "getitem": _filled,
    "broadcast_to": _broadcast,
    "conj": lambda term: next(iter(operands(term.args[0], "conj")), None),
    "sum": _sum,
    "matmul": _matmul,
    "over_passes": _over_passes,
}
