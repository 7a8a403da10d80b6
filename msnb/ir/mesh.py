"""The grid that devices stand in, and which part of a tensor each one holds.

A mesh has one axis for each prime factor of the number of devices: 8 devices are (2, 2, 2), and 12 are
(2, 2, 3). So any split whose parts divide the devices is a choice of mesh axes. Ranks count through the mesh
with the last axis fastest.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from msnb.ir.types import Shape

Mesh = tuple[int, ...]
Axes = tuple[int, ...]
"""Some axes of a mesh. Where their order matters, the first cuts the largest pieces."""

Dims = tuple[Axes, ...]
"""For each dimension of a tensor, the mesh axes that it is split over."""

Group = tuple[int, ...]
Tile = tuple[slice, ...]


def mesh_of(devices: int) -> Mesh:
    prime = next((p for p in range(2, math.isqrt(devices) + 1) if devices % p == 0), devices)
    return () if devices == 1 else (prime, *mesh_of(devices // prime))


@functools.lru_cache(maxsize=1 << 14)
def count(mesh: Mesh, axes: Axes) -> int:
    """How many pieces these axes cut a dimension into."""
    return math.prod(mesh[axis] for axis in axes)


@functools.lru_cache(maxsize=1024)
def positions(mesh: Mesh, axes: Axes) -> tuple[int, ...]:
    """For each rank, which of those pieces is its own."""
    ranks = np.arange(math.prod(mesh))
    found = np.zeros_like(ranks)
    for axis in axes:
        found = found * mesh[axis] + ranks // math.prod(mesh[axis + 1 :]) % mesh[axis]
    return tuple(found.tolist())


@functools.lru_cache(maxsize=1024)
def groups(mesh: Mesh, over: Axes) -> tuple[Group, ...]:
    """The sets of ranks that differ only along these axes, each in rising order."""
    order = [*(axis for axis in range(len(mesh)) if axis not in over), *sorted(over)]
    ranks = np.arange(math.prod(mesh)).reshape(mesh).transpose(order)
    return tuple(map(tuple, ranks.reshape(-1, count(mesh, over)).tolist()))


def group_of(mesh: Mesh, over: Axes, rank: int) -> Group:
    others = tuple(axis for axis in range(len(mesh)) if axis not in over)
    return groups(mesh, over)[positions(mesh, others)[rank]]


def shard_shape(mesh: Mesh, dims: Dims, whole: Shape) -> Shape:
    return tuple([size and size // count(mesh, axes) for size, axes in zip(whole, dims, strict=True)])


def whole_shape(mesh: Mesh, dims: Dims, shard: Shape) -> Shape:
    return tuple([size and size * count(mesh, axes) for size, axes in zip(shard, dims, strict=True)])


def tile(mesh: Mesh, dims: Dims, whole: Sequence[int], rank: int) -> Tile:
    """The part of a tensor that one device holds."""
    edges = ((size // count(mesh, axes), positions(mesh, axes)[rank]) for size, axes in zip(whole, dims))
    return tuple([slice(length * at, length * (at + 1)) for length, at in edges])


def overlaps(
    mesh: Mesh, own: Dims, others: Dims, whole: Sequence[int], rank: int, group: Group
) -> list[Tile]:
    """For each rank of the group: the part of `rank`'s tile under `own` that it has under `others`.

    Each is counted from the corner of that tile, and may be empty.
    """
    edges = []
    for size, axes, other_axes in zip(whole, own, others):
        cuts = _cuts(size, count(mesh, axes), positions(mesh, axes)[rank], count(mesh, other_axes))
        places = positions(mesh, other_axes)
        edges.append([cuts[places[member]] for member in group])
    return list(zip(*edges))


@functools.lru_cache(maxsize=256)
def _cuts(size: int, pieces: int, at: int, other_pieces: int) -> list[slice]:
    """One of so many pieces of a dimension, as it is shared among those of another split."""
    length, start = size // pieces, size // pieces * at
    ends = [min(max(size // other_pieces * n - start, 0), length) for n in range(other_pieces + 1)]
    return [*map(slice, ends, ends[1:])]
