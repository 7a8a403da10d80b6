"""Computes what a System's equations say, from the very terms that are typeset.

A variable is computed when it is asked for, from its own equation, so a wrong index or order cannot pass. A
derivative in general notation is taken by finite differences, and no gradient rule is used here.
"""

import itertools

import numpy as np

from msnb.ir.types import ListType, NumberType
from msnb.primitives import OPS, Kind
from msnb.viz.maths.terms import At, Constant, Variable, dtype_of, equations_in, shape_of, variable


def differences(function, point, step=1e-6):
    """The Jacobian, with the axes of `point` last."""
    point = np.asarray(point, float)
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    columns = [(np.asarray(function(point + each)) - function(point - each)) / (2 * step) for each in nudges]
    return np.stack(columns, -1).reshape(np.shape(columns[0]) + point.shape)


def on_lists(term, first, second, *rest):
    """A list is a dict by position, where a gap is zero."""
    match term.op:
        case "add":
            return {at: first.get(at, 0) + second.get(at, 0) for at in first | second}
        case "list_put" | "list_drop":
            return first | {int(second): rest[0] if rest else 0}
        case "list_get":
            return first.get(int(second), 0) + np.zeros(shape_of(term))
        case "list_join":
            return np.stack([first[at] for at in range(second)], term.attrs["axis"])
        case "list_split":
            return dict(enumerate(np.moveaxis(first, term.attrs["axis"], 0)))


class Evaluator:
    def __init__(self, statements, given, functions=None):
        self.equations = {each.left: each.right for each in equations_in(statements)}
        assert len(self.equations) == len(equations_in(statements)), "something is defined twice"
        self.given, self.functions, self.known = given, functions, {}

    def passes(self, loop, now):
        if loop.count:
            return int(self.value(loop.count, now))
        for k in itertools.count():
            if not self.value(loop.condition, now | {loop: k}):
                return k
            if self.value(loop.until, now | {loop: k}):
                return k + 1

    def variable(self, term, now):
        symbol = term.symbol
        now = {loop: now[loop] for loop in symbol.loops if loop in now}
        if symbol.is_state:
            loop = symbol.loops[-1]
            k = {At.FIRST: 0, At.NOW: now.get(loop), At.NEXT: now.get(loop, 0) + 1}.get(term.at)
            now[loop] = self.passes(loop, now) if k is None else k
        if (key := (symbol, *now.values())) not in self.known:
            self.known[key] = self.computed(symbol, now)
        return self.known[key]

    def computed(self, symbol, now):
        at = At.NOW
        if symbol.is_state:
            loop = symbol.loops[-1]
            if symbol.accent == "bar":
                at = At.LAST if now[loop] == self.passes(loop, now) else At.NOW
            else:
                at, now = (At.NEXT, now | {loop: now[loop] - 1}) if now[loop] else (At.FIRST, now)
        if variable(symbol, at) in self.equations:
            return self.value(self.equations[variable(symbol, at)], now)
        if symbol.data is not None:
            return symbol.data
        return self.given[symbol.name, symbol.accent]

    def value(self, term, now=None):
        found = self.unchecked(term, now or {})
        if isinstance(term.type, ListType):
            return found or {}
        if found is None:
            return found
        assert None in shape_of(term) or np.shape(found) == shape_of(term), term
        return np.asarray(found, dtype_of(term))

    def unchecked(self, term, now):
        if isinstance(term, Variable):
            return self.variable(term, now)
        if isinstance(term, Constant):
            return term.value
        match term.op:
            case "cases":
                return self.value(term.args[1 if self.value(term.args[0], now) else 2], now)
            case "pass":
                return now[term.attrs["loop"]]
            case "passes":
                return self.passes(term.attrs["loop"], now)
            case "over_passes":
                loop = term.attrs["loop"]
                each = (self.value(term.args[0], now | {loop: k}) for k in range(self.passes(loop, now)))
                return sum(each, np.zeros(shape_of(term)))
            case "pullback" | "pushforward":
                return self.derivative(term, now)
            case "written":
                return self.value(term.args[0], now)
        return self.applied(term, [self.value(arg, now) for arg in term.args])

    def applied(self, term, args):
        if term.op == "call":
            return self.functions(term, args)
        if any(isinstance(each.type, ListType) for each in (term, *term.args)):
            return on_lists(term, *args)
        if term.op == "outer":
            return np.outer(*args)
        plain = [
            each.item() if isinstance(arg.type, NumberType) else each for arg, each in zip(term.args, args)
        ]
        found = OPS[term.op].kernel(*(args if OPS[term.op].kind is Kind.ELEMENTWISE else plain), **term.attrs)
        return found if term.part is None else found[term.part]

    def derivative(self, term, now):
        (function, vector), at = term.args, term.attrs["position"]
        args, vector = [self.value(arg, now) for arg in function.args], self.value(vector, now)
        jacobian = differences(lambda x: self.applied(function, [*args[:at], x, *args[at + 1 :]]), args[at])
        sides = (vector, jacobian) if term.op == "pullback" else (jacobian, vector)
        return np.tensordot(*sides, vector.ndim)
