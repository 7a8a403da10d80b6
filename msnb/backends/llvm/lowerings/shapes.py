"""Primitives that rearrange elements. Most only change the strides."""

from __future__ import annotations

from msnb.backends.llvm.kernels.loops import copy, reshape
from msnb.backends.llvm.lowerings.table import lowers
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import View, common_order, new_view
from msnb.backends.lowering import Form, Sizes
from msnb.core.record import Kind, Trait, has_trait, is_update, kind_of_node


def order_wanted(plan: Plan) -> Sizes:
    """How the present node's result should lie, so that it is in C's order once it has been transposed.

    A reshape then needs no copy, as when attention's heads are put side by side. Empty if any order will do.
    """
    assert plan.node is not None
    value = plan.node.outputs[0]
    while users := [user for user in plan.users.get(value, ()) if user.inputs[:1] == (value,)]:
        if turned := [user for user in users if has_trait(user, Trait.PERMUTES)]:
            return tuple(turned[0].attrs["axes"])
        if kind_of_node(users[0]) is not Kind.INDEX or not is_update(users[0]):
            break
        value = users[0].outputs[0]  # which lies as this one does
    return ()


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
