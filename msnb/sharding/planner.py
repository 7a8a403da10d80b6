"""From a graph and the parallel context to a Plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msnb.frontend.program import deep_stack
from msnb.ir.errors import CompileError
from msnb.ir.graph import Graph
from msnb.ir.types import RefType
from msnb.sharding.emit.shard import Sharder
from msnb.sharding.limits import cheapest_within
from msnb.sharding.operators import change_strategies, named_changes, operators
from msnb.sharding.plan import Plan, Strategy
from msnb.sharding.search.memory import bytes_of, peak_memory
from msnb.sharding.search.problem import Problem
from msnb.sharding.search.propagation import propagate, with_split_optimizer
from msnb.sharding.search.search import Search


@dataclass(frozen=True)
class Request:
    """The settings that a plan depends on, by their names in the context."""

    parallel_mode: str
    device_num: int
    search_mode: str = "dynamic_programming"
    memory_limit: float | None = None
    enable_parallel_optimizer: bool = False
    strategies: Mapping[str, Strategy | None] | None = None

    @property
    def searches(self) -> bool:
        return self.parallel_mode == "auto_parallel" and self.search_mode != "sharding_propagation"


@deep_stack()
def plan_for(
    graph: Graph,
    request: Request,
    earlier: Sequence[Graph] = (),
    changes: Mapping[int, Strategy | None] | None = None,
) -> Plan:
    """`earlier` is as for `Grouping`. `changes` gives other strategies to some operators, by their uids."""
    problem = Problem(graph, earlier, request.device_num, scatters_results=request.searches)
    change_strategies(problem, {**named_changes(problem, request.strategies or {}), **(changes or {})})
    written, is_optimal = _decide(problem, request)
    needed, limit = peak_memory(written.graph), request.memory_limit
    if limit is not None and needed > limit:
        advice = (
            "That is the least that the search found." if request.searches else "auto_parallel may fit it."
        )
        headline = f"the plan needs {needed:,} bytes on each device, and `memory_limit` is {limit:,.0f}"
        raise CompileError.at(graph.body.exit.source, headline, advice, RuntimeError)
    results = problem.ports[graph.name].used[problem.graph.body.exit]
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
        memory=needed,
        parameter_memory=sum(
            bytes_of(each) for each in written.graph.params if isinstance(each.type, RefType)
        ),
        is_optimal=is_optimal,
        named_strategies=request.strategies or {},
        replan=lambda more: plan_for(graph, request, earlier, {**(changes or {}), **more}),
    )


def _decide(problem: Problem, request: Request) -> tuple[Sharder, bool]:
    if not request.searches:
        has_strategies = any(unit.counts is not None for unit in problem.units)
        choice = propagate(problem, by_batch=request.parallel_mode == "data_parallel" or not has_strategies)
        if request.enable_parallel_optimizer:
            choice = with_split_optimizer(problem, choice)
        return Sharder(problem, choice), False
    may_be_exact, limit = request.search_mode == "dynamic_programming", request.memory_limit
    search = Search(problem, may_be_exact, may_gather_parameters=request.enable_parallel_optimizer)
    written = Sharder(problem, search.best())
    if limit is None or peak_memory(written.graph) <= limit:
        return written, search.is_exact
    return cheapest_within(limit, Search(problem, may_be_exact, may_gather_parameters=True))
