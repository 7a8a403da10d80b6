"""Primitives that rearrange or repeat elements. Sizes are operands, so they may be found at run time."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core import promotion
from msnb.core.broadcasting import broadcasts_to, stretched_axes
from msnb.core.data import Array, stretched
from msnb.core.errors import DtypeError, ShapeError
from msnb.core.record import EVERY_OPERAND, NO_GRADIENT, Kind, Op, Trait, each
from msnb.core.rules import batching, factors
from msnb.core.rules.batching import BatchedCall, by_loop
from msnb.core.rules.costs import elements, one_per_operand, shape_of
from msnb.core.rules.factors import Factoring, Makers, axes_of, last, named, without
from msnb.core.tensor import Size, Tensor
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import INT, NumberType, Shape, TensorType, shape_text
from msnb.primitives.accumulation import summed


def sizes(given: Sequence[Any]) -> Shape:
    """The shape that a type rule was given as operands."""
    if any(size != INT and type(size) is not int for size in given):
        raise DtypeError("the sizes in a shape must be integers")
    return tuple(None if isinstance(size, NumberType) else size for size in given)


def with_sizes(x: Any, *shape: Any) -> list[Any]:
    """Prepares a tensor and the sizes that follow it."""
    return promotion.first_as_tensor(
        x, *(size.item() if isinstance(size, Tensor) else size for size in shape)
    )


def normalize_axis(axis: int, rank: int) -> int:
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for a tensor with {rank} dimensions")
    return axis % rank


def _reshape_type(x: TensorType, *given: Any) -> TensorType:
    shape = sizes(given)
    problem = f"cannot reshape {{0}} to {shape_text(shape)}"
    if shape.count(-1) > 1 or any(size is not None and size < -1 for size in shape):
        raise ShapeError(problem, "One size may be -1, and no other may be negative.")
    missing = None
    if x.size is not None and None not in shape:
        rest = math.prod(size for size in shape if size is not None and size != -1)
        missing = x.size // rest if rest and -1 in shape else 1
        if rest * missing != x.size or (not rest and -1 in shape):
            raise ShapeError(problem, f"No shape like that has its {x.size} elements.")
    return TensorType(x.dtype, tuple(missing if size == -1 else size for size in shape))


def _reshape_factors(node: Node, makers: Makers) -> Factoring:
    """Cutting two dimensions makes the same pieces if as many elements come before each, or from each on."""

    def starts(shape: Shape) -> dict[int, set[tuple[str, int]]]:
        sides = {axis: (("before", shape[:axis]), ("from", shape[axis:])) for axis in range(len(shape))}
        return {
            axis: {(side, elements(part)) for side, part in parts if None not in part}
            for axis, parts in sides.items()
            if shape[axis] != 1
        }

    before, after = shape_of(node.inputs[0]), shape_of(node.outputs[0])
    old, new = starts(before), starts(after)
    pairs = {} if 0 in (*before, *after) else {j: i for i in old for j in new if old[i] & new[j]}
    names = [axis if axis in pairs.values() else None for axis in range(len(before))]
    return named(node, [names], [*map(pairs.get, range(len(after)))], linear=(0,))


RESHAPE: Op = Op(
    "reshape",
    Kind.SHAPE,
    _reshape_type,
    lambda x, *shape: x.reshape(shape),
    each(lambda g, out, x, *shape: RESHAPE(g, *x.shape)),
    linear=1,
    view=lambda whole, part, *shape: RESHAPE(part, *whole.shape),
    prepare=with_sizes,
    traits=Trait.RESTRIDES | Trait.SIZED,
    batch=lambda call: call.apply(call.operands[0], call.size, *call.operands[1:]),
    factors=_reshape_factors,
)


def _transpose_type(x: TensorType, *, axes: tuple[int, ...]) -> TensorType:
    if sorted(axes) != list(range(len(x.shape))):
        raise ShapeError(f"cannot transpose {{0}} by {axes}", "The order must name each axis once.")
    return TensorType(x.dtype, tuple(x.shape[axis] for axis in axes))


def _transposed_back(x: Tensor, axes: tuple[int, ...]) -> Any:
    return TRANSPOSE(x, axes=tuple(map(axes.index, range(len(axes)))))


TRANSPOSE: Op = Op(
    "transpose",
    Kind.SHAPE,
    _transpose_type,
    lambda x, axes: x.transpose(axes),
    each(lambda g, out, x, axes: _transposed_back(g, axes)),
    linear=1,
    view=lambda whole, part, axes: _transposed_back(part, axes),
    code="{0}.transpose({axes})",
    traits=Trait.RESTRIDES | Trait.PERMUTES,
    batch=lambda call: call.apply(*call.operands, axes=(0, *(axis + 1 for axis in call.node.attrs["axes"]))),
    factors=lambda node, makers: named(node, [axes_of(node.inputs[0])], node.attrs["axes"], linear=(0,)),
)


def _broadcast_type(x: TensorType, *given: Any) -> TensorType:
    shape = sizes(given)
    if any(size is not None and size < 0 for size in shape) or not broadcasts_to(x.shape, shape):
        raise ShapeError(f"cannot broadcast {{0}} to {shape_text(shape)}")
    return TensorType(x.dtype, shape)


def _broadcast_factors(node: Node, makers: Makers) -> Factoring:
    names = axes_of(node.outputs[0])
    return named(node, [last(names, node.inputs[0])], names)


BROADCAST_TO = Op(
    "broadcast_to",
    Kind.SHAPE,
    _broadcast_type,
    lambda x, *shape: stretched(x, shape),
    each(lambda g, out, x, *shape: g),
    prepare=with_sizes,
    linear=1,
    traits=Trait.RESTRIDES | Trait.SIZED,
    batch=lambda call: call.apply(call.aligned(0, len(call.result_shape)), call.size, *call.operands[1:]),
    factors=_broadcast_factors,
)


def _sum_to_kernel(x: Array, *shape: int) -> Any:
    if not broadcasts_to(shape, x.shape):
        raise ValueError(f"a gradient of shape {x.shape} does not fit an input of shape {shape}")
    return summed(x, stretched_axes(x.shape, shape), False).reshape(shape)


def _batched_sum_to(call: BatchedCall) -> Any:
    """The axes that are summed away come after the batch, so they are kept as ones until the end."""
    x, *shape = call.operands
    return RESHAPE(call.apply(x, call.size, *[1] * (x.ndim - 1 - len(shape)), *shape), call.size, *shape)


def _sum_to_factors(node: Node, makers: Makers) -> Factoring:
    names = axes_of(node.inputs[0])
    found = named(node, [names], last(names, node.outputs[0]))
    return dataclasses.replace(
        found, partial=tuple(f for f in range(len(found.sizes)) if f not in found.result)
    )


SUM_TO = Op(
    "sum_to",
    Kind.OTHER,
    lambda x, *shape: TensorType(x.dtype, sizes(shape)),
    _sum_to_kernel,
    each(lambda g, out, x, *shape: BROADCAST_TO(g, *x.shape)),
    linear=1,
    traits=Trait.SIZED,
    cost=one_per_operand,
    batch=_batched_sum_to,
    factors=_sum_to_factors,
)


def _concat_type(*parts: TensorType, axis: int) -> TensorType:
    shape = list(parts[0].shape)
    if not 0 <= axis < len(shape):
        raise ShapeError(f"cannot join {{0}} along axis {axis}, which it does not have")
    for index, part in enumerate(parts[1:], 1):
        pairs = [pair for each_axis, pair in enumerate(zip(shape, part.shape)) if each_axis != axis]
        if len(part.shape) != len(shape) or any(m != n and None not in (m, n) for m, n in pairs):
            raise ShapeError(
                f"cannot join {{0}} and {{{index}}} along axis {axis}", "All other sizes must agree."
            )
        shape = [n if m is None else m for m, n in zip(shape, part.shape)]
    lengths: list[Any] = [part.shape[axis] for part in parts]
    shape[axis] = None if None in lengths else sum(lengths)
    return TensorType(parts[0].dtype, tuple(shape))


def _concat_gradient(wanted: Sequence[int], g: Tensor, out: Tensor, *parts: Tensor, axis: int) -> list[Any]:
    edges: list[Size] = [0]
    for part in parts:
        edges.append(edges[-1] + part.shape[axis])
    return [g[(slice(None),) * axis + (slice(edges[index], edges[index + 1]),)] for index in wanted]


CONCAT = Op(
    "concat",
    Kind.SHAPE,
    _concat_type,
    lambda *parts, axis: np.concatenate(parts, axis),
    _concat_gradient,
    prepare=promotion.common,
    linear=EVERY_OPERAND,
    batch=batching.along_next_axis,
    factors=factors.along_axis,
)


def _dim_factors(node: Node, makers: Makers) -> Factoring:
    return named(node, [without(axes_of(node.inputs[0]), node.attrs["axis"])], [], skims_first=True)


DIM = Op(
    "dim",
    Kind.SCALAR,
    lambda x, axis: INT,
    lambda x, axis: x.shape[axis],
    NO_GRADIENT,
    code="{0}.shape[{axis}]",
    batch=batching.along_next_axis,
    factors=_dim_factors,
)

# Its count is a Python number. If that differs between examples, so does the shape of the result.
IOTA = Op(
    "iota",
    Kind.OTHER,
    lambda count: TensorType(dtypes.int64.dtype, sizes([count])),
    lambda count: np.arange(count, dtype=np.int64),
    NO_GRADIENT,
    prepare=promotion.unchanged,
    batch=by_loop,
)
