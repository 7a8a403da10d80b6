"""The few nodes that do something else on a shard than on the whole. Like gradient rules, these are written
in primitives."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core.rules.factors import Rule, shape_of
from msnb.core.rules.selections import Selection, first_index
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import Shape
from msnb.primitives import OPS, Tensor
from msnb.primitives.collectives import OWN_POSITION
from msnb.primitives.contractions import matrix_transpose
from msnb.primitives.elementwise import EXP, ISNAN, LOG, WHERE
from msnb.primitives.indexing import IN_RANGE
from msnb.primitives.reductions import MAX, SUM
from msnb.primitives.shapes import RESHAPE
from msnb.sharding.layouts import Layout


@dataclass(frozen=True)
class Local:
    """A node on one device. Its operands are Tensors that stand for shards."""

    node: Node
    rule: Rule
    operands: list[Any]
    layout: Layout  # of the first operand
    run: Callable[..., Any]  # records the node itself, on these operands or others
    all_reduce: Callable[[Tensor, str], Tensor]  # among the devices that share a row

    @property
    def shape(self) -> Shape:
        return shape_of(self.node.inputs[0])

    def offset(self, axis: int) -> Any:
        """Where this device's shard of the first operand starts, along an axis."""
        position = OWN_POSITION(mesh=self.layout.mesh, over=self.layout.dims[axis])
        return position * self.operands[0].shape[axis]


def special_case(node: Node, rule: Rule, first: Layout) -> Callable[[Local], Any] | None:
    """None if the node can run on its shards just as it is."""
    if rule.consults and any(first.dims[axis] for axis in rule.row):
        return _softmax if "softmax" in node.op else _position_of_extreme
    if node.op == "matmul_over_rows":
        return _product_over_rows
    if node.op == "AssignRows" and first.dims[0]:
        return _assign_rows
    found = rule.selection
    if found and any(first.dims[axis] for axis in (*found.lookups.values(), *found.counters.values())):
        return _indexed
    return None


def _product_over_rows(local: Local) -> Any:
    a, b = (RESHAPE(each, math.prod(each.shape[:-1]), each.shape[-1]) for each in local.operands)
    return matrix_transpose(a) @ b


def _softmax(local: Local) -> Any:
    [x], row = local.operands, {"axes": local.rule.row, "keepdims": True}
    shifted = x - local.all_reduce(MAX(x, **row), "max")
    weights = EXP(shifted)
    total = local.all_reduce(SUM(weights, **row), "sum")
    return weights / total if local.node.op == "softmax" else shifted - LOG(total)


def _position_of_extreme(local: Local) -> Any:
    """A device that has the extreme gives its position, and any other a larger one. The least wins."""
    [x], axes, extreme = local.operands, local.rule.row, local.node.op.removeprefix("arg")
    own = OPS[extreme](x, axes=axes, keepdims=True)
    has_it = (own == local.all_reduce(own, extreme)) | ISNAN(own)  # as on one device, the first NaN wins
    position = local.run(x) + local.offset(axes[0]) * math.prod(x.shape[axis] for axis in axes[1:])
    return WHERE(RESHAPE(has_it, *position.shape), position, np.iinfo(np.int64).max)


def _own_rows(local: Local, index: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The index, counted from the start of this device's shard; and where it falls inside that."""
    index, size = Tensor(index, dtypes.int64), local.shape[axis]
    assert size is not None
    if "key" in local.node.attrs:  # a subscript may count from the end
        index = WHERE((index < 0) & (index >= -size), index + size, index)
    index = IN_RANGE(index, size, what="index" if "key" in local.node.attrs else "row") - local.offset(axis)
    return index, (index >= 0) & (index < local.operands[0].shape[axis])


def _indexed(local: Local) -> Any:
    """What another device holds is read as zero, and has nothing added to it here."""
    found, operands, start = local.rule.selection, list(local.operands), first_index(local.node)
    assert isinstance(found, Selection)
    for place, axis in found.counters.items():
        if local.layout.dims[axis]:
            operands[start + place] = Tensor(operands[start + place], dtypes.int64) - local.offset(axis)
    is_own = None
    for place, axis in found.lookups.items():
        if local.layout.dims[axis]:
            index, inside = _own_rows(local, operands[start + place], axis)
            operands[start + place] = WHERE(inside, index, 0)
            is_own = inside if is_own is None else is_own & inside
    if is_own is None:
        return local.run(*operands)
    is_own = RESHAPE(is_own, *is_own.shape, *[1] * found.trailing) if found.trailing else is_own
    if local.node.op == "add_at":
        return local.run(operands[0], WHERE(is_own, operands[1], False), *operands[2:])
    return WHERE(is_own, local.run(*operands), False)


def _assign_rows(local: Local) -> Any:
    table, indices, values = local.operands
    index, inside = _own_rows(local, indices, 0)
    return local.run(table, index[inside], values[inside])
