"""Primitives that rearrange elements. Most only change the strides."""

from __future__ import annotations

from msnb.backends.llvm.kernels.loops import copy, reshape
from msnb.backends.llvm.lowerings.table import Form, lowers
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import Sizes, View, common_order, new_view


@lowers("reshape", takes_halves=True)
def _reshape(plan: Plan, out: Form, x: View, *sizes: View) -> View:
    return reshape(plan, x, *out.shape)


@lowers("transpose", takes_halves=True)
def _transpose(plan: Plan, out: Form, x: View, axes: Sizes) -> View:
    return x.transposed(*axes)


@lowers("broadcast_to", takes_halves=True)
def _broadcast(plan: Plan, out: Form, x: View, *sizes: View) -> View:
    return x.stretched(out.shape)


@lowers("concat", takes_halves=True)
def _concat(plan: Plan, out: Form, *parts: View, axis: int) -> View:
    largest = max(parts, key=lambda part: part.size * (part.literal is None))
    result, start = new_view(*out, common_order(largest.shape, parts)), 0
    for part in parts:
        copy(plan, result[(*[slice(None)] * axis, slice(start, start + part.shape[axis]))], part)
        start += part.shape[axis]
    return result
