"""Runs a generated program in plain Python, with first and second derivatives carried forward in each number.

It imports nothing from msnb, and uses forward mode where msnb uses reverse mode. A tensor is a NumPy array of
such numbers, so views, broadcasting and NumPy's functions are NumPy's own.
"""

import math
import sys
import types
from dataclasses import dataclass

import numpy as np

VARIABLES = 6  # x, y, the Parameters p and q, and the two elements of the Parameter g
FLAT, STRAIGHT = np.zeros(VARIABLES), np.zeros((VARIABLES, VARIABLES))


@dataclass(eq=False)
class Jet:
    value: float
    slope: np.ndarray
    curve: np.ndarray

    def __add__(self, other):
        other = jet(other)
        return Jet(self.value + other.value, self.slope + other.slope, self.curve + other.curve)

    def __mul__(self, other):
        a, b = self, jet(other)
        cross = a.slope[:, None] * b.slope
        curve = a.value * b.curve + b.value * a.curve + cross + cross.T
        return Jet(a.value * b.value, a.value * b.slope + b.value * a.slope, curve)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __truediv__(self, count):
        return self * (1 / count)

    def __gt__(self, other):
        return self.value > other.value

    def __ge__(self, other):
        return self.value >= other.value

    def through(self, value, first, second):
        """For a function with this value and these derivatives here."""
        return Jet(value, first * self.slope, first * self.curve + second * self.slope[:, None] * self.slope)

    def sin(self):
        return self.through(math.sin(self.value), math.cos(self.value), -math.sin(self.value))

    def cos(self):
        return self.through(math.cos(self.value), -math.sin(self.value), -math.cos(self.value))

    def tanh(self):
        t = math.tanh(self.value)
        return self.through(t, 1 - t * t, 2 * t * (t * t - 1))

    def sqrt(self):
        root = math.sqrt(self.value) if self.value > 0 else math.nan
        return self.through(root, 0.5 / root, -0.25 / root**3)


def jet(number):
    return number if isinstance(number, Jet) else Jet(float(number), FLAT, STRAIGHT)


def variable(value, index):
    return Jet(float(value), np.eye(VARIABLES)[index], STRAIGHT)


def cells_of(thing):
    if isinstance(thing, Tensor):
        return thing.cells
    return np.asarray(np.frompyfunc(jet, 1, 1)(thing), object)


def _operator(ufunc):
    return lambda self, other: ufunc(self, other), lambda self, other: ufunc(other, self)


def _unwrapped(argument):
    if isinstance(argument, list):
        return [*map(_unwrapped, argument)]
    return cells_of(argument) if isinstance(argument, Tensor | float) else argument


class Tensor:
    """Of float64. The programs' tensors of other dtypes have no gradient, and are NumPy's arrays here."""

    def __init__(self, cells, parameter=None, origin=None):
        self.cells = np.asarray(cells, object)
        self.parameter = parameter  # whose storage this is
        self.origin = origin  # for one element: the view that it was copied from

    def __array_ufunc__(self, ufunc, method, *operands):
        result = ufunc(*map(cells_of, operands))
        return result if np.asarray(result).dtype == bool else Tensor(result)

    def __array_function__(self, function, classes, args, kwargs):
        return Tensor(np.array(function(*map(_unwrapped, args), **kwargs), object))

    __add__, __radd__ = _operator(np.add)
    __sub__, __rsub__ = _operator(np.subtract)
    __mul__, __rmul__ = _operator(np.multiply)
    __matmul__, __rmatmul__ = _operator(np.matmul)
    __gt__, __lt__ = _operator(np.greater)

    def sum(self):
        return np.sum(self)

    def __getitem__(self, key):
        if isinstance(self.cells[key], Jet):
            return Tensor(
                self.cells[key], origin=Tensor(self.cells[(*np.index_exp[key], ...)], self.parameter)
            )
        return Tensor(self.cells[key], self.parameter)

    def __iter__(self):
        return (self[index] for index in range(len(self.cells)))

    @property
    def T(self):  # noqa: N802
        return Tensor(self.cells.T, self.parameter)

    def view(self, *shape):
        return Tensor(self.cells.reshape(shape), self.parameter)

    def __setitem__(self, key, value):
        self[key].copy_(value)

    def copy_(self, value):
        self.cells[...] = cells_of(value).copy()
        if self.origin is not None:
            self.origin.copy_(self)
        if self.parameter is not None:
            self.parameter.cut()
        return self

    def add_(self, other):
        return self.copy_(self + other)

    def sub_(self, other):
        return self.copy_(self - other)

    def mul_(self, other):
        return self.copy_(self * other)

    def tolist(self):
        return [each.value for each in self.cells.flat]

    def __str__(self):
        return str(self.cells.item().value)


class Parameter(Tensor):
    def __init__(self, values, first):
        super().__init__(cells_of(values), parameter=self)
        self.first = first
        self.cut()

    def cut(self):
        """A write keeps only the values. Each later read is of the same variables as the earlier ones."""
        for index, value in enumerate(self.tolist()):
            self.cells.flat[index] = variable(value, self.first + index)

    __iadd__, __imul__ = Tensor.add_, Tensor.mul_


ops = types.SimpleNamespace(sin=np.sin, tanh=np.tanh, sqrt=np.sqrt, stack=np.stack)


class Base:
    def __init__(self, p, q, g):
        vars(self).update(p=Parameter(p, 2), q=Parameter(q, 3), g=Parameter(g, 4))

    def __setattr__(self, name, value):
        vars(self)[name].copy_(value)


@dataclass
class Outcome:
    result: Jet
    state: list  # the elements of the Parameters, and then of the arguments u and w, afterwards
    printed: list
    failed_lines: set  # those that raised an exception, which the program then caught
    number_lines: set  # those that ran while `t` was a Python number


def run(source, constants, given):
    printed, failed_lines, number_lines = [], set(), set()

    def watch(frame, event, _):
        if frame.f_code.co_filename != "<oracle>":
            return None
        if event == "exception":
            failed_lines.add(frame.f_lineno)
        if type(frame.f_locals.get("t")) in (int, float):
            number_lines.add(frame.f_lineno)
        return watch

    namespace = {"ops": ops, "np": np, "Base": Base, **constants}
    namespace["print"] = lambda *parts: printed.append(" ".join(map(str, parts)))
    source = source.replace(" t += ", " t = t + ")  # as on a Tensor; the constants here are NumPy's arrays
    exec(compile(source, "<oracle>", "exec"), namespace)
    net, u, w = namespace["Net"](given.p, given.q, given.g), Tensor(cells_of(given.u)), np.array(given.w)
    x, y, tracer = Tensor(variable(given.x, 0)), Tensor(variable(given.y, 1)), sys.gettrace()
    sys.settrace(watch)
    try:
        result = net.construct(x, y, given.n, u, w, np.array(given.z))
    finally:
        sys.settrace(tracer)
    state = [value for each in (net.p, net.q, net.g, u, w) for value in each.tolist()]
    return Outcome(result.cells.item(), state, printed, failed_lines, number_lines)
