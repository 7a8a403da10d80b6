"""What a back end is. To add one, write a `Backend` in a folder of its own, and list it in catalogue.py."""

from __future__ import annotations

import abc
import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from msnb.backends.stages import Pass, Role, Step
from msnb.context import XlaTarget
from msnb.ir.graph import Graph, Node
from msnb.passes.optimize.fuse import fuse

if TYPE_CHECKING:
    from msnb.sharding.plan import Plan

Run = Callable[[Sequence[Any]], Sequence[Any]]
"""From the data of a graph's inputs, followed by its Parameters, to the data of its results."""


class Support(enum.Enum):
    NONE = enum.auto()  # the back end leaves the node to another, or refuses the graph
    ALONE = enum.auto()
    IN_A_LOOP = enum.auto()  # it can share one loop with its neighbours


class Conditions(NamedTuple):
    """All that decides which back end runs a call."""

    jit_level: str | None = None
    checks_nan: bool = False
    is_taped: bool = False  # eager code is taking the gradient of this call
    devices: str | None = None  # the parallel context's `backend`, if the graph is sharded
    xla: XlaTarget | None = None  # the device, if the context chooses one of XLA's


@dataclass(frozen=True)
class Job:
    """What a back end is given to compile."""

    graph: Graph  # that of one device, after the passes that the back end wants
    steps: Sequence[Step] = ()  # the stages of the whole program, up to sharding
    plan: Plan | None = None
    compilation: Callable[[], Any] = lambda: None  # a weak reference to the one that it is for


class Backend(abc.ABC):
    def takes(self, conditions: Conditions) -> bool:
        """Whether it is the one for such a call. One that takes none runs only as a tier of another."""
        return False

    def supports(self, node: Node) -> Support:
        """Of the node itself, without its regions."""
        return Support.ALONE

    @property
    def passes(self) -> tuple[Pass, ...]:
        """They run after all the compiler's own. Each call must give the same objects."""
        return ()

    @abc.abstractmethod
    def compile(self, job: Job, conditions: Conditions) -> Run: ...


class Code(Protocol):
    """What a back end makes of a graph, to be read."""

    graph: Graph

    def python(self) -> object:
        """As text, the function that runs on the host."""

    def native(self, assembly: bool = False) -> str:
        """The code of the calls in that."""

    def kernels(self) -> dict[int, str]:
        """By uid: the code of each node that has some of its own."""

    def lines(self) -> list[tuple[str, Node | None]]:
        """Those of the explorer's Code tab, each with the node that it came from."""


def fusion_for(backend: Backend) -> Pass:
    """A node that the back end cannot put in a loop stays out of every group, and so spoils none."""
    return Pass(
        "fuse",
        Role.BACKEND,
        "Gathers elementwise nodes and reductions into groups that each become one loop.",
        functools.partial(fuse, can_share_loop=lambda node: backend.supports(node) is Support.IN_A_LOOP),
    )
