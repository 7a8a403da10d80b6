"""The table of the primitives that have native code, and the rules for shapes and reductions.

A rule is `rule(plan, out, *operands, **attrs)`. It adds steps to the plan, and gives a View of the result,
whose dtype and shape `out` has. Elementwise primitives and plain reductions are in groups.py.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from msnb.backends.llvm.kernels.loops import copy, mapped, new_total, reduce, reshape, run_loop
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import Sizes, View, common_order, constant_view, new_view
from msnb.backends.llvm.registers.elements import Checked
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.maths import FUNCTIONS
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import NumberType, RowType, TensorType, Type


class Form(NamedTuple):
    dtype: np.dtype[Any]
    shape: Sizes


def form_of(type_: Type) -> Form:
    """A Python number is held as a tensor with no axes, and so is a stack: the place of its top frame."""
    if isinstance(type_, RowType):
        type_ = type_.values
    if isinstance(type_, TensorType):
        return Form(type_.dtype, tuple(size or 0 for size in type_.shape))
    return Form(np.dtype(type_.kind if isinstance(type_, NumberType) else np.int64), ())


class Rule(NamedTuple):
    lower: Callable[..., Any]
    applies: Callable[[Node], bool]


RULES: dict[str, Rule] = {}
F = TypeVar("F", bound=Callable[..., Any])


def lowers(*names: str, when: Callable[[Node], bool] = lambda node: True) -> Callable[[F], F]:
    def register(function: F) -> F:
        RULES.update(dict.fromkeys(names, Rule(function, when)))
        return function

    return register


def gives_floats(node: Node) -> bool:
    return dtypes.is_float(form_of(node.outputs[0].type).dtype)


def checked(plan: Plan, function: Callable[..., Checked], out: Form, *inputs: View) -> View:
    """Like `mapped`, for a function that may find its operands wrong."""
    result, every_axis = new_view(*out), range(len(out.shape))
    is_wrong = new_total("any", bool, out.shape, every_axis, ())
    run_loop(plan, out.shape, function, inputs, [result, is_wrong], every_axis)
    plan.give_up_if(is_wrong.view)
    return result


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


@lowers("reshape")
def _reshape(plan: Plan, out: Form, x: View, *sizes: View) -> View:
    return reshape(plan, x, *out.shape)


@lowers("transpose")
def _transpose(plan: Plan, out: Form, x: View, axes: Sizes) -> View:
    return x.transposed(*axes)


@lowers("broadcast_to")
def _broadcast(plan: Plan, out: Form, x: View, *sizes: View) -> View:
    return x.stretched(out.shape)


@lowers("concat")
def _concat(plan: Plan, out: Form, *parts: View, axis: int) -> View:
    largest = max(parts, key=lambda part: part.size * (part.literal is None))
    result, start = new_view(*out, common_order(largest.shape, parts)), 0
    for part in parts:
        copy(plan, result[(*[slice(None)] * axis, slice(start, start + part.shape[axis]))], part)
        start += part.shape[axis]
    return result


def _position(name: str, plan: Plan, out: Form, x: View, axes: Sizes, keepdims: bool) -> View:
    places = first_place(plan, x, reduce(plan, name, axes, lambda value: value, x.dtype, x), axes)
    return mapped(plan, lambda place: place.to(out.dtype), *out, places.reshaped(*out.shape))


def _beats_numpy(node: Node) -> bool:
    """This takes two passes. Along long rows NumPy takes one, which wins once they are out of the cache."""
    shape = form_of(node.inputs[0].type).shape
    return math.prod(shape) <= 1 << 16 or len(shape) - 1 not in node.attrs["axes"] or shape[-1] < 64


lowers("argmax", when=_beats_numpy)(functools.partial(_position, "max"))
lowers("argmin", when=_beats_numpy)(functools.partial(_position, "min"))


@lowers("softmax")
def _softmax(plan: Plan, out: Form, x: View, axis: int) -> View:
    largest = reduce(plan, "max", [axis], lambda value: value, x.dtype, x)
    order = common_order(x.shape, [x])
    weights, total = new_view(*out, order), new_total("sum", *out, [axis], order)
    run_loop(
        plan, x.shape, lambda a, b: [FUNCTIONS["exp"](a - b)] * 2, [x, largest], [weights, total], [axis]
    )
    return mapped(plan, lambda weight, total: weight / total, *out, weights, total.view)


@lowers("log_softmax")
def _log_softmax(plan: Plan, out: Form, x: View, axis: int) -> View:
    largest = reduce(plan, "max", [axis], lambda value: value, x.dtype, x)
    total = reduce(plan, "sum", [axis], lambda a, b: FUNCTIONS["exp"](a - b), x.dtype, x, largest)
    log_total = mapped(plan, FUNCTIONS["log"], x.dtype, total.shape, total)
    return mapped(plan, lambda a, b, c: a - b - c, *out, x, largest, log_total)


@lowers("required")
def _required(plan: Plan, out: Form, x: View, condition: View, message: str) -> View:
    every_axis = range(len(condition.shape))
    plan.give_up_if(reduce(plan, "any", every_axis, lambda holds: holds.eq(0), bool, condition))
    return x
