"""Constant folding: running a node at compile time, where its record allows that."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core import recording
from msnb.core.data import stored_part
from msnb.core.record import Kind, Op, Trait, has_trait, is_view
from msnb.core.registry import OPS
from msnb.ir.graph import Node
from msnb.ir.types import NumberType, TensorType

MAX_NEW_ELEMENTS = 4096
"""A larger constant is not made from smaller ones: it would cost more to keep than to compute."""


def constant_results(node: Node, operands: Sequence[Any]) -> Sequence[Any] | None:
    """What the node gives for these operands, or None if it has to wait until the graph runs."""
    op = OPS.get(node.op)
    if op is None or op.effect or op.type_rule is None:
        return None
    types = [value.type for value in node.outputs]
    if not all(isinstance(type_, TensorType | NumberType) for type_ in types):
        return None
    stored = [stored_part(data) if isinstance(data, np.ndarray) else data for data in operands]
    shapes = [np.shape(data) for data in stored if isinstance(data, np.ndarray)]
    limit = max([MAX_NEW_ELEMENTS, *map(math.prod, shapes)])
    size = max((type_.size or 0 for type_ in types if isinstance(type_, TensorType)), default=0)
    if size <= limit or _makes_no_elements(node, operands):
        return _run(op, operands, node)
    if op.kind is not Kind.ELEMENTWISE or math.prod(np.broadcast_shapes(*shapes)) > limit:
        return None
    results = _run(op, stored, node)  # each repeated element is worked out once
    full = np.broadcast_shapes(*map(np.shape, operands))
    return results and [np.broadcast_to(result, full) for result in results]


def _makes_no_elements(node: Node, operands: Sequence[Any]) -> bool:
    """A reshape may have to copy what was broadcast, unless all of that is one element."""
    may_copy = has_trait(node, Trait.SIZED) and OPS[node.op].view is not None
    return is_view(node) and not (may_copy and any(operands[0].strides))


def _run(op: Op, operands: Sequence[Any], node: Node) -> Sequence[Any] | None:
    try:
        with np.errstate(all="ignore"), recording.using(None):
            results = op.run(*operands, **node.attrs)
    except Exception:  # the node may be on a path that never runs; if it does run, it fails then
        return None
    return results if op.several else [results]
