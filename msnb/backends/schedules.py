"""Other orders than the program's in which a graph's edges allow its nodes to run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from msnb.ir.graph import Node, Region
from msnb.passes.failures import may_fail


def topological_order(region: Region, choose: Callable[[Sequence[Node]], int]) -> list[Node]:
    """An order in which each node follows those that it uses. `choose` picks among the ready ones.

    Nodes that may fail keep their order among themselves.
    """
    makers = {value: node for node in region.nodes for value in node.outputs}
    users = defaultdict(list)
    missing = {}
    risky = [node for node in region.nodes if any(map(may_fail, Region((), [node]).walk()))]
    risk_before = dict(zip(risky[1:], risky))
    for node in region.nodes:
        needs = dict.fromkeys(makers[value] for value in node.uses() if value in makers)
        if node in risk_before:
            needs[risk_before[node]] = None
        missing[node] = len(needs)
        for need in needs:
            users[need].append(node)
    order, ready = [], [node for node in region.nodes if not missing[node]]
    while ready:
        order.append(ready.pop(choose(ready)))
        for user in users[order[-1]]:
            missing[user] -= 1
            if not missing[user]:
                ready.append(user)
    return order
