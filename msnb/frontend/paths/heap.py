"""A journal of every change that compiled code makes, so that each path can start from the same state.

Changes are made to the real objects, and noted in the top layer of the journal. To follow one arm of an
`if`, the front end opens a layer, runs the arm, takes its changes, and undoes them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from msnb.core import storage
from msnb.core.growing import Growing, growing_in
from msnb.core.operands import Operand, value_in
from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.guards.guards import Watcher
from msnb.frontend.objects.origins import ATOMS, CONTAINERS, is_plain_object, items_in, origin_of, viewed_by
from msnb.frontend.objects.places import (
    MISSING,
    Attribute,
    ClosureCell,
    Conflict,
    Contents,
    Entry,
    Note,
    Place,
    Successor,
    attribute_names,
    same,
)
from msnb.frontend.paths.guises import Guises
from msnb.ir.callers import Origin
from msnb.ir.graph import tick
from msnb.ir.source import Span

if TYPE_CHECKING:
    from msnb.frontend.paths.ties import Sharing

TIED = "<tied>"
"""The name of the Note that a tensor has Ties."""

PROGRESS = "<progress>"
"""The name of the Note of how far an iterator has got."""


class MayBeChanged(Conflict):
    """A change in place reaches this object on some runs only."""


class Heap:
    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher
        self.layers: list[dict[Place, Any]] = [{}]  # what each place held before the layer first changed it
        self.lines: dict[tuple[Place, int], Span] = {}  # where a place was given the object with this id
        self.holders: dict[int, dict[Place, None]] = defaultdict(dict)  # those given the array with this id
        self.successors: dict[int, Any] = {}  # by the id of an array, the proxy that has taken its place
        self.spoiled: dict[int, Conflict] = {}  # objects whose contents cannot be known any more
        self.namespaces: set[int] = set()  # the ids of the dicts that `vars` has given
        self.outside_bases: set[int] = set()  # the ids of the arrays that those from outside are views of
        self.has_growing_lists = False  # until then, nothing need look out for one
        self.guises = Guises()
        self.makes_ties = False
        self.sharing: dict[int, Sharing] = {}  # by id, for each tensor that was merged while it did
        self.tied: dict[int, Tensor] = {}  # those of them that the path being followed has, oldest first
        self._births: dict[int, tuple[int, Any]] = {}
        self._names: dict[int, dict[str, None]] = defaultdict(dict)
        self._made_from: dict[int, list[Any]] = {}
        self._made_into: dict[int, list[Any]] = defaultdict(list)
        self._progress: dict[int, Any] = {}
        self._true_progress: dict[int, Any] = {}

    # Reading and writing

    def read(self, place: Place) -> Any:
        value = place.get()
        self.guard(place, value)
        return value

    def guard(self, place: Place, value: Any) -> None:
        """If `value` is what a place outside held at the start, it must still be there next time."""
        owner = place.owner
        if isinstance(place, ClosureCell) or type(place) is Entry and type(owner) is dict:
            label = place.name
        elif type(place) is Attribute and self.watcher.is_outside(owner):
            label = f"{self.watcher.label(owner)}.{place.name}"
        else:
            return
        if value is self.original(place) and not self.born(value):
            self.watcher.saw(place, value, label)

    def original(self, place: Place) -> Any:
        return next((layer[place] for layer in self.layers if place in layer), place.get())

    def original_attributes(self, thing: Any) -> dict[str, Any]:
        is_ours = origin_of(type(thing)) is Origin.LIBRARY or isinstance(thing, Operand)
        names = getattr(thing, "__dict__", ()) if is_ours else attribute_names(thing)
        values = {name: self.original(Attribute(thing, name)) for name in self.names_of(thing, names)}
        return {name: value for name, value in values.items() if value is not MISSING}

    def has_changed(self, thing: Any, depth: int = 8) -> bool:
        """Whether a container, or one inside it, is no longer as the compilation found it."""
        is_container = isinstance(thing, CONTAINERS) and any(
            Contents(thing) in layer for layer in self.layers
        )
        if is_container and not same(self.original(Contents(thing)), Contents(thing).get()):
            return True
        return bool(depth) and any(self.has_changed(item, depth - 1) for _, item in items_in(thing))

    def has_changed_attributes(self, thing: Any) -> bool:
        places = [Attribute(thing, name) for name in self.names_of(thing, ())]
        return is_plain_object(thing) and not all(same(self.original(place), place.get()) for place in places)

    def touch(self, place: Place) -> None:
        """The place may be about to change."""
        if place not in self.layers[-1]:
            self.layers[-1][place] = place.get()
            if isinstance(place, Attribute | Entry):
                self._names[id(place.owner)][place.name] = None

    def write(self, place: Place, value: Any) -> None:
        self.touch(place)
        place.set(value)
        self.note_holder(place, value)

    def note_holder(self, place: Place, value: Any) -> None:
        if type(value) is np.ndarray:
            self.holders[id(value)][place] = None

    def names_of(self, owner: Any, now: Iterable[str]) -> list[str]:
        """The names that an object or a scope has now, or has had on some path."""
        return list({**dict.fromkeys(now), **self._names.get(id(owner), {})})

    # Layers

    def open(self) -> int:
        self.layers.append({})
        return len(self.layers) - 1

    def changes(self, level: int) -> dict[Place, Any]:
        """What the places touched since the layer at `level` was opened hold now."""
        return {place: place.get() for layer in self.layers[level:] for place in layer}

    def has_changed_older(self, level: int, start: int) -> bool:
        """Whether the top layer, at `level`, has changed an object that was there at `start`."""
        before = self.layers[level].items()
        return any(self.born(place.owner) < start and not same(old, place.get()) for place, old in before)

    def has_changed_outside(self, level: int, arguments: Container[int]) -> bool:
        """The same, for what the caller can see."""
        before = self.layers[level].items()
        changed = (
            place.owner for place, old in before if not isinstance(place, Note) and not same(old, place.get())
        )
        return any(not self.born(owner) or id(owner) in arguments for owner in changed)

    def undo(self) -> None:
        for place, value in self.layers.pop().items():
            place.set(value)

    def commit(self) -> None:
        for place, value in self.layers.pop().items():
            self.layers[-1].setdefault(place, value)

    def forget(self, places: Iterable[Place]) -> None:
        """Nothing can reach these places any more."""
        for place in places:
            self.layers[-1].pop(place, None)

    # The age of objects. One that was made on a path belongs to that path alone.

    def notice(self, thing: Any) -> Any:
        """Note the birth of an object, and of those in it, unless it is known already."""
        if type(thing) in ATOMS or id(thing) in self._births or self.watcher.is_outside(thing):
            return thing
        if callable(thing) and hasattr(thing, "__code__") or isinstance(thing, type):
            return thing
        base: Any = storage.base_of(thing) if storage.is_view(thing) else storage.picked_from(thing)
        if type(thing) is np.ndarray and type(thing.base) is np.ndarray:
            base = None if id(thing.base) in self.outside_bases else thing.base
        if base is not None and not isinstance(base, Parameter) and not self.watcher.is_outside(base):
            # The base may never have had a name.
            self._births.setdefault(id(base), (self.born(base) or tick(), base))
        self._births[id(thing)] = tick(), thing
        for _, item in items_in(thing):
            self.notice(item)
        if not isinstance(thing, Operand) and is_plain_object(thing):
            for item in getattr(thing, "__dict__", {}).values():
                self.notice(item)
        return thing

    def knows(self, thing: object) -> bool:
        """Whether `born` is sure of it. A Tensor that has never had a name may be younger than its value."""
        return id(thing) in self._births or self.watcher.is_outside(thing)

    def known_tensors(self) -> list[Tensor]:
        return [thing for _, thing in self._births.values() if isinstance(thing, Tensor)]

    def born(self, thing: Any) -> int:
        """When the object was made; 0 if that was before the compilation."""
        if id(thing) in self._births:
            return self._births[id(thing)][0]
        return value.id if (value := value_in(thing)) else 0

    # Objects that may be one another. After `y = a if c else b`, changing `y` changes `a` on one path only.

    def may_be(self, merged: Any, sources: Iterable[Any]) -> None:
        sources = [source for source in sources if type(source) not in ATOMS]
        self._made_from.setdefault(id(merged), []).extend(sources)
        for source in sources:
            self._made_into[id(source)].append(merged)

    def start_again(self) -> None:
        """For another compilation, in which none of the objects that were merged so far exists."""
        self._made_from.clear()
        self._made_into.clear()

    def tie(self, merged: Tensor, sharing: Sharing) -> None:
        self.sharing[id(merged)] = sharing
        self.may_be(merged, sharing.untracked)
        if sharing.ties:
            self.write(Note(self.tied, merged, TIED), merged)

    def made_from(self, merged: object) -> list[Any]:
        return self._made_from.get(id(merged), [])

    def sources_of(self, things: Iterable[Any]) -> list[Any]:
        """The things, and all that they may have been before paths met."""
        return list(_reachable(things, lambda each: self._made_from.get(id(each), ())))

    def tied_to(self, thing: object) -> list[Any]:
        """The thing, and the bases that its Ties lead to."""
        return list(_reachable([thing], self._bases_of))

    def _bases_of(self, thing: object) -> list[Tensor]:
        return (
            [tie.base for tie in self.sharing[id(thing)].ties.values()] if id(thing) in self.sharing else []
        )

    def aliases(self, thing: Any) -> list[Any]:
        found = _reachable(self.sources_of([thing]), lambda each: self._made_into.get(id(each), ()))
        return [other for other in found if other is not thing]

    def connected(self, things: list[Any]) -> list[Any]:
        """The things, and all that a change to one of them may be passed on to."""
        edges: dict[int, list[Any]] = defaultdict(list)
        for tensor in self.tied.values():
            for base in self._bases_of(tensor):
                edges[id(tensor)] += [base, *self.aliases(base)]
                edges[id(base)] += [tensor, *self.aliases(tensor)]
        return list(_reachable(things, lambda each: edges.get(id(each), ())))

    def has_aliases(self, thing: Any) -> bool:
        return id(thing) in self._made_from or id(thing) in self._made_into

    def spoil_aliases(self, thing: Any, source: Span) -> None:
        """`thing` is being changed in place. Whether those that it may be change too, only the run knows."""
        aliases = self.aliases(thing) if self.has_aliases(thing) else []
        wholes = [whole for whole in map(storage.picked_from, aliases) if whole is not None]
        others = [*aliases, *wholes, *(each for whole in wholes for each in self.aliases(whole))]
        if isinstance(thing, Parameter):  # one that a tensor chose is a reference, and sees the change
            others = [other for other in others if not isinstance(other, Parameter)]
        for other in self.connected(others) if others else ():
            conflict = MayBeChanged(
                f"the {type(other).__name__} used here is changed on only some paths, by line {source.line}",
                "That line changes an object in place, and a tensor decides whether it is this one.\n"
                "Copy it before the change.",
            )
            if isinstance(other, Growing):
                conflict = MayBeChanged(
                    f"line {source.line} changes in place what may be an item of the list used here",
                    "A list that grows in the graph holds values, and would miss the change.\n"
                    "Append a copy, as in `xs.append(x.copy())`, and copy an item before you change it.",
                )
            self.write(self.spoilage(other), conflict)

    def conflict_in(self, thing: Any) -> Conflict | None:
        """Why the contents of an object, or of one that it is a window on, cannot be known."""
        if self.has_growing_lists:
            if isinstance(thing, Growing) or any(map(growing_in, viewed_by(thing))):
                headline = "this takes the items of a list one by one, but a tensor decides how many it has"
                return Conflict(headline, "Use a `for` statement or a list comprehension.")
            if (growing := growing_in(thing)) and id(growing) in self.spoiled:
                return self.spoiled[id(growing)]
        for each in (thing, *viewed_by(thing)) if self.spoiled or self.namespaces else ():
            values = each.values() if id(each) in self.namespaces else [self.spoiled.get(id(each))]
            if conflict := next((value for value in values if isinstance(value, Conflict)), None):
                return conflict
        return self.spoiled.get(id(thing))

    def successor(self, array: Any) -> Successor:
        return Successor(self.successors, array, "<successor>")

    def spoilage(self, thing: Any) -> Note:
        return Note(self.spoiled, thing, "<spoiled>")

    # Iterators. Taking an item cannot be undone, so a path may take one only if no other path has.

    def advance(self, iterator: Any) -> bool:
        progress = Note(self._progress, iterator, PROGRESS)
        if progress.get() is not self._true_progress.get(id(iterator), MISSING):
            return False
        self._true_progress[id(iterator)] = object()
        self.write(progress, self._true_progress[id(iterator)])
        return True

    def has_advanced_an_iterator(self, level: int, born_before: int) -> bool:
        places = self.changes(level)
        return any(place.name == PROGRESS and self.born(place.owner) < born_before for place in places)


def _reachable(start: Iterable[Any], neighbours: Callable[[Any], Iterable[Any]]) -> Iterator[Any]:
    waiting = list(start)
    seen = {id(thing) for thing in waiting}
    while waiting:
        thing = waiting.pop()
        yield thing
        new = {id(other): other for other in neighbours(thing) if id(other) not in seen}
        seen.update(new)
        waiting += new.values()
