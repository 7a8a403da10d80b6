"""The caller's side of a sharded call. It has the whole tensors, the Parameter objects and the user's Python.

Once a call has written a Parameter, its value stays on the ranks: see `backends/keeping.py`.
"""

from __future__ import annotations

import abc
import itertools
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.backends.calls import failure_at
from msnb.backends.keeping import ByParameter, Kept
from msnb.backends.ranks.device import Key, Outcome, Program, python_nodes
from msnb.core import recording
from msnb.core.data import Array
from msnb.core.parameter import array_of, hand_over, keeper_of
from msnb.ir.graph import Node
from msnb.primitives import OPS, Parameter
from msnb.sharding.layouts import Layout
from msnb.sharding.plan import Plan


class Placed(Kept):
    """A Parameter that the ranks have shards of."""

    def __init__(self, parameter: weakref.ref[Parameter], driver: Driver, key: int) -> None:
        super().__init__(parameter)
        self.driver, self.key = driver, key
        self.layout: Layout | None = None  # None until it is sent

    def fetch(self) -> None:
        self.driver.fetch([self])


@dataclass(frozen=True)
class Loaded:
    """A plan that the ranks have the graph of."""

    key: int
    python_nodes: Sequence[Node]


def senders(layout: Layout | None) -> set[int]:
    """The first holder of each tile."""
    return {0} if layout is None else {ranks[0] for ranks in layout.holders().values()}


def shards_of(data: Any, layout: Layout | None, count: int) -> list[Any]:
    return [data] * count if layout is None else layout.scatter(np.asarray(data))


class Driver(abc.ABC):
    size: int

    def __init__(self) -> None:
        self.version = 0
        self.placed = ByParameter[Placed]()
        self.loaded = weakref.WeakKeyDictionary[Plan, Loaded]()
        self._keys = itertools.count()

    @abc.abstractmethod
    def run(self, plan: Plan, args: Sequence[Any], jit_level: str | None) -> list[Any]: ...

    @abc.abstractmethod
    def ask(self, questions: Sequence[Any]) -> Sequence[Mapping[int, Array]]:
        """What each rank's `Device.shards` gives for its question."""

    def load(self, plan: Plan) -> Program:
        self.loaded[plan] = Loaded(next(self._keys), python_nodes(plan.graph))
        return Program(plan.graph, [*map(senders, plan.outputs)])

    def alive(self) -> set[int]:
        return {each.key for each in self._all_placed()} | {each.key for each in self.loaded.values()}

    def forget_ranks(self) -> None:
        """New ranks will have nothing."""
        for placed in self._all_placed():
            if (parameter := placed.parameter()) is not None and keeper_of(parameter) is placed:
                hand_over(parameter, None)
        self.version = 0
        self.placed.clear()
        self.loaded.clear()

    # Parameters

    def _all_placed(self) -> list[Placed]:
        return list(self.placed.copy().values())  # a Parameter may be freed at any moment

    def place_of(self, parameter: Parameter) -> Placed:
        return self.placed.of(parameter, lambda reference: Placed(reference, self, next(self._keys)))

    def uses(self, plan: Plan, args: Sequence[Any]) -> Iterator[tuple[Parameter, Placed, Layout | None]]:
        """The Parameters of a call, each with the layout that the plan wants it in."""
        for each, layout in zip(args, plan.inputs):
            if isinstance(each, Parameter):
                yield each, self.place_of(each), layout

    def scatter(self, parameter: Parameter, placed: Placed, layout: Layout | None) -> list[Any]:
        placed.come_back(array_of(parameter))
        placed.layout = layout
        return shards_of(placed.known, layout, self.size)

    def absent(self) -> list[Placed]:
        return [each for each in self._all_placed() if each.is_absent]

    def fetch(self, wanted: Iterable[Placed]) -> None:
        holders = {each: senders(each.layout) for each in wanted}
        if not holders:
            return
        keys = [[each.key for each in holders if rank in holders[each]] for rank in range(self.size)]
        answers = self.ask([(self.version, own) for own in keys])
        for each in holders:
            each.come_back(_whole([answer.get(each.key) for answer in answers], each.layout))

    def accept(self, written: Collection[int]) -> None:
        """The version that the ranks have just saved is now the one that counts."""
        for each in self._all_placed():
            if each.key in written:
                each.leave()
        self.version += 1

    # Calls

    def arguments(self, plan: Plan, args: Sequence[Any]) -> list[Sequence[Any]]:
        """By rank."""
        columns = [
            [Key(self.place_of(each).key)] * self.size
            if isinstance(each, Parameter)
            else shards_of(each, layout, self.size)
            for each, layout in zip(args, plan.inputs)
        ]
        return [[column[rank] for column in columns] for rank in range(self.size)]

    def with_parameters(self, data: Iterable[Any]) -> list[Any]:
        by_key = {each.key: each.parameter() for each in self._all_placed()}
        return [by_key[each.number] if isinstance(each, Key) else each for each in data]

    def run_python(self, node: Node, operands: Iterable[Any]) -> Any:
        try:
            with np.errstate(all="ignore"), recording.using(None):
                return OPS[node.op].run(*self.with_parameters(operands), **node.attrs)
        except Exception as error:
            raise failure_at(node, error) from None

    def whole_results(self, plan: Plan, by_rank: Sequence[Sequence[Any]]) -> list[Any]:
        return self.with_parameters(map(_whole, zip(*by_rank), plan.outputs))

    def error_of(self, outcome: Outcome) -> Exception:
        assert outcome.failure
        rank, failure = outcome.failure
        undone = " The call's writes to Parameters, since its last Python node, were undone."
        return failure.as_error(f"This happened on rank {rank}." + undone * bool(outcome.written))


def _whole(shards: Sequence[Any], layout: Layout | None) -> Any:
    return shards[0] if layout is None or isinstance(shards[0], Key) else layout.assemble(shards)
