"""Where the compiler meets `msnb.sharding`, which is imported only once something is split."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from msnb.context import ParallelMode, parallel
from msnb.core import dispatch, recording, trees
from msnb.core.operands import value_in
from msnb.ir.graph import Const, Graph, Value
from msnb.primitives import OPS, Tensor

if TYPE_CHECKING:
    from msnb.frontend.guards.guards import Guards
    from msnb.sharding.plan import Plan, Strategy


def plan_of(graph: Graph, with_dead_code: Sequence[Graph], guards: Guards) -> Plan | None:
    """The plan for a graph, under the parallel context. A change in what it reads will recompile."""
    from msnb.frontend.guards.guards import Guard

    def read(name: str) -> Any:
        value = getattr(parallel, name)
        guards.all.append(Guard(f"context.{name}", getattr, lambda: parallel, name, lambda: value))
        return value

    if (mode := read("parallel_mode")) == ParallelMode.STAND_ALONE:
        return None
    from msnb.sharding.planner import Request, plan_for

    request = Request(mode, *(read(field.name) for field in dataclasses.fields(Request)[1:]))
    if (rank := read("global_rank")) >= request.device_num:
        raise ValueError(f"`global_rank` is {rank}, and must be less than `device_num`, {request.device_num}")
    return plan_for(graph, request, with_dead_code)


def well_formed(operator: Any, strategy: Any) -> Strategy:
    """The strategy as tuples, if it has the form of one. Whether it fits is known once there are operands."""
    name = _name(operator)
    if not isinstance(strategy, tuple | list) or not all(isinstance(each, tuple | list) for each in strategy):
        raise TypeError(
            f"a strategy for {name} is a tuple with a tuple for each tensor, "
            f"such as ((8, 1),) for one matrix, and not {strategy!r}"
        )
    for pieces in (pieces for splits in strategy for pieces in splits):
        if isinstance(pieces, bool) or not hasattr(pieces, "__index__"):
            raise TypeError(f"the strategy {strategy} for {name} must hold ints, and has {pieces!r}")
        if pieces < 1:
            raise ValueError(f"the strategy {strategy} for {name} has {pieces}. To split nothing, write 1")
    return tuple(tuple(map(int, splits)) for splits in strategy)


def _name(operator: Any) -> str:
    return str(getattr(operator, "name", type(operator).__name__))


def call_sharded(
    operator: Any, call: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Call a Primitive that has a strategy or `cross_batch`, and mark the nodes that it makes."""
    modes = ParallelMode.SEMI_AUTO_PARALLEL, ParallelMode.AUTO_PARALLEL
    recorder = recording.current()
    if recorder is None or parallel.parallel_mode not in modes or recorder.is_in_sharded_operator:
        return call(operator, *args, **kwargs)

    def run(given: Any) -> Any:
        return call(operator, *given[0], **given[1])

    name, before, after = _name(operator), operator.in_strategy, operator.out_strategy
    if name == "OneHot" and before and args and len(before[0]) > np.ndim(args[0]):
        after, before = before[:1], None  # MindSpore gives this one a strategy for its result
    recorder.is_in_sharded_operator = True
    try:
        if before is None and not operator.cross_batch:
            results = run((args, kwargs))
        else:
            results = _marked(name, before, operator.cross_batch, run, (args, kwargs))
        return (
            results if after is None else _marked(f"the result of {name}", after, False, lambda x: x, results)
        )
    finally:
        recorder.is_in_sharded_operator = False


def _copy(tensor: Tensor) -> Any:
    return OPS["cast"](tensor, dtype=tensor.dtype.dtype.name)


def _marked(
    name: str, strategy: Strategy | None, cross_batch: bool, run: Callable[[Any], Any], given: Any
) -> Any:
    from msnb.sharding.strategies import mark

    recorder = recording.current()
    assert recorder is not None
    if strategy and len(strategy) > sum(isinstance(leaf, Tensor) for leaf in trees.leaves(given)):
        given = trees.map_leaves(lambda leaf: Tensor(leaf) if isinstance(leaf, np.ndarray) else leaf, given)
    tensors, with_tensors = trees.select(given, lambda leaf: isinstance(leaf, Tensor))
    operands: list[Value] = []
    for index, tensor in enumerate(tensors):
        # `matmul(x, x)` may split each operand its own way, and a constant is a new value at each use.
        value = dispatch.to_value(recorder, tensor)
        if tensor.ndim and (isinstance(value, Const) or value in operands):
            tensors[index] = _copy(tensor)
            value = dispatch.value_of(tensors[index])
        operands.append(value)
    start = len(recorder.region.nodes)

    def made_here(result: Any) -> Any:
        """An operator that does nothing, such as Identity, still needs a node to set a layout."""
        is_operand = isinstance(result, Tensor) and value_in(result) in operands
        return _copy(result) if is_operand else result

    results = trees.map_leaves(made_here, run(with_tensors(tensors)))
    if strategy is not None and len(strategy) != len(operands):
        strategy = _for_tensors(strategy, given)
    mark(
        name,
        recorder.source,
        operands,
        recorder.region.nodes[start:],
        strategy,
        cross_batch,
        parallel.device_num,
    )
    return results


def _for_tensors(strategy: Strategy, given: Any) -> Strategy:
    """A Python number among the operands may have `()` in a strategy, and 0-d tensors at the end need not."""
    operands = [*trees.leaves(given)]
    if len(strategy) > len(operands):
        return strategy
    kept = [splits for splits, each in zip(strategy, operands) if splits or isinstance(each, Tensor)]
    left_out = [each for each in operands[len(strategy) :] if isinstance(each, Tensor)]
    return (*kept, *(() for _ in left_out)) if not any(each.ndim for each in left_out) else tuple(kept)
