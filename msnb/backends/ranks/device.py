"""One rank: it keeps its shards of the Parameters between calls, and runs the devices' graph on them.

The shards have versions. A rank saves a new one at the end of a call and before each Python node, and it
counts only once the driver starts from it. So an error on one rank, or an interrupt, never leaves the ranks
with different steps of a Parameter. Arrays are not changed in place, so a version copies nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msnb.backends.executable import Executable
from msnb.backends.interface import Conditions, Job
from msnb.backends.ranks.errors import Failure
from msnb.backends.ranks.transport import Transport
from msnb.backends.tiers import FOR_ONE_DEVICE
from msnb.core.data import Array
from msnb.core.parameter import array_of, store
from msnb.core.record import Trait, has_trait
from msnb.ir.builder import Rewriter
from msnb.ir.graph import Graph, Host, Node
from msnb.primitives import OPS, Kind, Parameter
from msnb.primitives.collectives import running_on


@dataclass(frozen=True)
class Key:
    """Stands for a Parameter between a rank, which has a shard of it, and the driver, which has it all."""

    number: int


class Start(NamedTuple):
    """What a rank starts a call from, or goes on from after a Python node."""

    version: int
    shards: Mapping[int, Array]  # by key: those that are new
    alive: Collection[int]  # the keys of the Parameters and programs that are still of use


class Program(NamedTuple):
    graph: Graph
    senders: Sequence[Collection[int]]  # for each result, the ranks that the driver needs it from


class Outcome(NamedTuple):
    results: list[Any]  # with None for those that other ranks send
    written: set[int]  # the keys of the Parameters that any rank wrote
    failure: tuple[int, Failure] | None  # the first rank that had an error of its own


Pause = Callable[[int, list[Any], set[int]], Any]
"""`pause(position, operands, written)` has the driver run one of `python_nodes`, and gives its result."""


def python_nodes(graph: Graph) -> list[Node]:
    """The nodes that need the caller's process: prints, exceptions, Python code and users' primitives."""
    return [node for node in graph.nodes() if has_trait(node, Trait.RUNS_PYTHON)]


class _Pausing(Rewriter):
    def __init__(self, graph: Graph, pause: Callable[..., Any]) -> None:
        super().__init__()
        self.calls = {node: functools.partial(pause, index) for index, node in enumerate(python_nodes(graph))}

    def visit(self, node: Node) -> None:
        if node not in self.calls:
            super().visit(node)
        elif OPS[node.op].kind is Kind.HOST:
            self.add(node.but(op="python", attrs={"call": Host(node.op, self.calls[node])}))
        else:  # a user's primitive is on no chain, and has several results
            self.add(node.but(attrs={**node.attrs, "call": Host(node.op, self.calls[node])}))


class Device:
    def __init__(self, transport: Transport, pause: Pause) -> None:
        self.transport, self.pause = transport, pause
        self._programs: dict[int, tuple[Program, Executable]] = {}
        self._parameters: dict[int, Parameter] = {}
        self._versions: dict[int, dict[int, Array]] = {0: {}}
        self._version = 0

    def load(self, key: int, program: Program) -> None:
        pausing = _Pausing(program.graph, self._pause_at).run(program.graph)
        self._programs[key] = program, Executable(Job(pausing), FOR_ONE_DEVICE)

    def shards(self, question: tuple[int, Sequence[int]]) -> dict[int, Array]:
        """For a version and some keys. Another thread may ask, while a call runs."""
        version, keys = question
        return {key: self._versions[version][key] for key in keys}

    def start(self, start: Start) -> None:
        shards = {key: shard for key, shard in self._versions[start.version].items() if key in start.alive}
        shards |= start.shards
        self._version, self._versions = start.version, {start.version: shards}
        self._programs = {key: each for key, each in self._programs.items() if key in start.alive}
        self._parameters = {key: self._parameters.get(key, Parameter._of(None)) for key in shards}
        for key, parameter in self._parameters.items():
            store(parameter, shards[key])

    def run(self, key: int, args: Sequence[Any], jit_level: str | None) -> Outcome:
        (program, executable), rank = self._programs[key], self.transport.rank
        given = [self._parameters[each.number] if isinstance(each, Key) else each for each in args]
        results: list[Any] = []
        try:
            with running_on(self.transport):
                results = self._with_keys(executable[Conditions(jit_level)](given))
            own_failure = None
        except Exception as error:
            own_failure = Failure.of(error)
        written, failures = zip(*self.transport.finish((self._save(), own_failure)))
        causes = ((each, failure) for each, failure in enumerate(failures) if failure and failure.is_cause)
        own = [result if rank in senders else None for result, senders in zip(results, program.senders)]
        return Outcome(own, set().union(*written), next(causes, None))

    def _save(self) -> set[int]:
        """Make the next version, and return the keys of what differs in it."""
        before = self._versions[self._version]
        now = {key: array_of(each) for key, each in self._parameters.items()}
        self._versions = {self._version: before, self._version + 1: now}
        return {key for key in now if now[key] is not before[key]}

    def _pause_at(self, position: int, *operands: Any) -> Any:
        written = self.transport.tell_all(self._save(), "a Python node")
        return self.pause(position, self._with_keys(operands), set().union(*written))

    def _with_keys(self, data: Sequence[Any]) -> list[Any]:
        keys = {id(parameter): Key(key) for key, parameter in self._parameters.items()}
        return [keys.get(id(each), each) for each in data]
