"""How one tensor lies on the devices. `ir/mesh.py` describes the grid that they stand in."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from msnb.core.data import Array
from msnb.ir.mesh import Axes, Dims, Group, Mesh, Tile, count, groups, positions, shard_shape, tile
from msnb.ir.types import TensorType


class Layout(NamedTuple):
    """Along each mesh axis a tensor is split, partial or, if it is neither, replicated."""

    mesh: Mesh
    dims: Dims
    partial: Axes = ()  # the devices along these each hold one term of the tensor, and not the tensor
    reduce: str = ""  # how those terms combine: "sum", "prod", "max" or "min"

    @staticmethod
    def whole(mesh: Mesh, rank: int) -> Layout:
        return Layout(mesh, ((),) * rank)

    @property
    def splits(self) -> tuple[int, ...]:
        """Into how many pieces each dimension is cut, as a strategy says it."""
        return tuple([count(self.mesh, axes) for axes in self.dims])

    @property
    def copies(self) -> int:
        """How many devices hold the very same numbers."""
        return math.prod(self.mesh) // math.prod(self.splits) // count(self.mesh, self.partial)

    def shard_type(self, whole: TensorType) -> TensorType:
        return TensorType(whole.dtype, shard_shape(self.mesh, self.dims, whole.shape))

    def tile(self, shape: Sequence[int], rank: int) -> Tile:
        """The part of a tensor of this shape that one device holds."""
        return tile(self.mesh, self.dims, shape, rank)

    def holders(self) -> dict[tuple[int, ...], Group]:
        """For each tile, by its place in the grid of tiles: the ranks that hold it, or a term of it."""
        unsplit = tuple(axis for axis in range(len(self.mesh)) if all(axis not in dim for dim in self.dims))
        by_place = {
            tuple(positions(self.mesh, axes)[ranks[0]] for axes in self.dims): ranks
            for ranks in groups(self.mesh, unsplit)
        }
        return dict(sorted(by_place.items()))

    def scatter(self, whole: Array) -> list[Array]:
        """Each rank's shard, as a view. Ranks that hold the same tile get the same object."""
        shards = [whole] * math.prod(self.mesh)
        for ranks in self.holders().values() if any(self.dims) else ():
            shard = whole[self.tile(whole.shape, ranks[0])]
            for rank in ranks:
                shards[rank] = shard
        return shards

    def assemble(self, shards: Any) -> Array:
        """The whole tensor, from `shards[rank]`. Only the first holder of each tile is asked."""
        assert not self.partial
        first: Array = shards[0]
        if not any(self.dims):
            return first
        whole = np.empty([size * parts for size, parts in zip(first.shape, self.splits)], first.dtype)
        for rank, *_ in self.holders().values():
            whole[self.tile(whole.shape, rank)] = shards[rank]
        return whole

    def __str__(self) -> str:
        words = [f"split {self.splits}"] if any(self.dims) else []
        if self.partial:
            words.append(f"partial {self.reduce} of {count(self.mesh, self.partial)}")
        if words and self.copies > 1:
            words.append(f"{self.copies} copies")
        return ", ".join(words) or "replicated"
