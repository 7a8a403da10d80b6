"""Runs a generated program in plain Python, with first and second derivatives carried forward in each number.

It imports nothing from msnb, and uses forward mode where msnb uses reverse mode.
"""

import math
import types

import numpy as np

VARIABLES = 4  # x, y, p, q


class Arithmetic:
    def __add__(self, other):
        a, b = jet(self), jet(other)
        return Jet(a.value + b.value, a.slope + b.slope, a.curve + b.curve)

    def __mul__(self, other):
        a, b = jet(self), jet(other)
        cross = np.outer(a.slope, b.slope)
        curve = a.value * b.curve + b.value * a.curve + cross + cross.T
        return Jet(a.value * b.value, a.value * b.slope + b.value * a.slope, curve)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __rsub__(self, other):
        return -self + other

    def __lt__(self, other):
        return jet(self).value < jet(other).value

    def __gt__(self, other):
        return jet(self).value > jet(other).value

    def __str__(self):
        return str(jet(self).value)


class Jet(Arithmetic):
    def __init__(self, value, slope, curve):
        self.value, self.slope, self.curve = value, slope, curve


def variable(value, index):
    return Jet(value, np.eye(VARIABLES)[index], np.zeros((VARIABLES, VARIABLES)))


class State(Arithmetic):
    """A Parameter. Each use reads it afresh, as the same variable; a write keeps only the value."""

    def __init__(self, value, index):
        self.value, self.index = value, index


def jet(thing):
    if isinstance(thing, State):
        return variable(thing.value, thing.index)
    return (
        thing if isinstance(thing, Jet) else Jet(thing, np.zeros(VARIABLES), np.zeros((VARIABLES, VARIABLES)))
    )


def smooth(value, first, second):
    def function(x):
        x = jet(x)
        slope = first(x.value)
        return Jet(
            value(x.value), slope * x.slope, slope * x.curve + second(x.value) * np.outer(x.slope, x.slope)
        )

    return function


def _root(v):
    return math.sqrt(v) if v > 0 else math.nan


ops = types.SimpleNamespace(
    sin=smooth(math.sin, math.cos, lambda v: -math.sin(v)),
    tanh=smooth(
        math.tanh, lambda v: 1 - math.tanh(v) ** 2, lambda v: 2 * math.tanh(v) * (math.tanh(v) ** 2 - 1)
    ),
    sqrt=smooth(_root, lambda v: 0.5 / _root(v), lambda v: -0.25 / _root(v) ** 3),
    stack=list,
)


class Base:
    def __init__(self, p, q):
        vars(self).update(p=State(p, 2), q=State(q, 3))

    def __setattr__(self, name, value):
        vars(self)[name].value = jet(value).value


def run(source, x, y, n, p, q):
    """The result as a Jet, the Parameters afterwards, and the lines printed."""
    printed = []
    namespace = {"ops": ops, "Base": Base, "print": lambda *parts: printed.append(" ".join(map(str, parts)))}
    exec(source, namespace)
    net = namespace["Net"](p, q)
    result = jet(net.construct(variable(x, 0), variable(y, 1), n))
    return result, [net.p.value, net.q.value], printed
