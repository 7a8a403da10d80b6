"""A script under mpiexec. Every rank runs the script, so each is both a driver and a device."""

from __future__ import annotations

import functools
import weakref
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from msnb.backends.ranks.device import Device, Start
from msnb.backends.ranks.driver import Driver
from msnb.backends.ranks.errors import RankError
from msnb.backends.ranks.transport import Transport
from msnb.core.data import Array
from msnb.core.parameter import array_of
from msnb.ir.types import OBJECT
from msnb.primitives import Parameter
from msnb.sharding.plan import Plan


def _checksum(data: Any) -> Any:
    if isinstance(data, np.ndarray | np.generic):
        return data.shape, zlib.crc32(data.tobytes())
    return [*map(_checksum, data)] if isinstance(data, tuple) else repr(data)


class ClusterDriver(Driver):
    def __init__(self, transport: Transport) -> None:
        super().__init__()
        self.transport, self.size = transport, transport.size
        self.device = Device(transport, self._pause)
        transport.answer = self.device.shards
        self._fingerprints = weakref.WeakKeyDictionary[Plan, int]()
        self._calls: list[tuple[Plan, Sequence[Any]]] = []  # a Python node may make a call of its own
        self._python_error: Exception | None = None

    def ask(self, questions: Sequence[Any]) -> Sequence[Mapping[int, Array]]:
        return self.transport.ask(questions)

    def run(self, plan: Plan, args: Sequence[Any], jit_level: str | None) -> list[Any]:
        if plan.devices != self.size:
            raise RankError(
                f"the graph is sharded for {plan.devices} devices, but mpiexec started {self.size} ranks. "
                "Set `device_num=communication.get_group_size()`."
            )
        program = None if plan in self.loaded else self.load(plan)
        key = self.loaded[plan].key
        if program:
            self._fingerprints[plan] = zlib.crc32(str(plan.graph).encode())
            self.device.load(key, program)
        self._require_agreement(plan, args)
        self._start(plan, args)
        self._calls.append((plan, args))
        try:
            outcome = self.device.run(key, self.arguments(plan, args)[self.transport.rank], jit_level)
        finally:
            self._calls.pop()
        if outcome.failure:
            own, self._python_error = self._python_error, None
            raise own or self.error_of(outcome)
        self.accept(outcome.written)
        return self.whole_results(plan, self.transport.tell_all(outcome.results, "the results of a call"))

    def _require_agreement(self, plan: Plan, args: Sequence[Any]) -> None:
        """Each rank takes its shard from its own copy. Copies that differed would give a wrong answer."""
        given = [self.place_of(each).key if isinstance(each, Parameter) else _checksum(each) for each in args]
        calls = self.transport.tell_all((self._fingerprints[plan], given), "the start of a sharded call")
        for rank, (fingerprint, theirs) in enumerate(calls):
            if fingerprint != calls[0][0]:
                raise RankError(
                    f"rank {rank} compiled another graph for `{plan.graph.name}` than rank 0 did. Every rank "
                    "must make the same sharded calls, and their code cannot depend on `get_rank()`."
                )
            for param, own, first in zip(plan.graph.params, theirs, calls[0][1]):
                if own != first:
                    raise RankError(
                        f"rank {rank} gave `{plan.graph.name}` another `{param.name}` than rank 0 did. Every "
                        "rank passes the same whole tensors, and msnb cuts them. Do they use the same seed?"
                    )

    def _start(self, plan: Plan, args: Sequence[Any]) -> None:
        """A Parameter that is new, or was written outside a graph, gets the value of the first such rank."""
        uses, rank = list(self.uses(plan, args)), self.transport.rank
        self.fetch([placed for _, placed, layout in uses if placed.is_absent and placed.layout != layout])
        own = {placed.key for _, placed, _ in uses if placed.is_changed_here}
        changed, alive = zip(*self.transport.tell_all((own, self.alive()), "the start of a sharded call"))
        owners = {key: each for each in reversed(range(self.size)) for key in changed[each]}
        mine = {placed.key: array_of(each) for each, placed, _ in uses if owners.get(placed.key) == rank}
        values = self.transport.tell_all(mine, "the handing out of Parameters") if owners else []
        shards = {}
        for parameter, placed, layout in uses:
            if placed.key in owners:
                placed.come_back(values[owners[placed.key]][placed.key])
            if placed.key in owners or placed.layout != layout:
                shards[placed.key] = self.scatter(parameter, placed, layout)[rank]
        self.device.start(Start(self.version, shards, set().union(*alive)))

    def _pause(self, position: int, operands: list[Any], written: set[int]) -> Any:
        """Every rank runs the Python, as it would eagerly. The graph goes on with rank 0's numbers."""
        plan, args = self._calls[-1]
        node = self.loaded[plan].python_nodes[position]
        self.accept(written)
        try:
            result = self.run_python(node, operands)
        except Exception as error:
            self._python_error = error  # the caller gets it as it is, with the user's own class
            raise
        if all(value.type is not OBJECT for value in node.outputs):
            sent = None if self.transport.rank else result
            result = self.transport.tell_all(sent, "a Python node's end")[0]
        self._start(plan, args)
        return result


driver_for = functools.cache(ClusterDriver)
