"""Taylor mode: forward mode in which each value carries its first few derivatives along one curve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.compiler.jit import Wrapper
from msnb.compiler.transforms.forward import stacked, value_and_tangents
from msnb.compiler.transforms.jacobians import Call, as_arguments, tangent_for
from msnb.core import dispatch, trees
from msnb.core.broadcasting import full
from msnb.core.gradients import zero_gradient
from msnb.core.modes import Attrs
from msnb.core.record import Op, Trait
from msnb.core.recording import guards_its_own_reads
from msnb.core.rules.forward import Parts, each_alone
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.passes.autodiff.taylor import expanded

__all__ = ["derivative", "jet"]


def _series(
    op: Op, given: Sequence[Parts | None], results: Sequence[Any], operands: Sequence[Any], attrs: Attrs
) -> Sequence[Parts | None]:
    """The Push of Taylor mode. A linear map takes each derivative alone, as a read of a Parameter does."""
    if op.linear or op.refs or max(len(each or ()) for each in given) == 1:
        return each_alone(op, given, results, operands, attrs)
    return (_by_users_rule if Trait.USERS_GRADIENT in op.traits else expanded)(
        op, given, results, operands, attrs
    )


def _by_users_rule(
    op: Op, given: Sequence[Parts | None], results: Sequence[Any], operands: Sequence[Any], attrs: Attrs
) -> list[Parts]:
    """The rule is any program. Derivative n of the results is derivative n - 1 of what that gives."""
    changing = {at: parts for at, parts in enumerate(given) if parts}
    count = len(changing)

    def slopes(primals: list[Any]) -> list[Any]:
        values, tangents = dict(zip(changing, primals)), dict(zip(changing, primals[count:]))
        now = [values.get(at, operand) for at, operand in enumerate(operands)]
        out = tuple(primals[2 * count :])
        found = op.push_forward([*map(tangents.get, range(len(now)))], out, now, attrs)
        return [zero_gradient(y) if slope is None else slope for slope, y in zip(found, out)]

    primals = [*(operands[at] for at in changing), *(parts[0] for parts in changing.values()), *results]
    found: list[Parts] = [*zip(slopes(primals))]
    for order in range(1, len(next(iter(changing.values())))):
        known = [parts[start : start + order] for start in (0, 1) for parts in changing.values()]
        higher = value_and_tangents("rule", slopes, primals, lambda each: each, [*known, *found], _series)[1]
        found = [(*parts, new[-1]) for parts, new in zip(found, higher) if new]
    return found


class _Jet(Wrapper):
    """Its option is the one order that is wanted, along the curve on which every input grows at rate 1."""

    prefix = "jet_"
    options: int | None

    def apply(self, *args: Any, series: Any = None) -> Any:
        call, order = (
            Call(self.function, trees.map_leaves(_as_float, args), range(len(args)), False),
            self.options,
        )
        if order is None:
            given = _series_in(series, call.inputs)
        else:
            given = [tuple(full(x.shape, int(i == 0), x.dtype) for i in range(order)) for x in call.inputs]
        found = call.under(value_and_tangents, given, _series)
        wanted = call.like_result(parts and (parts[-1] if order else stacked(parts, None)) for parts in found)
        return (list(call.result), list(wanted)) if type(wanted) is tuple else (call.result, wanted)


def _as_float(leaf: Any) -> Any:
    is_whole = isinstance(leaf, Tensor | np.ndarray) and not dtypes.is_inexact(leaf.dtype)
    return Tensor(leaf, dtypes.float32) if is_whole else leaf


def _series_in(series: Any, inputs: Sequence[Any]) -> list[Parts]:
    leaves = [*trees.leaves(series)]
    if len(leaves) != len(inputs) or not all(isinstance(leaf, Tensor | np.ndarray) for leaf in leaves):
        raise TypeError(f"`series` must have a Tensor for each of the {len(inputs)} input tensors")
    tensors = [*map(Tensor, leaves)]
    orders = {each._tensor_type.shape[0] if each.ndim else 0 for each in tensors}
    if len(orders) > 1 or not all(orders):
        raise ValueError(
            "the first axis of all of `series` counts the orders, and needs one known size above 0: "
            + ", ".join(map(dispatch.describe, tensors))
        )
    return [
        tuple(tangent_for(x, row, "derivative in `series`") for row in rows)
        for x, rows in zip(inputs, tensors)
    ]


@guards_its_own_reads
def jet(fn: Callable[..., Any], primals: Any, series: Any) -> Any:
    """`fn(*primals)`, and its first n derivatives along a curve, given those of the inputs.

    `series[i]` is an input's derivative number i + 1, and the result's are given in the same way. With
    several results, both parts are lists. Integer inputs are taken as float32.
    """
    return _Jet(fn, None)(*as_arguments(primals), series=series)


@guards_its_own_reads
def derivative(fn: Callable[..., Any], primals: Any, order: int) -> Any:
    """`fn(*primals)`, and its derivative of this order as every element of every input grows at rate 1."""
    if type(order) is not int:
        raise TypeError(f"`order` must be an int, not {dispatch.describe(order)}")
    if order < 1:
        raise ValueError(f"`order` must be 1 or more, not {order}")
    return _Jet(fn, order)(*as_arguments(primals))
