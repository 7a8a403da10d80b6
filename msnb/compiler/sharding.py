"""Where the compiler meets `msnb.sharding`, which is imported only once something is split."""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from msnb.context import ParallelMode, parallel
from msnb.core import dispatch, recording, trees
from msnb.core.operands import value_in
from msnb.core.parameter import Parameter, marked_reads
from msnb.core.recording import invoke
from msnb.ir.graph import Const, Graph, Value
from msnb.ir.strategy import Handle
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


def _recorder_for_strategies() -> recording.Recorder | None:
    """None where a strategy has no effect."""
    modes = ParallelMode.SEMI_AUTO_PARALLEL, ParallelMode.AUTO_PARALLEL
    recorder = recording.current()
    if recorder is None or parallel.parallel_mode not in modes or recorder.is_in_sharded_operator:
        return None
    return recorder


Splits = Sequence[int] | None


class Layouts:
    """How a function's tensor inputs and results are split, and some of the Parameters that it reads."""

    def __init__(
        self, name: str, inputs: Sequence[Splits] | None, outputs: Sequence[Splits] | None,
        parameters: Mapping[Parameter, Splits],
    ) -> None:  # fmt: skip
        self.name, self.inputs, self.outputs, self.parameters = name, inputs, outputs, parameters
        for strategy in (inputs, outputs, [*parameters.values()]):
            if strategy is not None:
                is_sequence = isinstance(strategy, tuple | list)
                well_formed(
                    self, [each for each in strategy if each is not None] if is_sequence else strategy
                )

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @recording.guards_its_own_reads
        def sharded(*args: Any, **kwargs: Any) -> Any:
            return self._call(function, args, kwargs)

        return sharded

    def _call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if _recorder_for_strategies() is None:
            return recording.invoke(function, *args, **kwargs)
        marks = {
            parameter: functools.partial(_laid_out, f"`{parameter.name}`", splits)
            for parameter, splits in self.parameters.items()
        }
        args = self._each("input", self.inputs, args)
        token = marked_reads.set({**(marked_reads.get() or {}), **marks})
        try:
            results = recording.invoke(function, *args, **kwargs)
        finally:
            marked_reads.reset(token)
        return self._each("result", self.outputs, results)

    def _each(self, what: str, strategy: Sequence[Splits] | None, tree: Any) -> Any:
        if strategy is None:
            return tree
        tensors, with_tensors = trees.select(tree, lambda leaf: isinstance(leaf, Tensor))
        if len(strategy) != len(tensors):
            raise ValueError(
                f"{self.name} has {len(tensors)} tensor {what}s, but {strategy} is for {len(strategy)}"
            )
        name = f"the {what} of {self.name}"
        return with_tensors([_laid_out(name, splits, tensor) for splits, tensor in zip(strategy, tensors)])


def _laid_out(name: str, splits: Splits, tensor: Tensor) -> Any:
    if splits is None or _recorder_for_strategies() is None:
        return tensor
    return _marked(name, (tuple(splits),), False, lambda x: x, tensor)


def shard(
    fn: Callable[..., Any], in_strategy: Sequence[Splits] | None,
    out_strategy: Sequence[Splits] | None = None, parameter_plan: Mapping[str, Splits] | None = None,
) -> Callable[..., Any]:  # fmt: skip
    """`fn`, with its tensor inputs and results split so, under semi_auto_parallel or auto_parallel.

    A strategy has a tuple for each tensor, which says into how many pieces each dimension is cut, or None to
    leave that to the planner. For a Cell, `parameter_plan` gives such tuples by its Parameters' names.
    """
    return layouts_for(fn, in_strategy, out_strategy, parameter_plan).around(fn)


def layouts_for(
    function: Any, inputs: Sequence[Splits] | None, outputs: Sequence[Splits] | None,
    plan: Mapping[str, Splits] | None,
) -> Layouts:  # fmt: skip
    name = getattr(function, "__name__", type(function).__name__)
    paths = (
        dict(function.parameters_and_names()) if plan and hasattr(function, "parameters_and_names") else {}
    )
    known = {parameter.name: parameter for parameter in paths.values()} | paths
    # MindSpore's examples write a path from outside the Cell, such as "self.block.dense.weight".
    splits = {each.removeprefix("self."): given for each, given in (plan or {}).items()}
    if unknown := [each for each in splits if each not in known]:
        raise ValueError(f"`parameter_plan` names {unknown[0]!r}, and {name} has no such Parameter")
    return Layouts(name, inputs, outputs, {known[each]: given for each, given in splits.items()})


def uses_strategies() -> bool:
    """Whether an operator that is called now would be marked with its strategy."""
    return _recorder_for_strategies() is not None


def call_as_operator(layer: Any, attribute: str, name: str, function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` as the layer's operator of that name, such as `dense.matmul`.

    It is one operator of the plan even if it has no strategy, so that giving it one changes nothing else.
    """
    operator = vars(layer).get(attribute)
    if not hasattr(operator, "in_strategy"):
        operator = types.SimpleNamespace(name=name, in_strategy=None, out_strategy=None, cross_batch=False)
    read = [each._read() if isinstance(each, Parameter) else each for each in args]  # as a `Layouts` says
    return call_sharded(operator, lambda _, *given: invoke(function, *given), read, {}, (layer, attribute))


def call_sharded(
    operator: Any,
    call: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    part_of: tuple[Any, str] | None = None,
) -> Any:
    """Call a Primitive that has a strategy or `cross_batch`, and mark the nodes that it makes."""
    if (recorder := _recorder_for_strategies()) is None:
        return call(operator, *args, **kwargs)

    def run(given: Any) -> Any:
        return call(operator, *given[0], **given[1])

    name, before, after = _name(operator), operator.in_strategy, operator.out_strategy
    if name == "OneHot" and before and args and len(before[0]) > np.ndim(args[0]):
        after, before = before[:1], None  # MindSpore gives this one a strategy for its result
    recorder.is_in_sharded_operator = True
    try:
        if before is None and not operator.cross_batch and not part_of:
            results = run((args, kwargs))
        else:
            owner, attribute = part_of or (operator, "")
            handle = Handle(id(owner), type(owner).__name__, attribute, operator.out_strategy)
            results = _marked(name, before, operator.cross_batch, run, (args, kwargs), handle)
        return (
            results if after is None else _marked(f"the result of {name}", after, False, lambda x: x, results)
        )
    finally:
        recorder.is_in_sharded_operator = False


def _copy(tensor: Tensor) -> Any:
    return OPS["cast"](tensor, dtype=tensor.dtype.dtype.name)


def _marked(
    name: str,
    strategy: Strategy | None,
    cross_batch: bool,
    run: Callable[[Any], Any],
    given: Any,
    handle: Handle | None = None,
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
        handle,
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
