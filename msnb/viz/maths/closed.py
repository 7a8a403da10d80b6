"""A small scalar program in closed form: its equations put into each other, and simplified by SymPy.

SymPy can take for ever. So it is given only terms that are small and of low degree, however fast the machine.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import FLAG, FLOAT
from msnb.viz.maths.algebra import assuming, cases, make, negation, rebuilt, total, value_of
from msnb.viz.maths.terms import (
    Apply,
    Constant,
    Equation,
    Statement,
    Term,
    Variable,
    dtype_of,
    is_truth,
    operands,
    shape_of,
    size_of,
    subterms,
)

LARGEST = 150
"""Symbols and operations, in a term with everything put in."""

MOST_CONDITIONS, HIGHEST_DEGREE = 3, 40
MOST_FACTORED, HARDEST_FACTORED, MOST_FOR_IDENTITIES = 40, 40, 12
"""A term with more operations is only collected. So is one whose degree, times its number of different
variables and functions, is higher."""

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add, "mul": operator.mul, "div": operator.truediv, "pow": operator.pow,
    "neg": operator.neg,
}  # fmt: skip
_FUNCTIONS = "exp log sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf".split()


def put_together(statements: Sequence[Statement], wanted: Sequence[Variable]) -> list[Equation]:
    """An equation for each of `wanted` that has only inputs on its right. None unless all are small."""
    known: dict[Variable, Term] = {}
    nodes: dict[Variable, tuple[Node, ...]] = {}
    for each in statements:
        if (
            not isinstance(each, Equation)
            or each.stands_alone
            or not all(map(_is_real_scalar, subterms(each.right)))
        ):
            return []
        known[each.left], nodes[each.left] = rebuilt(each.right, known.get), each.nodes
        if size_of(known[each.left]) > LARGEST:
            return []
    made = [Equation(left, known[left], (), nodes[left]) for left in wanted if left in known]
    terms = [term for each in made for term in subterms(each.right)]
    is_general = any(
        isinstance(term, Apply) and term.op in ("pullback", "pushforward", "call") for term in terms
    )
    return [] if is_general else made


def _is_real_scalar(term: Term) -> bool:
    return not shape_of(term) and (dtype := dtype_of(term)) is not None and not dtypes.is_complex(dtype)


def simplified(term: Term) -> Term:
    """Cases come outermost, and each is simplified alone."""
    term = _with_plain_functions(term)
    conditions = [args[0] for each in subterms(term) if (args := operands(each, "cases", "where"))]
    return term if len(set(conditions)) > MOST_CONDITIONS else _by_cases(term)


def _with_plain_functions(term: Term) -> Term:
    if not isinstance(term, Apply) or term.part is not None:
        return term
    args = [*map(_with_plain_functions, term.args)]
    if term.op in ("stop_gradient", "written"):
        return args[0]
    if term.op == "relu":
        return cases(make("greater", [args[0], Constant(0, FLOAT)], FLAG), args[0], Constant(0, FLOAT), FLOAT)
    return make(term.op, args, term.type, term.attrs)


def _by_cases(term: Term) -> Term:
    conditions = [args[0] for each in subterms(term) if (args := operands(each, "cases", "where"))]
    if not conditions:
        return _Translation().simplest(term)
    condition = min(conditions, key=size_of)  # it has no cases inside it
    then, otherwise = (_by_cases(assuming(term, [side])) for side in (condition, negation(condition)))
    return cases(condition, then, otherwise, term.type)


def _degree(term: Term) -> float:
    """No less than that of its numerator plus that of its denominator, with each function as a variable."""
    if not isinstance(term, Apply):
        return 1
    degrees = [*map(_degree, term.args)]
    if term.op == "pow" and isinstance(power := value_of(term.args[1]), int | float):
        return degrees[0] * max(abs(power), 1)
    has_fractions = term.op == "add" and any(operands(each, "div") for each in subterms(term))
    return sum(degrees) if term.op in ("mul", "div") or has_fractions else max(degrees, default=1)


class _Translation:
    """To SymPy and back. What SymPy is not told the meaning of is a symbol to it."""

    def __init__(self) -> None:
        import sympy

        self.sympy = sympy
        self.symbols: dict[Term, Any] = {}

    def simplest(self, term: Term) -> Term:
        sympy, degree = self.sympy, _degree(term)
        if degree > HIGHEST_DEGREE or is_truth(term):
            return term
        given = self.there(term)
        forms, size = [given, sympy.factor_terms(given)], sympy.count_ops(given)
        atoms = given.atoms(sympy.Symbol, sympy.Function)
        is_exact = not given.has(sympy.Float) and all(abs(each) <= 100 for each in given.atoms(sympy.Number))
        if size <= MOST_FACTORED and degree * len(atoms) <= HARDEST_FACTORED:
            forms += [sympy.expand_mul(given), *([sympy.factor(given)] if is_exact else [])]
            has_angles = given.has(sympy.sin, sympy.cos, sympy.sinh, sympy.cosh)
            if (
                has_angles
                and is_exact
                and size <= MOST_FOR_IDENTITIES
                and max(given.atoms(sympy.Number) | {0}) < 5
            ):
                forms.append(sympy.trigsimp(given))
        try:
            return self.back(min(forms, key=sympy.count_ops))
        except LookupError:  # it has become something that is no real number, such as 1 / 0
            return term

    def there(self, term: Term) -> Any:
        sympy = self.sympy
        if isinstance(term, Constant) and isinstance(term.value, int | float) and math.isfinite(term.value):
            is_simple = abs(term.value) <= 1000 and float(2 * term.value).is_integer()
            return sympy.Rational(int(2 * term.value), 2) if is_simple else sympy.Float(term.value)
        if isinstance(term, Apply) and term.op in (*_ARITHMETIC, *_FUNCTIONS):
            function = _ARITHMETIC.get(term.op) or getattr(sympy, term.op)
            return function(*map(self.there, term.args))
        return self.symbols.setdefault(term, sympy.Symbol(f"x{len(self.symbols):03}"))

    def back(self, form: Any) -> Term:
        if form.is_Symbol:
            return next(term for term, symbol in self.symbols.items() if symbol == form)
        if form.is_Rational:
            return make("div", [Constant(int(form.p), FLOAT), Constant(int(form.q), FLOAT)], FLOAT)
        if form.is_Float or form.is_NumberSymbol:
            return Constant(float(f"{float(form):.15g}"), FLOAT)
        if form.is_Add:
            ordered = sorted(form.as_ordered_terms(), key=lambda each: each.could_extract_minus_sign())
            return total(map(self.back, ordered), FLOAT)
        if form.is_Mul:
            factors = map(self.back, form.as_ordered_factors())
            return functools.reduce(lambda a, b: make("mul", [a, b], FLOAT), factors)
        if form.is_Pow and form.exp.is_negative:
            return make("div", [Constant(1, FLOAT), self.back(form.base**-form.exp)], FLOAT)
        if form.is_Pow and 2 * form.exp == 1:
            return make("sqrt", [self.back(form.base)], FLOAT)
        name = "pow" if form.is_Pow else type(form).__name__
        if name not in ("pow", *_FUNCTIONS):
            raise LookupError(name)
        return make(name, [*map(self.back, form.args)], FLOAT)
