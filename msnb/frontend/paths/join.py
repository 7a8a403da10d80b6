"""Where paths meet: one state, made from the states that the paths arrive with.

`unify.py` merges one value. A Join does so for every place that a path has changed, works out what the
results share storage with, and then puts the merged state in place.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msnb.core import dispatch, storage
from msnb.core.operands import Opaque, Operand
from msnb.core.tensor import Tensor
from msnb.frontend.objects import prelude
from msnb.frontend.objects.places import (
    MISSING,
    Attribute,
    Contents,
    Place,
    same,
)
from msnb.frontend.objects.scopes import Scope
from msnb.frontend.paths import lists
from msnb.frontend.paths.guises import Guise
from msnb.frontend.paths.links import Merged, links_in, storage_shared_by
from msnb.frontend.paths.lists import GrowingList
from msnb.frontend.paths.mixed import Mixed
from msnb.frontend.paths.slots import ABSENT, Pending, into_slot
from msnb.frontend.paths.templates import (
    Broken,
    Parts,
    Slot,
    Template,
)
from msnb.frontend.paths.ties import ties_in
from msnb.frontend.paths.trace import Trace
from msnb.frontend.paths.unify import Path, Unifier
from msnb.ir.graph import Value
from msnb.ir.types import FLAG, NumberType, TensorType


class Join(Unifier):
    """Make one while the heap is as it was at `start`, when the paths parted."""

    def __init__(
        self,
        trace: Trace,
        paths: Sequence[Path],
        start: int,
        what: str = "the result",
        reads_tensors: bool = False,  # every tensor in the value gets a slot, and Parameters are read
        arguments: Mapping[int, int] | None = None,  # for the end of the call: see `Trace.arguments`
        copies: bool = False,  # a changed container is rebuilt even if it is older, and views become copies
    ) -> None:
        super().__init__(trace, paths, start, arguments or {}, copies)
        self._is_for_data |= arguments is not None
        self.ends_a_call = self._reads_tensors = reads_tensors
        self.value = self._or_conflict([path.value for path in paths], what, None)
        self._reads_tensors = False
        self.writes: dict[Place, Template] = {}
        for place in dict.fromkeys(place for path in paths for place in path.changes):
            if self.heap.born(place.owner) < start or id(place.owner) in self.arguments:
                self._join_place(place)
        self._name = None
        self.links = [] if copies else links_in(self, self.merged_tensors())
        makes_ties = self.heap.makes_ties and not copies and not reads_tensors
        self.ties = ties_in(self, self.merged_tensors()) if makes_ties else {}
        self.mixed: dict[int, Mixed] = {}  # the slots that hold a stand-in for a number, on some path
        self.parameters: dict[int, Template] = {}  # see `chosen_results.py`
        self.guises = {} if reads_tensors else self._find_guises()
        if not reads_tensors:
            self._find_mixed()

    def has_shape_of(self, other: Join) -> bool:
        shape = operator.attrgetter("value", "writes", "links", "ties", "mixed", "guises")
        return shape(self) == shape(other)

    def _find_guises(self) -> dict[int, frozenset[Guise]]:
        """For the slots that become plain Tensors."""
        return {
            template.index: guises
            for template, sources in self._seen.values()
            if type(template) is Slot and isinstance(template.type, TensorType)
            if (guises := self.heap.guises.among(sources))
        }

    def _find_mixed(self) -> None:
        """Each of them gets a flag, in a slot after all the others."""
        for index, (model, given) in enumerate(list(self.slots)):
            present = [each for each in given if each is not ABSENT]
            if mixed := self.trace.mixtures.joined(model.type, present, _story(model, present)):
                self.mixed[index] = mixed
                self.slots.append((Value(FLAG, f"{model.name or 'value'}_is_no_number"), []))

    def slot_of(self, tensor: Operand) -> int:
        """Which slot a tensor of the only path went into."""
        template = self._seen[(id(tensor),)][0]
        assert isinstance(template, Slot)
        return template.index

    def example_for(self, place: Place) -> Any:
        """The type of what a place holds after the join, or its Conflict. MISSING for anything else."""
        template = self.writes[place]
        return template.type if isinstance(template, Slot) else getattr(template, "conflict", MISSING)

    def new_values(self) -> tuple[Value, ...]:
        values = tuple(model.fresh() for model, _ in self.slots)
        self.trace.mixtures.flags.update(values[len(values) - len(self.mixed) :])
        return values

    def operands(self, path: Path) -> tuple[Value, ...]:
        """What a path puts in the slots. Any conversion is added to the end of its region."""
        index, outer, mixtures = self.paths.index(path), self.trace.source, self.trace.mixtures
        self.trace.source = path.source if path.source.line else outer
        with self.trace.inside(path.region):
            own = [(given[index], model.type) for model, given in self.slots if given]
            own = [(value.make() if isinstance(value, Pending) else value, type_) for value, type_ in own]
            flags = [mixtures.flag_for(own[slot][1], own[slot][0]) for slot in self.mixed]
            if self.ends_a_call:
                own = [(mixtures.handed_back(value), type_) for value, type_ in own]
            with mixtures.resting():
                values = [into_slot(self.trace, value, type_) for value, type_ in own]
        self.trace.source = outer
        return (*values, *flags)

    def install(self, values: Sequence[Value]) -> Any:
        """Make the merged state the current one, with `values` in its slots. Returns the merged value."""
        for (slot, mixed), flag in zip(self.mixed.items(), values[len(values) - len(self.mixed) :]):
            self.trace.mixtures.mark(values[slot], mixed, flag)
        parts = Parts([*map(dispatch.wrap, values)])
        result = self.value.build(parts)
        for place, template in self.writes.items():
            self.heap.write(place, built(place, template, parts))
        for link in self.links:
            link.attach(parts)
        for slot, guises in self.guises.items():
            self.heap.guises.note(parts.slots[slot], guises)
        merged = self.merged_tensors()
        for template, sources in self._seen.values():
            made = template.build(parts)
            self.heap.notice(made)
            if isinstance(template, GrowingList):
                objects = [each for side in template.sides for each in lists.objects_of(side)]
                self.heap.may_be(made[0], lists.with_ties(self.trace, objects))
            elif isinstance(made, Opaque):
                made._examples = _shared_examples([source for source in sources if source is not ABSENT])
            elif isinstance(template, Slot) and template.index in self.ties:
                self.heap.tie(made, self.ties[template.index].build(parts))
            elif not storage.is_view(made):
                shared = (each for source in sources for each in self._shared(source, merged))
                self.heap.may_be(made, [base for each in shared for base in self.heap.tied_to(each)])
        return self.heap.notice(result)

    def growing_lists(self) -> list[GrowingList]:
        return [template for template, _ in self._seen.values() if isinstance(template, GrowingList)]

    # Objects that share memory

    def merged_tensors(self) -> Merged:
        return Merged(
            (template.index, sources)
            for template, sources in self._seen.values()
            if isinstance(template, Slot)
        )

    def _shared(self, source: Any, merged: Merged) -> list[Any]:
        """What a change in place to one path's object would change."""
        if storage.is_view(source):
            return [storage_shared_by(self, merged, source)]
        if isinstance(source, np.ndarray):
            return [source, source.base]
        is_immutable = source is ABSENT or isinstance(source, Operand) and not isinstance(source, Tensor)
        return [] if is_immutable else [source]

    def is_older(self, thing: Any) -> bool:
        """Whether it was there before the paths parted, and so is the same object afterwards."""
        return id(thing) in self.arguments or self.heap.born(thing) < self.start

    def is_callers(self, thing: Any) -> bool:
        is_given = id(thing) in self.arguments or self.trace.watcher.is_outside(thing)
        return isinstance(thing, Tensor) and is_given

    # Places

    def _join_place(self, place: Place) -> None:
        values = [self.read(path, place) for path in self.paths]
        is_outside = self.heap.born(place.owner) == 0 and not isinstance(place, Contents)
        if not is_outside and all(same(value, place.get()) for value in values):
            return
        is_preludes = isinstance(place.owner, Scope) and place.owner.names.globals is vars(prelude)
        self._name = place.name if place.name.isidentifier() and not is_preludes else None
        if isinstance(place, Contents):
            what = self.trace.describe_container(place.owner)
            values = [*map(Tensor._of, values)] if isinstance(place.owner, Tensor) else values
        else:
            what = f"the attribute `{place.name}`" if isinstance(place, Attribute) else f"`{place.name}`"
        template = self._or_conflict(values, what, place)
        if isinstance(template, Broken) and template.conflict is place.get():
            return
        is_spoiled = isinstance(template, Broken) and isinstance(place, Contents)
        self.writes[self.heap.spoilage(place.owner) if is_spoiled else place] = template


def built(place: Place, template: Template, parts: Parts) -> Any:
    """What to put in a place. A Tensor's contents are its data, which a slot holds inside a Tensor."""
    value = template.build(parts)
    return (
        storage.snapshot(value) if isinstance(place, Contents) and isinstance(place.owner, Tensor) else value
    )


def _story(model: Value, given: Sequence[Any]) -> str:
    known = next((repr(each) for each in given if isinstance(each, int | float | complex)), "a Python number")
    first = "an int" if isinstance(model.type, NumberType) else known
    return (
        f"{f'`{model.name}`' if model.name else 'a value'} is {first} on one path and {model.type} on another"
    )


def _shared_examples(objects: Sequence[Opaque]) -> tuple[Any, ...]:
    return (objects[0].examples[0], objects[-1].examples[1]) if all(each.examples for each in objects) else ()
