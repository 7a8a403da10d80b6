"""The steps of a recorded run. Each keeps statistics, and its values are computed again when asked for."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msnb.backends.nan_check import NanCheckingEvaluator
from msnb.backends.places import Inside
from msnb.backends.statistics import Statistics
from msnb.core import saved
from msnb.core.parameter import Parameter, array_of
from msnb.core.record import written_by
from msnb.ir.errors import RunError
from msnb.ir.graph import Node, Value
from msnb.ir.types import STACK, is_token
from msnb.tools.layer_tree import LayerCall
from msnb.tools.replay import Replay, Watcher

STEP_BYTES = 600  # about what a step costs, apart from its arrays

Pairs = tuple[tuple[Value, Any], ...]
"""Values of the graph, each with its data."""


class Data(NamedTuple):
    inputs: Pairs
    outputs: Pairs
    parameters: tuple[Any, ...]  # what each holds after the step


class Enough(BaseException):
    """The rest of the run would show nothing that is wanted."""


class Stepper(NanCheckingEvaluator, Watcher):
    """Calls `step` for each primitive, each branch that is chosen, and each pass of a loop that begins."""

    def __init__(self, replay: Replay) -> None:
        compilation = replay.compilation
        super().__init__(compilation.whole_graph, [step.graph for step in compilation.steps])
        self.replay, self.parameters = replay, replay.copies()
        self.held, self.count = tuple(replay.arrays), 0

    def start(self) -> None:
        with contextlib.suppress(Enough):
            self.replay.run(self, self.parameters)

    def step(self, node: Node, data: Data, written: Any, has_failed: bool) -> None:
        """Its number is `count`. `written` is the array that it gave to a Parameter, if any."""
        raise NotImplementedError

    def entered(self, node: Node, values: Sequence[Value], data: Sequence[Any]) -> None:
        self._count(node, Data(_pairs(values, data), (), self.held))

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        inputs = _pairs(node.operands, [array_of(x) if isinstance(x, Parameter) else x for x in operands])
        try:
            results = super().apply(node, operands)
        except Exception:
            self.step(node, Data(inputs, (), self.held), None, True)
            raise
        written = array_of(operands[0]) if written_by(node) else None
        if written is not None:
            self.held = tuple(map(array_of, self.parameters))
        self._count(node, Data(inputs, _pairs(node.outputs, results), self.held), written)
        return results

    def _count(self, node: Node, data: Data, written: Any = None) -> None:
        self.step(node, data, written, False)
        self.count += 1


def _pairs(values: Sequence[Value], data: Sequence[Any]) -> Pairs:
    """A stack is left empty, or one step would hold all that its loop has saved."""
    return tuple((v, () if v.type is STACK else x) for v, x in zip(values, data) if not is_token(v.type))


class Window:
    """The data of the steps around one, as many as fit. Half of the room is for those before it."""

    def __init__(self, replay: Replay, middle: int, room: int) -> None:
        self.middle, self.room, self.bytes = middle, room, 0
        self.steps: collections.OrderedDict[int, tuple[Data, dict[int, int]]] = collections.OrderedDict()
        self.holders = collections.Counter[int]()  # by the id of an array
        self.holders.update(saved.memory_of([*replay.inputs, *replay.arrays]).keys())  # they are kept anyway

    def add(self, number: int, data: Data, written: Any) -> bool:
        """Returns whether there is room for more."""
        memory = saved.memory_of([written, *(each for _, each in data.inputs + data.outputs)])
        self.steps[number] = data, memory
        self.bytes += STEP_BYTES + sum(size for key, size in memory.items() if not self.holders[key])
        self.holders.update(memory.keys())
        while number < self.middle and self.bytes > self.room // 2:
            self._drop_oldest()
        return self.bytes <= self.room

    def _drop_oldest(self) -> None:
        _, (_, memory) = self.steps.popitem(last=False)
        self.bytes -= STEP_BYTES
        for key, size in memory.items():
            self.holders[key] -= 1
            if not self.holders[key]:
                del self.holders[key]
                self.bytes -= size


class _Refiller(Stepper):
    def __init__(self, store: Store) -> None:
        super().__init__(store.replay)
        self.store, self.is_checking = store, False

    def step(self, node: Node, data: Data, written: Any, has_failed: bool) -> None:
        if not self.store.window.add(self.count, data, written) or self.count >= self.store.last:
            raise Enough


class Store:
    """The data of any step: from the window if it is there, and otherwise from a new run."""

    def __init__(self, replay: Replay, room: int) -> None:
        self.replay, self.window = replay, Window(replay, 0, room)
        self.pinned: dict[int, Data] = {}  # the first NaN, and a step that failed
        self.last = 0  # the number of the last of the others

    def __getitem__(self, number: int) -> Data:
        if number in self.pinned:
            return self.pinned[number]
        if number not in self.window.steps:
            self.window = Window(self.replay, number, self.window.room)
            with contextlib.suppress(RunError):
                _Refiller(self).start()
        return self.window.steps[number][0]


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    """A primitive that ran, a branch that was chosen, or the start of a pass of a loop."""

    node: Node
    inside: tuple[Inside, ...]  # the arms and passes that it is in, from the outermost
    number: int  # in the run
    _results: tuple[Any, ...] = field(repr=False)  # a small one itself, and a large one as Statistics
    _store: Store = field(repr=False)

    @property
    def inputs(self) -> Pairs:
        return self._store[self.number].inputs

    @property
    def outputs(self) -> Pairs:
        return self._store[self.number].outputs

    @property
    def parameters(self) -> tuple[Any, ...]:
        """What each holds after the step."""
        return self._store[self.number].parameters

    @property
    def statistics(self) -> list[Statistics]:
        """Of each result that holds numbers. They need no new run."""
        return [each if isinstance(each, Statistics) else Statistics.of(each) for each in self._results]

    @property
    def layers(self) -> list[LayerCall]:
        """Those that it is in, from the outermost."""
        layer = self._store.replay.tree.cell_of(self.node)
        return layer.chain if layer else []

    @property
    def layer(self) -> str:
        """The path of the innermost Cell, or "" outside any."""
        return ".".join(each.name for each in self.layers)

    @property
    def entered(self) -> Inside | None:
        """The arm or the pass that begins here, if this is no primitive."""
        return self.inside[-1] if self.node.regions else None
