"""Primitives that reduce, and then go over their operand again or act on the total."""

from __future__ import annotations

import functools
import math

import numpy as np

from msnb.backends.llvm.kernels.loops import mapped, new_total, reduce, run_loop
from msnb.backends.llvm.lowerings.table import form_of, lowers
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import View, common_order, constant_view, new_view
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.maths import FUNCTIONS
from msnb.backends.lowering import Form, Sizes
from msnb.ir.graph import Node


def counting(shape: Sizes, axes: Sizes) -> View:
    """Numbers the places along some axes, in C's order, and broadcasts along the others."""
    sizes = [size if axis in axes else 1 for axis, size in enumerate(shape)]
    count = np.prod(sizes, dtype=int)
    return constant_view(np.arange(count, dtype=np.int32 if count < 1 << 31 else np.int64).reshape(sizes))


def first_place(plan: Plan, x: View, extremes: View, axes: Sizes) -> View:
    """Where each extreme first is, as `counting` numbers it. Where there is a NaN, that is the extreme."""
    places = counting(x.shape, axes)

    def candidate(value: Var, extreme: Var, place: Var) -> Var:
        return (value.eq(extreme) | value.ne(value)).select(place, np.iinfo(places.dtype).max)

    return reduce(plan, "min", axes, candidate, places.dtype, x, extremes, places)


def _position(name: str, plan: Plan, out: Form, x: View, axes: Sizes, keepdims: bool) -> View:
    places = first_place(plan, x, reduce(plan, name, axes, lambda value: value, x.dtype, x), axes)
    return mapped(plan, lambda place: place.to(out.dtype), *out, places.reshaped(*out.shape))


def _beats_numpy(node: Node) -> bool:
    """This takes two passes. Along long rows NumPy takes one, which wins once they are out of the cache."""
    shape = form_of(node.inputs[0].type).shape
    return math.prod(shape) <= 1 << 16 or len(shape) - 1 not in node.attrs["axes"] or shape[-1] < 64


lowers("argmax", when=_beats_numpy)(functools.partial(_position, "max"))
lowers("argmin", when=_beats_numpy)(functools.partial(_position, "min"))


def _finite_maxima(plan: Plan, x: View, axis: int) -> View:
    """As in the kernels, a row that is all -inf is to have weights of 0."""
    lowest = np.finfo(x.dtype).min
    return reduce(plan, "max", [axis], lambda value: _at_least(lowest, value), x.dtype, x)


def _at_least(least: float, value: Var) -> Var:
    """NaN stays NaN."""
    return (value < least).select(least, value)


@lowers("softmax")
def _softmax(plan: Plan, out: Form, x: View, axis: int) -> View:
    largest = _finite_maxima(plan, x, axis)
    order = common_order(x.shape, [x])
    weights, total = new_view(*out, order), new_total("sum", *out, [axis], order)
    run_loop(
        plan, x.shape, lambda a, b: [FUNCTIONS["exp"](a - b)] * 2, [x, largest], [weights, total], [axis]
    )
    return mapped(plan, lambda weight, total: weight / _at_least(1, total), *out, weights, total.view)


@lowers("log_softmax")
def _log_softmax(plan: Plan, out: Form, x: View, axis: int) -> View:
    largest = _finite_maxima(plan, x, axis)
    total = reduce(plan, "sum", [axis], lambda a, b: FUNCTIONS["exp"](a - b), x.dtype, x, largest)
    log_total = mapped(plan, lambda whole: FUNCTIONS["log"](_at_least(1, whole)), x.dtype, total.shape, total)
    return mapped(plan, lambda a, b, c: a - b - c, *out, x, largest, log_total)


@lowers("required")
def _required(plan: Plan, out: Form, x: View, condition: View, message: str) -> View:
    every_axis = range(len(condition.shape))
    plan.give_up_if(reduce(plan, "any", every_axis, lambda holds: holds.eq(0), bool, condition))
    return x
