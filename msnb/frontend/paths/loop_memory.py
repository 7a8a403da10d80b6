"""What a loop inside another settled on the last time that it was compiled.

A loop is compiled until its variables settle, which takes two rounds or more, and each round compiles the
loops inside it again. So the time would double with each level. Here an inner loop starts from its last
answer, which is nearly always right, and then needs one round.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from msnb.core import dispatch, storage
from msnb.core.data import type_of
from msnb.core.operands import Operand, kind_of
from msnb.core.promotion import is_number
from msnb.frontend.objects.places import MISSING, Conflict, Contents, Entry, Place, is_unset
from msnb.frontend.objects.scopes import Scope
from msnb.frontend.paths.slots import ABSENT
from msnb.ir.graph import Region, Value
from msnb.ir.source import Span

if TYPE_CHECKING:
    from msnb.frontend.paths.graph_loops import GraphLoop
    from msnb.frontend.paths.join import Join
    from msnb.frontend.paths.unify import Path


class _Varying(NamedTuple):
    where: Place | str  # a variable's name, since its scope may be a new one in each round
    before: object  # the sort of thing that it held before the loop
    inside: Any  # its type in the loop, or a Conflict
    starts_absent: bool  # the first pass sets it, so the loop needs no value for it


@dataclass
class _Memory:
    settled: list[list[_Varying]] = field(default_factory=list)  # for each way that it has started
    inner: dict[Hashable, _Memory] = field(default_factory=lambda: defaultdict(_Memory))
    met: Counter[Span] = field(default_factory=Counter)  # the loops inside, in this round


class LoopMemory:
    def __init__(self) -> None:
        self.outermost = 0  # when the outermost loop in progress began
        self.current = _Memory()  # that of the innermost one

    @contextlib.contextmanager
    def inside(self, loop: GraphLoop) -> Iterator[None]:
        """An unrolled loop or a function may meet one loop many times in a round. Each time is its own."""
        outer, began = self.current, self.outermost
        outer.met[loop.source] += 1
        self.current = outer.inner[loop.source, outer.met[loop.source]] if began else _Memory()
        self.outermost = began or loop.start
        try:
            yield
        finally:
            self.current, self.outermost = outer, began

    def new_round(self) -> None:
        self.current.met.clear()

    def keep(self, loop: GraphLoop, head: Join) -> None:
        kept: list[_Varying] = []
        for place in head.writes:
            is_lasting = loop.trace.heap.born(place.owner) < self.outermost
            is_variable = type(place) is Entry and isinstance(place.owner, Scope)
            if not is_lasting and not (is_variable and loop.place_named(place.name) == place):
                return
            where = place if is_lasting else place.name
            kept.append(
                _Varying(where, _sort_of(place.get()), head.example_for(place), place in loop.entry.changes)
            )
        if kept and all(each.inside is not MISSING for each in kept):
            others = [each for each in self.current.settled if not _starts_alike(loop, each)]
            self.current.settled = [kept, *others]

    def guess(self, loop: GraphLoop) -> Path | None:
        """A path that brings what the body brought last time, if the loop starts as it did then."""
        settled = next((each for each in self.current.settled if _starts_alike(loop, each)), None)
        if settled is None:
            return None
        changes: dict[Place, Any] = {}
        for each in settled:
            place = _place(loop, each)
            changes[place] = (
                each.inside if isinstance(each.inside, Conflict) else dispatch.wrap(Value(each.inside))
            )
            if isinstance(place, Contents):
                changes[place] = storage.snapshot(changes[place])
            if each.starts_absent:
                loop.entry.changes[place] = ABSENT
        return dataclasses.replace(loop.entry, region=Region(), changes=changes)


def _place(loop: GraphLoop, varying: _Varying) -> Place:
    return loop.place_named(varying.where) if isinstance(varying.where, str) else varying.where


def _starts_alike(loop: GraphLoop, settled: list[_Varying]) -> bool:
    return all(_sort_of(_place(loop, each).get()) == each.before for each in settled)


def _sort_of(value: Any) -> object:
    if is_unset(value):
        return None
    if is_number(value):
        return kind_of(value)
    return value._type if isinstance(value, Operand) else type_of(value)
