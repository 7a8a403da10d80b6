"""The primitives that only a device's own graph has. The shard pass emits them, after every gradient.

    AllReduce       combines the partial results of a group, and gives each member the total
    ReduceScatter   combines them too, and gives each member only its part of the total
    AllGather       gives each member the shards of all
    AllToAll        gives each member, from each other, the part of its new shard that the other holds
    own_slice       cuts this device's shard out of what it holds. Nothing moves
    as_partial      keeps a tensor on the first device of a group, with zeros on the rest. Nothing moves
    own_position    which piece of a split dimension this device has

`mesh` is the grid of devices, and `over` names the mesh axes along which a group lies. `source` and `target`
give the mesh axes of each dimension before and after. So one graph serves every device.

They need no token: every device runs the nodes in the same order, and a collective is a pure function of
what its group holds.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from msnb.core.data import Array
from msnb.core.promotion import unchanged
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait
from msnb.ir.mesh import (
    Axes,
    Dims,
    Group,
    Mesh,
    group_of,
    overlaps,
    positions,
    shard_shape,
    whole_shape,
)
from msnb.ir.types import INT, TensorType

COMBINE: dict[str, np.ufunc] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
"""How partial results combine. As on one device, NaN wins a max or a min, and booleans add up as `or`."""


class Communicator(Protocol):
    """One device's link to the others. A list has one item for each rank of `group`, in that order."""

    rank: int

    def all_reduce(self, x: Array, group: Group, reduce: str) -> Array:
        """Every member must get the same bits, since they all branch on them."""

    def reduce_scatter(self, parts: Sequence[Array], group: Group, reduce: str) -> Array: ...

    def all_gather(self, x: Array, group: Group) -> Sequence[Array]: ...

    def all_to_all(self, parts: Sequence[Array], group: Group) -> Sequence[Array]:
        """The parts may differ in size, and some may be empty."""


_device: ContextVar[Communicator | None] = ContextVar("device", default=None)


@contextlib.contextmanager
def running_on(device: Communicator) -> Iterator[None]:
    """Meanwhile a device's graph runs, on the evaluator or as generated code, as this device."""
    token = _device.set(device)
    try:
        yield
    finally:
        _device.reset(token)


def _this_device() -> Communicator:
    if (device := _device.get()) is None:
        raise RuntimeError("this is one device's graph, and cannot run without the other devices")
    return device


@dataclass(frozen=True)
class Exchange:
    """What a device sends and how it fits together what arrives, as a tensor goes from layout to layout."""

    mesh: Mesh
    source: Dims
    target: Dims

    def parts(self, x: Array, rank: int, group: Group) -> list[Array]:
        """Of this device's shard `x`, what each member of the group is to have."""
        whole: Any = whole_shape(self.mesh, self.source, x.shape)
        return [x[part] for part in overlaps(self.mesh, self.source, self.target, whole, rank, group)]

    def joined(self, x: Array, rank: int, group: Group, arrived: Sequence[Array]) -> Array:
        """This device's new shard, from the part that each member sent."""
        whole: Any = whole_shape(self.mesh, self.source, x.shape)
        shape: Any = shard_shape(self.mesh, self.target, whole)
        shard, places = (
            np.empty(shape, x.dtype),
            overlaps(self.mesh, self.target, self.source, whole, rank, group),
        )
        for place, part in zip(places, arrived, strict=True):
            if part.size:
                shard[place] = part
        return shard


def _all_reduce(x: Array, mesh: Mesh, over: Axes, reduce: str) -> Array:
    device = _this_device()
    return device.all_reduce(np.asarray(x), group_of(mesh, over, device.rank), reduce)


def _reduce_scatter(x: Array, mesh: Mesh, over: Axes, source: Dims, target: Dims, reduce: str) -> Array:
    device = _this_device()
    group = group_of(mesh, over, device.rank)
    return device.reduce_scatter(Exchange(mesh, source, target).parts(x, device.rank, group), group, reduce)


def _all_gather(x: Array, mesh: Mesh, over: Axes, source: Dims, target: Dims) -> Array:
    device = _this_device()
    group = group_of(mesh, over, device.rank)
    return Exchange(mesh, source, target).joined(x, device.rank, group, device.all_gather(x, group))


def _all_to_all(x: Array, mesh: Mesh, over: Axes, source: Dims, target: Dims) -> Array:
    device, exchange = _this_device(), Exchange(mesh, source, target)
    group = group_of(mesh, over, device.rank)
    arrived = device.all_to_all(exchange.parts(x, device.rank, group), group)
    return exchange.joined(x, device.rank, group, arrived)


def _own_slice(x: Array, mesh: Mesh, source: Dims, target: Dims) -> Array:
    rank = _this_device().rank
    return Exchange(mesh, source, target).parts(x, rank, (rank,))[0]


def _own_position(mesh: Mesh, over: Axes) -> int:
    return positions(mesh, over)[_this_device().rank]


def _as_partial(x: Array, mesh: Mesh, over: Axes) -> Array:
    return np.zeros_like(x) if _own_position(mesh, over) else x


def _same_type(x: TensorType, **_: Any) -> TensorType:
    return x


def _target_type(x: TensorType, *, mesh: Mesh, source: Dims, target: Dims, **_: Any) -> TensorType:
    return TensorType(x.dtype, shard_shape(mesh, target, whole_shape(mesh, source, x.shape)))


ALL_REDUCE = Op("AllReduce", Kind.DEVICE, _same_type, _all_reduce, NO_GRADIENT, traits=Trait.COLLECTIVE)
REDUCE_SCATTER = Op(
    "ReduceScatter", Kind.DEVICE, _target_type, _reduce_scatter, NO_GRADIENT, traits=Trait.COLLECTIVE
)
ALL_GATHER = Op("AllGather", Kind.DEVICE, _target_type, _all_gather, NO_GRADIENT, traits=Trait.COLLECTIVE)
ALL_TO_ALL = Op("AllToAll", Kind.DEVICE, _target_type, _all_to_all, NO_GRADIENT, traits=Trait.COLLECTIVE)
OWN_SLICE = Op("own_slice", Kind.DEVICE, _target_type, _own_slice, NO_GRADIENT, traits=Trait.BY_RANK)
AS_PARTIAL = Op("as_partial", Kind.DEVICE, _same_type, _as_partial, NO_GRADIENT, traits=Trait.BY_RANK)
OWN_POSITION = Op(
    "own_position",
    Kind.DEVICE,
    lambda mesh, over: INT,
    _own_position,
    NO_GRADIENT,
    prepare=unchanged,
    traits=Trait.BY_RANK,
)
