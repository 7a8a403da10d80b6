"""What the planner chooses for. A unit has factors, and its split gives each mesh axis to one or to none."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msnb.core.rules.factors import Factoring
from msnb.ir.graph import Node
from msnb.ir.mesh import Mesh, count
from msnb.ir.strategy import Labels, ShardedCall
from msnb.ir.types import Shape
from msnb.sharding.layouts import Layout
from msnb.sharding.strategies import relabelled

Split = tuple[int | None, ...]
"""For each mesh axis, the factor that it cuts. Along an axis with None, the devices all do the same."""


@dataclass(eq=False)
class Unit:
    """An operator with its backward nodes, a Parameter with its update, an input, or a place.

    A place is where tensors meet that must lie alike: a loop's variable, the result of an `if`, a stack.
    """

    kind: str  # "operator", "parameter", "input" or "place"
    sizes: list[int]  # each factor can be cut into any number of pieces that divides this
    counts: tuple[int, ...] | None = None  # into how many it must be cut, if a strategy was given
    call: ShardedCall | None = None
    first: Step | None = None  # the forward node that it is named after, which may be dead code by now
    steps: list[Step] = field(default_factory=list)


def usable_sizes(sizes: Sequence[int | None], devices: int) -> list[int]:
    """For each size, the most pieces that so many devices can cut it into. An unknown one stays whole."""
    return [math.gcd(size or 1, devices) for size in sizes]


class Port(NamedTuple):
    """How a tensor's layout follows from the split of a unit that makes it or uses it."""

    unit: Unit
    labels: Labels
    partial: tuple[int, ...] = ()
    reduce: str = "sum"
    scatters: Shape = ()  # if given, the tensor's shape: it is not partial, but cut further by those axes

    def layout(self, mesh: Mesh, split: Split) -> Layout:
        layout = _layout(mesh, split, self.labels, self.partial, self.reduce)
        return _scattered(layout, self.scatters) if self.scatters else layout

    def settled(self) -> Port:
        return Port(self.unit, self.labels)


@functools.lru_cache(maxsize=1 << 16)
def _layout(mesh: Mesh, split: Split, labels: Labels, partial: tuple[int, ...], reduce: str) -> Layout:
    used = [(axis, factor) for axis, factor in enumerate(split) if factor is not None]
    dims = tuple([tuple([axis for axis, factor in used if factor == label]) for label in labels])
    over = tuple([axis for axis, factor in used if factor in partial])
    return Layout(mesh, dims, over, reduce if over else "")


def _scattered(layout: Layout, shape: Shape) -> Layout:
    """As one ReduceScatter leaves it or, if the sizes do not allow that, one AllReduce."""
    dims, mesh = list(layout.dims), layout.mesh
    for axis in layout.partial:
        roomy = (at for at, size in enumerate(shape) if size and size % count(mesh, (*dims[at], axis)) == 0)
        if (at := next(roomy, None)) is None:
            return Layout(mesh, layout.dims)
        dims[at] += (axis,)
    return Layout(mesh, tuple(dims))


@dataclass(eq=False)
class Step:
    """A node, as a part of a unit."""

    node: Node
    factoring: Factoring
    unit: Unit
    factors: Labels  # for each factor of the rule, the unit's. None: it is not split
    passed: tuple[int, ...] = ()  # the unit's factors along which a partial sum passes through
    is_follower: bool = False  # a backward node, which has no say in the split

    def __post_init__(self) -> None:
        factoring, unit = self.factoring, self.unit
        own = tuple([factor for factor in relabelled(factoring.partial, self.factors) if factor is not None])
        self.result = Port(
            unit, relabelled(factoring.result, self.factors), own + self.passed, factoring.reduce
        )
        terms = dict.fromkeys(factoring.linear, self.passed) | ({0: own} if factoring.adds_to_first else {})
        self.operands = [
            None if labels is None else Port(unit, relabelled(labels, self.factors), terms.get(index, ()))
            for index, labels in enumerate(factoring.operands)
        ]

    def row_port(self) -> Port:
        """For the numbers, one a row, that the devices of a split row must agree on."""
        assert self.operands[0] is not None
        labels, row = self.operands[0].labels, self.factoring.row
        split = tuple([label for axis, label in enumerate(labels) if axis in row and label is not None])
        return Port(
            self.unit, tuple([None if axis in row else each for axis, each in enumerate(labels)]), split
        )


Choice = dict[Unit, Split]


@functools.lru_cache(maxsize=1 << 16)
def pieces(mesh: Mesh, split: Split, factors: tuple[int | None, ...]) -> int:
    """Into how many pieces the split cuts a tensor that has these factors."""
    return math.prod([size for size, factor in zip(mesh, split) if factor is not None and factor in factors])


def with_axis(mesh: Mesh, sizes: Sequence[int], split: Split, axis: int) -> list[Split]:
    """The splits that differ from this one at most in one mesh axis, starting with itself."""
    found = [split]
    for factor in (None, *range(len(sizes))):
        other = (*split[:axis], factor, *split[axis + 1 :])
        if other != split and (factor is None or sizes[factor] % pieces(mesh, other, (factor,)) == 0):
            found.append(other)
    return found


def all_splits(mesh: Mesh, sizes: Sequence[int], start: Split = ()) -> Iterator[Split]:
    """Those that cut earlier factors by earlier axes come first, as in MindSpore."""
    if len(start) == len(mesh):
        yield start
        return
    for factor in (*range(len(sizes)), None):
        split = (*start, factor)
        if factor is None or sizes[factor] % pieces(mesh, split, (factor,)) == 0:
            yield from all_splits(mesh, sizes, split)


def arrangements(mesh: Mesh, counts: Sequence[int], start: Split = ()) -> Iterator[Split]:
    """The splits that cut each factor into exactly so many pieces. They differ in which device has which."""
    missing = [wanted // pieces(mesh, start, (factor,)) for factor, wanted in enumerate(counts)]
    if math.prod(mesh[len(start) :]) % math.prod(missing):
        return
    if len(start) == len(mesh):
        yield start
        return
    for factor in (*(f for f, more in enumerate(missing) if more % mesh[len(start)] == 0), None):
        yield from arrangements(mesh, counts, (*start, factor))


def extended(mesh: Mesh, sizes: Sequence[int], split: Split, wishes: Sequence[tuple[int, int]]) -> Split:
    """The split, with each wish (mesh axis, factor) that is for a free axis and that the sizes allow."""
    for axis, factor in wishes:
        if split[axis] is None and sizes[factor] % (pieces(mesh, split, (factor,)) * mesh[axis]) == 0:
            split = (*split[:axis], factor, *split[axis + 1 :])
    return split


def filled(mesh: Mesh, sizes: Sequence[int], split: Split) -> Split:
    """The split, with its free axes given to the first factors that can take them."""
    return extended(mesh, sizes, split, [(axis, f) for f in range(len(sizes)) for axis in range(len(mesh))])
