"""From a graph and the parallel context to a Plan."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msnb.ir.errors import CompileError
from msnb.ir.graph import Graph
from msnb.ir.types import RefType
from msnb.parallel import costs
from msnb.parallel.memory import bytes_of, peak_memory
from msnb.parallel.operators import change_strategies, counts_of, operators
from msnb.parallel.plan import Plan, Strategy
from msnb.parallel.problem import Problem
from msnb.parallel.propagation import propagate, with_split_optimizer
from msnb.parallel.search import Search
from msnb.parallel.shard import Sharder

PRICES = [costs.MEMORY_BYTE * 8.0**power for power in range(-1, 7)]
"""What a byte of memory is taken to be worth, in turn, until a plan fits the limit."""

HALVINGS = 3


@dataclass(frozen=True)
class Request:
    """The settings that a plan depends on, by their names in the context."""

    parallel_mode: str
    device_num: int
    search_mode: str = "dynamic_programming"
    memory_limit: float | None = None
    enable_parallel_optimizer: bool = False

    @property
    def searches(self) -> bool:
        return self.parallel_mode == "auto_parallel" and self.search_mode != "sharding_propagation"


def plan_for(
    graph: Graph,
    request: Request,
    earlier: Sequence[Graph] = (),
    changes: Mapping[int, Strategy | None] | None = None,
) -> Plan:
    """`earlier` is as for `Grouping`. `changes` gives other strategies to some operators, by their uids."""
    problem = Problem(graph, earlier, request.device_num)
    change_strategies(problem, changes or {})
    written, is_optimal = _decide(problem, request)
    if request.memory_limit is not None and (needed := peak_memory(written.graph)) > request.memory_limit:
        advice = "Raise the limit, or use more devices" + ("." if request.searches else ", or auto_parallel.")
        headline = f"the plan needs {needed:,} bytes on each device, and `memory_limit` is {request.memory_limit:,.0f}"
        raise CompileError.at(graph.body.exit.source, headline, advice, RuntimeError)
    results = problem.ports[graph.name].used[graph.body.exit]
    return Plan(
        devices=request.device_num,
        mode=request.parallel_mode,
        whole=graph,
        graph=written.graph,
        inputs=tuple(map(written.layouts.get, graph.params)),
        outputs=tuple(port and problem.layout(port, written.choice) for port in results),
        layouts=written.layouts,
        operators=tuple(operators(problem, written.choice, "searched" if request.searches else "propagated")),
        collectives=tuple(written.collectives),
        cost=problem.cost(written.choice),
        memory=peak_memory(written.graph),
        parameter_memory=sum(
            bytes_of(each) for each in written.graph.params if isinstance(each.type, RefType)
        ),
        is_optimal=is_optimal,
        replan=lambda more: plan_for(graph, request, earlier, {**(changes or {}), **more}),
    )


def _decide(problem: Problem, request: Request) -> tuple[Sharder, bool]:
    if not request.searches:
        has_strategies = any(unit.counts is not None for unit in problem.units)
        choice = propagate(problem, by_batch=request.parallel_mode == "data_parallel" or not has_strategies)
        if request.enable_parallel_optimizer:
            choice = with_split_optimizer(problem, choice)
        return Sharder(problem, choice), False
    if request.enable_parallel_optimizer:
        _pin_optimizer(problem)
    search = Search(problem, may_be_exact=request.search_mode == "dynamic_programming")
    written = Sharder(problem, search.best())
    if request.memory_limit is None or peak_memory(written.graph) <= request.memory_limit:
        return written, search.is_exact
    return _within(request.memory_limit, problem, search, written)


def _pin_optimizer(problem: Problem) -> None:
    spread = with_split_optimizer(problem, dict.fromkeys(problem.units, problem.unsplit))
    for unit, split in spread.items():
        if split != problem.unsplit:
            unit.counts = counts_of(problem, unit, split)


def _within(limit: float, problem: Problem, search: Search, cheapest: Sharder) -> tuple[Sharder, bool]:
    """Puts a price on memory, and looks for the lowest that makes the plan fit."""
    tried = {0.0: cheapest}

    def fits(price: float) -> bool:
        tried[price] = Sharder(problem, search.best(price))
        return peak_memory(tried[price].graph) <= limit

    if high := next(filter(fits, PRICES), None):
        low = high / 8
        for _ in range(HALVINGS):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if fits(middle) else (middle, high)
    best = min(
        tried.values(),
        key=lambda each: (max(peak_memory(each.graph), limit), problem.cost(each.choice).total),
    )
    return best, False
