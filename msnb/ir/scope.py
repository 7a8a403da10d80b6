"""Where in the program a node was made: inside which Cells, functions, composites and unrolled loops."""

from __future__ import annotations

import enum
import functools
from dataclasses import dataclass, field
from typing import Any, Self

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


@dataclass(frozen=True, slots=True, eq=False)
class Iteration:
    """A pass of a loop that ran at compile time, of which the graph has only the nodes."""

    loop: Span
    number: int  # from 1
    variables: tuple[tuple[str, float], ...] = ()  # the loop's own, if they are numbers
    is_rest: bool = False  # this pass and all that follow are one `loop` node


class Keeps(enum.Enum):
    """What is saved for the backward pass, of all that some code computes. The rest is computed again."""

    NOTHING = enum.auto()
    RESULTS = enum.auto()  # the values that other code goes on to use
    EVERYTHING = enum.auto()  # as usual, though the code around it is recomputed


@dataclass(frozen=True, slots=True)
class Recomputed:
    """One call of `recompute`, or of a Cell or an operator that it was asked of."""

    uid: int
    keeps: Keeps


class Scope(str):
    """The `calls` that were open, from the outermost in. As text it is the path of Cells: "Net/fc1"."""

    __slots__ = ("calls", "iterations", "recomputed")
    calls: tuple[Call, ...]
    iterations: tuple[Iteration, ...]
    recomputed: tuple[Recomputed, ...]

    def __new__(
        cls, *calls: Call, iterations: tuple[Iteration, ...] = (), recomputed: tuple[Recomputed, ...] = ()
    ) -> Self:
        scope = super().__new__(cls, "/".join([call.name for call in calls if call.is_cell]))
        scope.calls, scope.iterations, scope.recomputed = calls, iterations, recomputed
        return scope

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Scope, iterations=self.iterations, recomputed=self.recomputed), self.calls

    def within(self, inner: Call | Iteration | Recomputed) -> Scope:
        calls, iterations, recomputed = self.calls, self.iterations, self.recomputed
        if isinstance(inner, Call):
            calls = (*calls, inner)
        elif isinstance(inner, Iteration):
            iterations = (*iterations, inner)
        else:
            recomputed = (*recomputed, inner)
        return Scope(*calls, iterations=iterations, recomputed=recomputed)

    def outermost(self, kind: Called) -> Call | None:
        return next((call for call in self.calls if call.kind is kind), None)


TOP = Scope()


@dataclass(frozen=True, slots=True, eq=False)
class Output:
    """Marks a value that a Cell or a function gave: the one whose call is the last of `scope`."""

    scope: Scope
    position: int  # among the tensors that it gave
