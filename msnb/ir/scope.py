"""Where in the program a node was made: inside which Cells, functions and composites."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Self

from msnb.ir.source import NOWHERE, Span


class Called(enum.Enum):
    CELL = enum.auto()
    OPTIMIZER = enum.auto()  # a Cell, whose call is applied whole or not at all
    FUNCTION = enum.auto()  # one of the user's
    COMPOSITE = enum.auto()  # an operation that has been decomposed


@dataclass(frozen=True, slots=True)
class Call:
    """One call of something. A layer that is used twice has two, which differ in `uid`."""

    kind: Called
    name: str  # of a Cell: the attribute names that lead to it from its caller, or else its class
    class_name: str  # of a Cell; otherwise the same as `name`
    uid: int
    site: Span = field(default=NOWHERE, compare=False)  # the user's line that made the call

    @property
    def is_cell(self) -> bool:
        return self.kind in (Called.CELL, Called.OPTIMIZER)


class Scope(str):
    """The `calls` that were open, from the outermost in. As text it is the path of Cells: "Net/fc1"."""

    __slots__ = ("calls",)
    calls: tuple[Call, ...]

    def __new__(cls, *calls: Call) -> Self:
        scope = super().__new__(cls, "/".join([call.name for call in calls if call.is_cell]))
        scope.calls = calls
        return scope

    def __reduce__(self) -> tuple[type[Scope], tuple[Call, ...]]:
        return Scope, self.calls

    def within(self, call: Call) -> Scope:
        return Scope(*self.calls, call)

    def outermost(self, kind: Called) -> Call | None:
        return next((call for call in self.calls if call.kind is kind), None)


TOP = Scope()
