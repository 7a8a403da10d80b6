"""The table of all that has native code, by the name of the operation. Anything else stays with NumPy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msnb.backends.llvm.kernels.loops import new_total, run_loop
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import View, new_view
from msnb.backends.llvm.registers.elements import Checked
from msnb.backends.lowering import Form, Lowering, Table, always
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import INT, ListType, NamedType, RowType, Type


def form_of(type_: Type) -> Form:
    """Rows have the form of their values, and a stack is a number: the place of its top frame."""
    if isinstance(type_, RowType):
        return Form.of(type_.values)
    return Form.of(INT if isinstance(type_, NamedType | ListType) else type_)


# The three sorts of lowering differ in what `function` is given.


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


LOWERINGS = Table[Lowering]()
F = TypeVar("F", bound=Callable[..., Any])


def lowers(name: str, when: Callable[[Node], bool] = always, takes_halves: bool = False) -> Callable[[F], F]:
    """Registers a function as an `OnViews`."""

    def decorator(function: F) -> F:
        LOWERINGS.register({name: OnViews(function, when, takes_halves)})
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
