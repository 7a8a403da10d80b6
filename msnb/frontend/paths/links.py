"""Views where paths meet.

A view's value goes into a slot like any other tensor's. If every path has the same view of the same base,
but for integer indices, a Link makes the merged tensor a view again. Otherwise all that is known is what it
may share memory with, and `Heap.may_be` refuses a read that a write may or may not have reached.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msnb.core import storage
from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.paths.slots import ABSENT
from msnb.frontend.paths.templates import Keep, Parts, Template

if TYPE_CHECKING:
    from msnb.frontend.paths.join import Join


class Merged(dict[int, Sequence[Any]]):
    """For each slot, the object that each path has for it."""

    @functools.cached_property
    def sharing(self) -> dict[int, list[Tensor]]:
        """The tensors among those, by the id of their base."""
        found = defaultdict(list)
        for tensor in (each for tensors in self.values() for each in tensors if isinstance(each, Tensor)):
            found[id(storage.base_of(tensor))].append(tensor)
        return found


@dataclass
class Link:
    """The tensor in a slot is a view."""

    slot: int
    base: Template
    way: storage.Way
    indices: Template
    holds: Template = field(default_factory=lambda: Keep(True))  # on this run
    is_element: bool = False

    def whole_parameter(self, parts: Parts) -> Parameter | None:
        """The Parameter that the tensor is on this run, if it is one."""
        base = None if self.way else self.base.build(parts)
        return base if isinstance(base, Parameter) and self.holds.build(parts) else None

    def attach(self, parts: Parts) -> None:
        tensor, base = parts.slots[self.slot], self.base.build(parts)
        is_another = isinstance(base, Tensor) and base is not tensor  # a caller may have passed a NumPy array
        if is_another and self.holds.build(parts):
            storage.link(tensor, base, storage.steps_on(self.way, self.indices.build(parts)))
            if self.is_element:
                storage.view_to_element(tensor)


def links_in(join: Join, merged: Merged) -> list[Link]:
    found = (_link(join, merged, slot) for slot in merged)
    return [link for link in found if link is not None]


def _link(join: Join, merged: Merged, slot: int) -> Link | None:
    tensors = merged[slot]
    present = [each for each in tensors if each is not ABSENT]
    # A tensor of the caller's that is handed back is still that tensor. A Parameter has been read.
    is_callers_own = (
        len(tensors) == 1 and join.is_callers(present[0]) and not isinstance(present[0], Parameter)
    )
    is_element = join.ends_a_call and not is_callers_own and storage.picked_from(present[0]) is not None
    if is_element:
        tensors = present = [storage.element_as_view(present[0])]
    if not is_callers_own and not all(storage.is_view(each) for each in present):
        return None
    routes = [ABSENT if each is ABSENT else storage.way_to(each) for each in tensors]
    ways = [route[0] for route in routes if route is not ABSENT]
    bases = [ABSENT if each is ABSENT else storage.base_of(each) for each in tensors]
    is_one_older = all(
        join.is_older(base) and base is storage.base_of(present[0]) for base in bases if base is not ABSENT
    )
    is_worth_carrying = join.has_merged(bases) or any(
        not join.is_older(storage.base_of(each)) and _overlaps_another(merged, each) for each in present
    )
    if any(way != ways[0] for way in ways) or not (is_one_older or is_worth_carrying):
        return None
    templates = join.exactly(bases, [ABSENT if route is ABSENT else route[1] for route in routes])
    return Link(slot, templates[0], ways[0], templates[1], is_element=is_element) if templates else None


def _overlaps_another(merged: Merged, view: Tensor) -> bool:
    base = storage.base_of(view)
    return any(other is not view and storage.overlap(view, other) for other in merged.sharing[id(base)])


def storage_shared_by(join: Join, merged: Merged, tensor: Tensor) -> Tensor:
    """What a write to one path's tensor reaches: its base, unless nothing else can see that any more."""
    base = storage.base_of(tensor)
    is_seen = join.is_older(base) or join.heap.has_aliases(base) or _overlaps_another(merged, tensor)
    return base if is_seen else tensor
