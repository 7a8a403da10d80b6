"""Python's numbers, in 64 bits. Where Python would answer otherwise, or fail, native code gives up."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb.backends.llvm.kernels.loops import mapped
from msnb.backends.llvm.lowerings.table import checked, gives_floats, lowers
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import View
from msnb.backends.llvm.registers import elements
from msnb.backends.llvm.registers.elements import Checked
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.lowering import EXACT_FLOAT, SAFE_INT, Form
from msnb.ir import dtypes


def number_as(x: Var, dtype: np.dtype[Any]) -> Var | Checked:
    """As `np.array(number, dtype)`, which refuses what does not fit, and takes an int by way of a float."""
    if not dtypes.is_integer(dtype):
        return x.to(np.float64).to(dtype)
    if dtypes.is_float(x.dtype):
        return elements.cast(x, dtype)
    limits, wide = np.iinfo(dtype), x.to(np.int64)
    return Checked(x.to(dtype), (wide < limits.min) | (wide > min(limits.max, 2**63 - 1)))


def _as_whole(function: Callable[..., Any], *operands: Var) -> Checked:
    result = function(*(operand.to(np.int64) for operand in operands))
    if isinstance(result, Checked):
        return result
    if dtypes.is_bool(result.dtype) or function in (operator.and_, operator.or_, operator.xor):
        return Checked(result, result.ne(result))
    estimate = function(*(operand.to(np.float64) for operand in operands))  # it shows an overflow
    return Checked(result, elements.absolute(estimate) >= SAFE_INT)


def _as_floats(function: Callable[..., Any], *operands: Var) -> Checked:
    floats = [operand.to(np.float64) for operand in operands]
    is_wrong = floats[-1].eq(0)
    if function not in (operator.truediv, elements.modulo):
        is_wrong = is_wrong.like(False)
    for operand in operands:
        if dtypes.is_signed_integer(operand.dtype):
            is_wrong |= (operand > EXACT_FLOAT) | (operand < -EXACT_FLOAT)
    return Checked(function(*floats), is_wrong)


def _arithmetic(function: Callable[..., Any], plan: Plan, out: Form, *operands: View) -> View:
    has_floats = dtypes.is_float(out.dtype) or any(dtypes.is_float(each.dtype) for each in operands)
    compute = _as_floats if has_floats else _as_whole

    def body(*values: Var) -> Checked:
        result, is_wrong = compute(function, *values)
        return Checked(result.to(out.dtype), is_wrong)

    return checked(plan, body, out, *operands)


for _name, _function in {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv,
    "mod": elements.modulo, "neg": operator.neg, "abs": elements.absolute, "not": lambda x: x.eq(0),
    "and": operator.and_, "or": operator.or_, "xor": operator.xor, "eq": Var.eq, "ne": Var.ne,
    "lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge,
}.items():  # fmt: skip
    lowers(f"scalar_{_name}")(functools.partial(_arithmetic, _function))  # type: ignore[arg-type]

lowers("scalar_floordiv", when=lambda node: not gives_floats(node))(
    functools.partial(_arithmetic, elements.floor_divide)
)


@lowers("to_number")
def _to_number(plan: Plan, out: Form, x: View, kind: str, by: str | None = None) -> View:
    x = x.reshaped()
    if x.dtype == out.dtype:
        return x
    if kind == "int" and dtypes.is_float(x.dtype):
        return checked(plan, lambda value: Checked(*elements.cast(value, out.dtype)), out, x)  # type: ignore[misc]
    if kind == "int" and x.dtype == np.uint64:
        return checked(plan, lambda value: Checked(value.to(out.dtype), value.to(out.dtype) < 0), out, x)
    return mapped(plan, lambda value: value.to(out.dtype), *out, x)
