"""A node on one device, for the few primitives that do something else on a shard than on the whole."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msnb.core.registry import OPS
from msnb.core.tensor import Tensor
from msnb.ir.graph import Node
from msnb.ir.mesh import Dims, Mesh


@dataclass(frozen=True)
class Shards:
    """What a `Factoring.on_shards` is given. Like a gradient rule, that is written in primitives."""

    node: Node  # of the whole graph
    operands: list[Any]  # Tensors that stand for this device's shards
    mesh: Mesh
    dims: Dims  # the mesh axes that split each dimension of the first operand
    run: Callable[..., Any]  # records the node itself, on these operands or others
    all_reduce: Callable[[Tensor, str], Tensor]  # among the devices that share a row

    def offset(self, axis: int) -> Any:
        """Where this device's shard of the first operand starts, along an axis."""
        return OPS["own_position"](mesh=self.mesh, over=self.dims[axis]) * self.operands[0].shape[axis]
