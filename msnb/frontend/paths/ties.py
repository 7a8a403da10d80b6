"""Merged tensors that share their storage with another tensor on only some paths.

After `row = x[0] if c else y[1]`, `row` has a value of its own, a Tie to `x` and a Tie to `y`. The graph
carries a flag for each, and `tied_writes.py` uses those to pass a write on. That makes the graph larger, so
it is done only for a program that would otherwise be refused, or that returns such a tensor. Storage that
the paths themselves made has no name to be tied to, and is left to `Heap.may_be`.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from msnb.core import storage
from msnb.core.operands import Number, value_in
from msnb.core.parameter import Parameter
from msnb.core.registry import OPS
from msnb.core.tensor import Tensor
from msnb.frontend.objects.origins import viewed_by
from msnb.frontend.objects.places import same
from msnb.frontend.paths.links import Merged, storage_shared_by
from msnb.frontend.paths.templates import Parts, Template
from msnb.ir.types import BOOL, TensorType

if TYPE_CHECKING:
    from msnb.frontend.paths.join import Join
    from msnb.frontend.paths.unify import Path

MAX_STEPS = 4
"""A loop such as `while ...: r = r[1:]` makes the way longer on each pass, so there has to be an end."""

Flag = bool | Number
Index = int | Number | Tensor


def both(a: Flag, b: Flag) -> Flag:
    return b if a is True else a if b is True else a & b


def either(a: Flag, b: Flag) -> Flag:
    return b if a is False else a if b is False else a | b


@dataclass(frozen=True, eq=False)
class Tie:
    """On a run where this `holds`, a tensor is what the way leads to from `base`."""

    base: Tensor
    holds: Flag = True
    way: storage.Way = ()
    operands: tuple[tuple[Index, ...], ...] = ()

    @property
    def sort(self) -> Hashable:
        """Ties of one sort can share their slots."""
        indices = itertools.chain(*self.operands)
        return id(self.base), self.way, *(each._type if isinstance(each, Tensor) else int for each in indices)

    def then(self, later: Tie) -> Tie:
        """`later` starts from the tensor that this one leads to."""
        holds = both(self.holds, later.holds)
        return Tie(self.base, holds, self.way + later.way, self.operands + later.operands)

    def or_else(self, other: Tie) -> Tie:
        """One Tie for two of a sort, which never hold together."""
        steps = zip(self.operands, other.operands)
        operands = tuple(tuple(_chosen(self.holds, *pair) for pair in zip(*step)) for step in steps)
        return Tie(self.base, either(self.holds, other.holds), self.way, operands)

    def cut(self) -> Tie:
        """For a path on which there is no such Tie."""
        operands = tuple(tuple(map(_placeholder, step)) for step in self.operands)
        return dataclasses.replace(self, holds=False, operands=operands)

    def view(self, like: Tensor) -> Tensor:
        steps = storage.steps_on(self.way, self.operands)
        return storage.unread_view(like, self.base, steps) if self.way else self.base


def _chosen(flag: Flag, a: Any, b: Any) -> Any:
    if same(a, b):
        return a
    return OPS["where"](flag, a, b) if isinstance(a, Tensor) else b + flag * (a - b)


def _placeholder(index: Index) -> Index:
    return Tensor(0, index.dtype) if isinstance(index, Tensor) else index if isinstance(index, int) else 0


@dataclass
class Sharing:
    """All that a tensor may share storage with."""

    ties: dict[Hashable, Tie] = field(default_factory=dict)  # by sort
    untracked: list[Any] = field(default_factory=list)  # what no flag tells of

    def add(self, tie: Tie) -> None:
        if len(tie.way) > MAX_STEPS:
            self.untracked.append(tie.base)
        else:
            self.ties[tie.sort] = self.ties[tie.sort].or_else(tie) if tie.sort in self.ties else tie


@dataclass
class TiedSlot:
    """A Sharing, with its flags and indices taken out as slots."""

    sorts: list[Hashable]
    templates: list[Template]
    models: list[Tie] = field(compare=False)
    untracked: list[Any] = field(compare=False)
    neighbours: set[Hashable] = field(default_factory=set)  # a loop has settled only when these have too

    def build(self, parts: Parts) -> Sharing:
        filled = zip(self.models, (template.build(parts) for template in self.templates))
        ties = (Tie(model.base, holds, model.way, operands) for model, (holds, operands) in filled)
        return Sharing(dict(zip(self.sorts, ties)), self.untracked)


class _OnePath:
    """What the tensors at the end of a path share with those from before the paths parted."""

    def __init__(self, join: Join, merged: Merged, path: Path) -> None:
        self.join, self.merged, self.path = join, merged, path
        self._of_bases: dict[int, Sharing] = {}

    def sharing_of(self, source: object) -> Sharing:
        if isinstance(source, np.ndarray):  # a constant, which no write can be passed on to
            return Sharing(untracked=[source, *viewed_by(source)])
        if not isinstance(source, Tensor):
            return Sharing()
        base, found = storage.base_of(source), Sharing()
        if storage.is_view(source) and not (self._can_be_tied(base) or id(base) in self.join.heap.sharing):
            return Sharing(untracked=[storage_shared_by(self.join, self.merged, source)])
        with self.join.trace.inside(self.path.region):
            self._follow(Tie(base, True, *storage.way_to(source)), found)
        return found

    def _can_be_tied(self, base: Tensor) -> bool:
        if isinstance(base, Parameter):  # under `to_float`, the slot has only a rounded copy
            return value_in(base) is None and storage.computing_in.get() is None
        is_element = storage.picked_from(base) is not None
        return not is_element and self.join.heap.knows(base) and self.join.is_older(base)

    def _follow(self, tie: Tie, found: Sharing) -> None:
        earlier = self._of_base(tie.base)
        found.untracked += earlier.untracked
        for each in earlier.ties.values():
            found.add(each.then(tie))

    def _of_base(self, base: Tensor) -> Sharing:
        if id(base) not in self._of_bases:
            self._of_bases[id(base)] = found = Sharing()
            known = self.join.heap.sharing.get(id(base))
            if self._can_be_tied(base):
                found.add(Tie(base))
                return found
            for tie in known.ties.values() if known else ():
                self._follow(tie, found)
            found.untracked = _distinct([*found.untracked, *[base] * (not known or bool(known.untracked))])
        return self._of_bases[id(base)]


def _distinct(tensors: Sequence[Tensor]) -> list[Tensor]:
    return list({id(each): each for each in tensors}.values())


def ties_in(join: Join, merged: Merged) -> dict[int, TiedSlot]:
    """For each slot that holds a tensor which no Link makes a view."""
    paths, linked = [_OnePath(join, merged, path) for path in join.paths], {link.slot for link in join.links}
    slots = {
        slot: _tied_slot(join, join.slots[slot][0].name, [*map(_OnePath.sharing_of, paths, sources)])
        for slot, sources in merged.items()
        if slot not in linked and isinstance(join.slots[slot][0].type, TensorType)
    }
    reach = {slot: {id(e): e for e in join.heap.sources_of(tied.untracked)} for slot, tied in slots.items()}
    for slot, tied in slots.items():
        tied.neighbours |= {("slot", other) for other in slots if reach[slot].keys() & reach[other].keys()}
        tied.neighbours |= {
            key for key, each in reach[slot].items() if join.heap.knows(each) and join.is_older(each)
        }
    return slots


def _tied_slot(join: Join, name: str | None, on_paths: list[Sharing]) -> TiedSlot:
    tied = TiedSlot([], [], [], _distinct([each for sharing in on_paths for each in sharing.untracked]))
    for sort, model in {sort: tie for sharing in on_paths for sort, tie in sharing.ties.items()}.items():
        ties = [sharing.ties.get(sort) or model.cut() for sharing in on_paths]
        first = len(join.slots)
        if templates := join.exactly([(tie.holds, tie.operands) for tie in ties]):
            for flag, _ in join.slots[first:]:
                flag.name = f"{name or 'value'}_is_shared" if flag.type == BOOL else None
            tied.sorts.append(sort)
            tied.templates += templates
            tied.models.append(model)
        else:
            tied.untracked.append(model.base)
    return tied
