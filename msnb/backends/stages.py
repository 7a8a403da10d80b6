"""The stages of a compilation. The compiler has most of them, and a back end adds the ones that it wants.

A name is for people to read. Code finds a stage by its Role, or by the Stage itself.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from msnb.context import settings
from msnb.core import modes
from msnb.ir.graph import Graph, Value
from msnb.ir.verifier import verify


class Role(enum.Enum):
    SOURCE = enum.auto()  # a graph as it was given
    LOWER = enum.auto()  # makes it ready for a transform
    GRADIENT = enum.auto()
    TANGENT = enum.auto()
    BATCH = enum.auto()
    ORDER = enum.auto()  # from here on, edges alone carry the order of effects
    OPTIMIZE = enum.auto()
    SHARD = enum.auto()  # from here on, the graph is that of one device
    BACKEND = enum.auto()


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    role: Role
    summary: str
    is_optional: bool = field(default=False, kw_only=True)  # it is listed only if it changed the graph


@dataclass(frozen=True, eq=False)
class Pass(Stage):
    run: Callable[[Graph], Graph]


@dataclass(frozen=True, eq=False)
class Derivative:
    """What a gradient or a tangent was asked of."""

    role: Role
    graph: Graph  # with its exits lowered, and still with its calls and composites
    wrt: Sequence[Value]
    of: Sequence[int]  # the positions of results
    is_weighted: bool = False  # the caller gives the results' gradients

    @property
    def is_gradient(self) -> bool:
        return self.role is Role.GRADIENT


@dataclass(frozen=True, eq=False)
class Step:
    """One stage of one compilation: its graph, and the graph that it was made from."""

    stage: Stage
    graph: Graph
    before: Graph | None = None
    suffix: str = ""  # tells it from other steps of the same stage, as in "grad 2"
    is_callee: bool = False  # the graph is a function being transformed, not the whole program
    derivative: Derivative | None = None  # what a callee's graph computes, if it is one

    def __post_init__(self) -> None:
        if settings.verify_passes and self.changed:
            verify(self.graph, self.before)

    @property
    def name(self) -> str:
        return f"{self.stage.name} {self.suffix}".strip()

    @property
    def role(self) -> Role:
        return self.stage.role

    @property
    def summary(self) -> str:
        return self.stage.summary

    @property
    def changed(self) -> bool:
        return self.before is None or _bodies(self.graph) != _bodies(self.before)

    @property
    def is_for_the_machine(self) -> bool:
        """Whether it is one of the last, which no longer look like the user's program."""
        return self.role in (Role.SHARD, Role.BACKEND)


def _bodies(graph: Graph) -> list[object]:
    return [each.body for each in graph.graphs()]


@modes.left_on_error
def run_passes(graph: Graph, passes: Iterable[Pass]) -> list[Step]:
    steps = []
    for each in passes:
        steps.append(Step(each, each.run(graph), graph))
        graph = steps[-1].graph
    return steps


def last_step(steps: Sequence[Step], role: Role) -> Step:
    """Of those that have the whole program."""
    for step in reversed(steps):
        if step.role is role and not step.is_callee:
            return step
    raise ValueError(f"this compilation has no stage with the role {role.name}")
