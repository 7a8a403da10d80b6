"""float16 and bfloat16. As on NumPy, each operation works in float32, and its result is rounded."""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.backends.llvm.kernels.loops import mapped
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import View, constant_view
from msnb.backends.llvm.registers.elements import Literal
from msnb.backends.llvm.registers.emitter import Var
from msnb.ir import dtypes


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtypes.float32.dtype if dtypes.is_half(dtype) else dtype


def widened_var(x: Var) -> Var:
    dtype = working_dtype(x.dtype)
    return Literal(x.code, dtype, x.lanes, x.number) if isinstance(x, Literal) else x.to(dtype)


def converted(plan: Plan, view: View, dtype: np.dtype[Any]) -> View:
    """An axis that only repeats its elements stays that way."""
    if view.dtype == dtype:
        return view
    if view.literal is not None:
        return constant_view(view.literal, dtype).stretched(view.shape)
    stored = view.without_repeats
    return mapped(plan, lambda value: value.to(dtype), dtype, stored.shape, stored).stretched(view.shape)


def widened(plan: Plan, operand: Any) -> Any:
    return converted(plan, operand, working_dtype(operand.dtype)) if isinstance(operand, View) else operand
