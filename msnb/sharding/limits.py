"""The search, when the cheapest plan needs more memory than a device has.

Peak memory is not a sum of small terms, so the search cannot be given the limit itself. It is given a price
for each byte that a device holds, and the price goes up until the plan fits. On a small graph the plans are
then gone through from the cheapest on, in case one that no price leads to fits as well.
"""

from __future__ import annotations

import itertools
import math

from msnb.sharding.emit.shard import Sharder
from msnb.sharding.search import costs
from msnb.sharding.search.memory import peak_memory
from msnb.sharding.search.problem import Problem, nbytes
from msnb.sharding.search.search import Search
from msnb.sharding.search.units import Choice

STEP = 8.0
PRICES = [costs.MEMORY_BYTE * STEP**power for power in range(-1, 7)]
HALVINGS = 3

MOST_CHOICES = 5_000  # to go through
MOST_NODES = 10_000  # to write, in all the graphs whose memory is measured on the way


def cheapest_within(limit: float, search: Search) -> tuple[Sharder, bool]:
    """The plan, and whether it is sure to be the cheapest. If none fits, the one that needs least."""
    problem = search.problem
    tried: dict[Sharder, int] = {}

    def fits(choice: Choice) -> bool:
        written = Sharder(problem, choice)
        tried[written] = peak_memory(written.graph)
        return tried[written] <= limit

    def best() -> Sharder:
        return min(tried, key=lambda each: (max(tried[each], limit), problem.cost(each.choice).total))

    if fits(search.best()):
        return best(), search.is_exact
    if high := next((price for price in PRICES if fits(search.best(price))), None):
        low = high / STEP
        for _ in range(HALVINGS):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if fits(search.best(middle)) else (middle, high)
    if not search.is_exact:
        return best(), False
    choices = itertools.islice(search.ranked(), MOST_CHOICES)
    hopeful = (choice for choice in choices if _always_held(problem, choice) <= limit)
    is_proved = any(map(fits, itertools.islice(hopeful, MOST_NODES // len(problem.graph.nodes()))))
    return best(), is_proved


def _always_held(problem: Problem, choice: Choice) -> int:
    """The bytes of the inputs and the Parameters on one device."""
    flows = problem.ports[problem.graph.name].flows
    held = (flows[param] for param in problem.graph.params if param in flows)
    return sum(nbytes(problem.layout(flow.made, choice).shard_type(flow.type)) for flow in held)
