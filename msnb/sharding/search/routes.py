"""The cheapest way from one layout to another.

A route first makes the tensor smaller where that is free (a slice) or must be paid for anyway (a
ReduceScatter), then reduces what is still partial, and last fetches whatever a device lacks, in one step.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from msnb.core.record import Trait
from msnb.core.rules.costs import elements
from msnb.ir.mesh import Axes, Dims, count, positions
from msnb.ir.types import Shape
from msnb.primitives import OPS
from msnb.sharding.layouts import Layout
from msnb.sharding.search import costs


class Hop(NamedTuple):
    op: str  # a primitive of `primitives/collectives.py`
    before: Layout
    after: Layout
    over: Axes = ()  # the mesh axes along which its groups lie
    received: float = 0  # the share of the whole tensor that the busiest device receives

    @property
    def is_collective(self) -> bool:
        return Trait.COLLECTIVE in OPS[self.op].traits

    @property
    def reduces(self) -> bool:
        """Whether it combines partial results."""
        return len(self.after.partial) < len(self.before.partial)

    @property
    def attrs(self) -> dict[str, Any]:
        """Those of its node."""
        attrs: dict[str, Any] = {"mesh": self.before.mesh, **({"over": self.over} if self.over else {})}
        if self.before.dims != self.after.dims:
            attrs |= {"source": self.before.dims, "target": self.after.dims}
        return attrs | {"reduce": self.before.reduce} if self.reduces else attrs

    def time(self, nbytes: int) -> int:
        return costs.LATENCY + round(self.received * nbytes * costs.NETWORK_BYTE) if self.received else 0


def _is_prefix(first: Axes, second: Axes) -> bool:
    """Whether splitting by `second` only cuts the pieces of `first` smaller."""
    return second[: len(first)] == first


def _share(layout: Layout) -> float:
    return 1 / count(layout.mesh, sum(layout.dims, ()))


def _without(axes: Axes, others: Axes) -> Axes:
    return tuple([axis for axis in axes if axis not in others])


def _cut_towards(dims: Dims, target: Dims, usable: Axes) -> Dims:
    """Each dimension, cut further as the target has it, for as long as that takes only `usable` axes."""
    result = []
    for own, wanted in zip(dims, target):
        if _is_prefix(own, wanted):
            while len(own) < len(wanted) and wanted[len(own)] in usable:
                own = wanted[: len(own) + 1]
        result.append(own)
    return tuple(result)


def _sliced(layout: Layout, target: Dims) -> list[Hop]:
    unused = _without(tuple(range(len(layout.mesh))), sum(layout.dims, layout.partial))
    dims = _cut_towards(layout.dims, target, unused)
    return [Hop("own_slice", layout, layout._replace(dims=dims))] if dims != layout.dims else []


def _reduced(layout: Layout, dims: Dims, over: Axes) -> Hop:
    left = _without(layout.partial, over)
    after = Layout(layout.mesh, dims, left, layout.reduce if left else "")
    others = count(layout.mesh, over) - 1
    if dims != layout.dims:
        return Hop("ReduceScatter", layout, after, over, others * _share(after))
    return Hop("AllReduce", layout, after, over, 2 * others / (others + 1) * _share(after))


def _fetched(layout: Layout, target: Dims) -> Hop:
    after, over, shared = layout._replace(dims=target), list[int](), 1.0
    for own, wanted in zip(layout.dims, target):
        same = next((n for n, pair in enumerate(zip(own, wanted)) if pair[0] != pair[1]), None)
        over += own[len(wanted) if same is None else same :]
        # If neither split refines the other, some device holds nothing of its new shard.
        shared *= 1 / count(layout.mesh, max(own, wanted, key=len)) if same is None else 0
    op = "AllGather" if all(map(_is_prefix, target, layout.dims)) else "AllToAll"
    return Hop(op, layout, after, tuple(sorted(over)), _share(after) - shared)


def _finished(hops: list[Hop], start: Layout, target: Layout) -> list[Hop]:
    """The rest of a route, once all that must be reduced has been."""

    def reached() -> Layout:
        return hops[-1].after if hops else start

    hops = hops + _sliced(reached(), target.dims)
    if reached().dims != target.dims:
        hops.append(_fetched(reached(), target.dims))
    if reached() != target:
        hops.append(Hop("as_partial", reached(), target, _without(target.partial, reached().partial)))
    return hops


def _routes(shape: Shape, start: Layout, target: Layout) -> Iterator[list[Hop]]:
    owed = _without(start.partial, target.partial if start.reduce == target.reduce else ())
    if not owed:
        yield _finished([], start, target)
        return
    hops = _sliced(start, target.dims)
    layout = hops[-1].after if hops else start
    usable = _without(tuple(range(len(start.mesh))), sum(layout.dims, _without(start.partial, owed)))
    dims = _cut_towards(layout.dims, target.dims, usable)
    rest = _without(owed, sum(dims, ()))
    scattered = [*hops, _reduced(layout, dims, _without(owed, rest))] if rest != owed else hops
    if not rest:
        yield _finished(scattered, start, target)
        return
    last = scattered[-1].after if scattered else start
    yield _finished([*scattered, _reduced(last, last.dims, rest)], start, target)
    # If the tensor has to move anyway, it may pay to scatter it in a way that the target does not have.
    for index, (size, own) in enumerate(zip(shape, dims)):
        if size and size % count(start.mesh, own + rest) == 0:
            further = (*dims[:index], own + rest, *dims[index + 1 :])
            yield _finished([*hops, _reduced(layout, further, owed)], start, target)


@functools.lru_cache(maxsize=1 << 16)
def _cheapest(shape: Shape, itemsize: int, start: Layout, target: Layout) -> tuple[int, list[Hop]]:
    nbytes = elements(shape) * itemsize
    priced = ((sum([hop.time(nbytes) for hop in hops]), hops) for hops in _routes(shape, start, target))
    return min(priced, key=lambda pair: pair[0])


def route(shape: Shape, itemsize: int, start: Layout, target: Layout) -> list[Hop]:
    return _cheapest(shape, itemsize, start, target)[1]


def route_time(shape: Shape, itemsize: int, start: Layout, target: Layout) -> int:
    return 0 if start == target else _cheapest(shape, itemsize, start, target)[0]


def nearest(shape: Shape, itemsize: int, held: list[Layout], target: Layout) -> Layout:
    """Of the layouts that a tensor is already held in, the one to start from."""
    return (
        target if target in held else min(held, key=lambda start: route_time(shape, itemsize, start, target))
    )


@functools.lru_cache(maxsize=4096)
def bytes_sent(shape: Shape, itemsize: int, hop: Hop) -> int:
    """By all devices together. Each device of an AllToAll gets what it lacks, which may differ for each."""
    mesh, members = hop.before.mesh, count(hop.before.mesh, hop.over)
    devices, shard = math.prod(mesh), elements(shape) // math.prod(hop.after.splits)
    if hop.reduces and hop.before.dims == hop.after.dims:  # each member gets the whole total
        return devices // members * 2 * (members - 1) * shard * itemsize
    if hop.reduces:
        return devices * (members - 1) * shard * itemsize
    kept = np.ones(devices, object)  # Python's integers, which cannot overflow
    for size, *sides in zip(shape, hop.before.dims, hop.after.dims):
        lengths = [elements((size,)) // count(mesh, axes) for axes in sides]
        starts = [np.array(positions(mesh, axes)) * length for axes, length in zip(sides, lengths)]
        ends = [start + length for start, length in zip(starts, lengths)]
        kept *= np.maximum(np.minimum(*ends) - np.maximum(*starts), 0)
    return int(devices * shard - kept.sum()) * itemsize
