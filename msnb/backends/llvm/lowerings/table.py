"""The table of all that has native code, by the name of the operation. Anything else stays with NumPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from msnb.backends.llvm.kernels.loops import new_total, run_loop
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import Sizes, View, new_view
from msnb.backends.llvm.registers.elements import Checked
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import NumberType, RefType, RowType, TensorType, Type


class Form(NamedTuple):
    dtype: np.dtype[Any]
    shape: Sizes


def form_of(type_: Type) -> Form:
    """A Python number is held as a tensor with no axes, and so is a stack: the place of its top frame.

    A Parameter is held as its array.
    """
    if isinstance(type_, RefType):
        type_ = type_.tensor
    if isinstance(type_, RowType):
        type_ = type_.values
    if isinstance(type_, TensorType):
        return Form(type_.dtype, tuple(size or 0 for size in type_.shape))
    return Form(np.dtype(type_.kind if isinstance(type_, NumberType) else np.int64), ())


def _always(node: Node) -> bool:
    return True


@dataclass(frozen=True)
class Lowering:
    """How an operation becomes native code. The three sorts differ in what `function` is given."""

    function: Callable[..., Any]
    applies: Callable[[Node], bool] = _always


@dataclass(frozen=True)
class OnViews(Lowering):
    """`function(plan, out, *views, **attrs)` adds steps, and gives the View of a result of the Form `out`."""

    takes_halves: bool = False  # if not, it is given float32 for a 16-bit float, and its result is rounded


@dataclass(frozen=True)
class InLoop(Lowering):
    """`function(node, *vars)` gives an element, in a register; for a reduction, the one that it takes in.

    Where `checks` holds, it gives a `Checked`.
    """

    checks: Callable[[Node], bool] = field(default=lambda node: False)


@dataclass(frozen=True)
class OnNode(Lowering):
    """`function(translator, node)` gives what stands for each result, if the node has any to give."""

    reads_operands: bool = True  # if not, they may be of any type


LOWERINGS: dict[str, Lowering] = {}
F = TypeVar("F", bound=Callable[..., Any])


def register(lowerings: Mapping[str, Lowering]) -> None:
    if taken := sorted(LOWERINGS.keys() & lowerings):
        raise ValueError(f"there is already a lowering for {', '.join(taken)}")
    LOWERINGS.update(lowerings)


def lowers(name: str, when: Callable[[Node], bool] = _always, takes_halves: bool = False) -> Callable[[F], F]:
    """Registers a function as an `OnViews`."""

    def decorator(function: F) -> F:
        register({name: OnViews(function, when, takes_halves)})
        return function

    return decorator


def gives_floats(node: Node) -> bool:
    return dtypes.is_float(form_of(node.outputs[0].type).dtype)


def checked(plan: Plan, function: Callable[..., Checked], out: Form, *inputs: View) -> View:
    """Like `mapped`, for a function that may find its operands wrong."""
    result, every_axis = new_view(*out), range(len(out.shape))
    is_wrong = new_total("any", bool, out.shape, every_axis, ())
    run_loop(plan, out.shape, function, inputs, [result, is_wrong], every_axis)
    plan.give_up_if(is_wrong.view)
    return result
