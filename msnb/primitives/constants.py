"""Running a node at compile time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.ir.graph import Node
from msnb.ir.types import NumberType, TensorType
from msnb.primitives import recording
from msnb.primitives.registry import OPS

MAX_NEW_ELEMENTS = 4096
"""A larger constant is not made from smaller ones: it would cost more to keep than to compute."""


def constant_results(node: Node, operands: Sequence[Any]) -> Sequence[Any] | None:
    """What the node gives for these operands, or None if it has to wait until the graph runs."""
    op = OPS.get(node.op)
    if op is None or op.effect or op.type_rule is None:
        return None
    limit = max([MAX_NEW_ELEMENTS, *(data.size for data in operands if isinstance(data, np.ndarray))])
    for value in node.outputs:
        if not isinstance(value.type, TensorType | NumberType):
            return None
        is_large = isinstance(value.type, TensorType) and (value.type.size or 0) > limit
        if is_large and node.op != "broadcast_to":  # which stores each element only once
            return None
    try:
        with np.errstate(all="ignore"), recording.using(None):
            results = op.run(*operands, **node.attrs)
    except Exception:  # the node may be on a path that never runs; if it does run, it fails then
        return None
    return results if op.several else [results]
