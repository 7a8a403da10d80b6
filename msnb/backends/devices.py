"""Simulated devices. They take each node of the one graph together, each on its own shards.

Only a collective reads more than one device's data, and the bytes that it hands from one to another are
counted. Between calls a Parameter is kept whole, so nothing outside has to know of devices.
"""

from __future__ import annotations

import functools
import types
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from msnb.backends.evaluator import Evaluator
from msnb.backends.interface import Backend, Conditions, Job, Run
from msnb.core.data import Array
from msnb.core.parameter import array_of, store
from msnb.core.record import Trait
from msnb.ir.graph import Node
from msnb.ir.mesh import Group, groups
from msnb.ir.signatures import Effect
from msnb.primitives import OPS, Parameter
from msnb.primitives.collectives import COMBINE, Exchange, running_on

if TYPE_CHECKING:
    from msnb.sharding.layouts import Layout
    from msnb.sharding.plan import Plan


class SimulatedDevices(Backend):
    def takes(self, conditions: Conditions) -> bool:
        return conditions.devices == "simulated"

    def compile(self, job: Job, conditions: Conditions) -> Run:
        plan = job.plan
        assert plan is not None
        return lambda args: Simulator(plan).run(args)


class ByRank(list[Any]):
    """What each device has for one value. Anything else, such as a constant, is the same on all of them."""

    def __bool__(self) -> bool:
        if len(set(map(bool, self))) != 1:
            raise RuntimeError("the devices disagree about a condition")
        return bool(self[0])


class _Shards(ByRank):
    """A Parameter while the graph runs: on each device, one that holds its shard."""

    def __init__(self, parameter: Parameter, layout: Layout) -> None:
        self.parameter, self.layout = parameter, layout
        self.given = layout.scatter(array_of(parameter))
        super().__init__(map(Parameter._of, self.given))

    def hand_out(self) -> None:
        self.given = self.layout.scatter(array_of(self.parameter))
        for shard, data in zip(self, self.given):
            store(shard, data)

    def write_back(self) -> None:
        now = [array_of(shard) for shard in self]
        if any(new is not old for new, old in zip(now, self.given)):
            store(self.parameter, self.layout.assemble(now))
            self.given = now


class Simulator(Evaluator):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.graph)
        self.plan = plan
        self.moved = Counter[Node]()  # for each collective, the bytes that have gone from device to device
        self._parameters: list[_Shards] = []

    def run(self, args: Sequence[Any]) -> list[Any]:
        """Takes and gives whole tensors."""
        shards = [*map(_handed_out, args, self.plan.inputs)]
        self._parameters = [each for each in shards if isinstance(each, _Shards)]
        try:
            results = super().run(shards)
        finally:  # what was written before an error stays written, as on one device
            for each in self._parameters:
                each.write_back()
        return [*map(self._collected, results, self.plan.outputs)]

    def _collected(self, data: Any, layout: Layout | None = None) -> Any:
        if layout is not None:
            return layout.assemble(self._by_rank(data))
        first = data[0] if isinstance(data, ByRank) else data
        return next((each.parameter for each in self._parameters if each[0] is first), first)

    def _by_rank(self, data: Any) -> Sequence[Any]:
        return data if isinstance(data, ByRank) else [data] * self.plan.devices

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        run, op = functools.partial(super().apply, node), OPS[node.op]
        if Trait.COLLECTIVE in op.traits:
            return [self._collective(node, self._by_rank(operands[0]))]
        if Effect.OUTPUT in op.effect or Trait.RUNS_PYTHON in op.traits:
            return self._once(node, run, operands)
        if Trait.BY_RANK not in op.traits and not any(isinstance(each, ByRank) for each in operands):
            return run(operands)
        results, done = [], dict[Any, Sequence[Any]]()
        columns = [*map(self._by_rank, operands)]
        for rank in range(self.plan.devices):
            own = [column[rank] for column in columns]
            if Trait.BY_RANK in op.traits:
                with running_on(types.SimpleNamespace(rank=rank)):
                    results.append(run(own))
            else:  # devices that were handed the very same arrays would get the same results
                key = tuple(map(id, own))
                results.append(done.get(key) or done.setdefault(key, run(own)))
        return [*map(ByRank, zip(*results))]

    def _once(
        self, node: Node, run: Callable[[list[Any]], Sequence[Any]], operands: list[Any]
    ) -> Sequence[Any]:
        """Python runs once, on whole tensors, and may read or write any Parameter."""
        touched = self._parameters if Trait.SEES_PARAMETERS in OPS[node.op].traits else []
        for each in touched:
            each.write_back()
        results = run([*map(self._collected, operands)])
        for each in touched:
            each.hand_out()
        return results

    def _collective(self, node: Node, shards: Sequence[Array]) -> ByRank:
        attrs, results = node.attrs, ByRank(shards)

        def sent(data: Array, sender: int, receiver: int) -> Array:
            self.moved[node] += data.nbytes if sender != receiver else 0
            return data

        for group in groups(attrs["mesh"], attrs["over"]):
            held = [np.asarray(shards[rank]) for rank in group]
            for rank, result in zip(group, _CARRIED_OUT[node.op](node, group, held, sent)):
                results[rank] = result
        return results


def _handed_out(data: Any, layout: Layout | None) -> Any:
    if layout is None:
        return data
    return _Shards(data, layout) if isinstance(data, Parameter) else ByRank(layout.scatter(data))


# Each of these takes what the members of a group hold, and gives what they hold afterwards.

_Send = Callable[[Array, int, int], Array]


def _exchange(node: Node) -> Exchange:
    return Exchange(node.attrs["mesh"], node.attrs["source"], node.attrs["target"])


def _combined(node: Node, terms: Sequence[Array]) -> Array:
    return np.asarray(functools.reduce(COMBINE[node.attrs["reduce"]], terms))


def _all_reduce(node: Node, group: Group, held: list[Array], sent: _Send) -> list[Array]:
    """To the first member and back. A ring moves just as many bytes, and shares the load."""
    total = _combined(node, [sent(x, rank, group[0]) for x, rank in zip(held, group)])
    return [sent(total, group[0], rank) for rank in group]


def _all_gather(node: Node, group: Group, held: list[Array], sent: _Send) -> list[Array]:
    arrived = [[sent(x, sender, rank) for x, sender in zip(held, group)] for rank in group]
    return [_exchange(node).joined(held[0], group[0], group, arrived[0])] * len(group)


def _parts_for_each(node: Node, group: Group, held: list[Array], sent: _Send) -> list[list[Array]]:
    parts = [_exchange(node).parts(x, rank, group) for x, rank in zip(held, group)]
    return [
        [sent(own[at], sender, rank) for own, sender in zip(parts, group)] for at, rank in enumerate(group)
    ]


def _reduce_scatter(node: Node, group: Group, held: list[Array], sent: _Send) -> list[Array]:
    return [_combined(node, terms) for terms in _parts_for_each(node, group, held, sent)]


def _all_to_all(node: Node, group: Group, held: list[Array], sent: _Send) -> list[Array]:
    arrived = _parts_for_each(node, group, held, sent)
    return [_exchange(node).joined(x, rank, group, parts) for x, rank, parts in zip(held, group, arrived)]


_CARRIED_OUT = {
    "AllReduce": _all_reduce,
    "AllGather": _all_gather,
    "ReduceScatter": _reduce_scatter,
    "AllToAll": _all_to_all,
}
