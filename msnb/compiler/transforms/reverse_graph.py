"""Reverse mode inside compiled code: the function is traced, and the gradient pass is run on that."""

from __future__ import annotations

from typing import Any

from msnb.compiler.pipeline import GRAD
from msnb.compiler.transforms.callee import Callee
from msnb.compiler.transforms.reverse import (
    ONES,
    Chosen,
    Pullback,
    Run,
    as_gradient,
    differentiated_in,
    own_results,
    seeds_for,
    writing_back,
)
from msnb.core import dispatch, recording, trees
from msnb.core.gradients import zero_gradient
from msnb.core.interop.leaving import LostGradientError
from msnb.core.interop.proxies import of_class
from msnb.core.operands import Number
from msnb.core.parameter import Parameter
from msnb.core.registry import OPS
from msnb.frontend.paths.trace import Trace
from msnb.ir.graph import FALSE, TRUE, Graph, Value
from msnb.ir.types import TensorType
from msnb.passes.autodiff import (
    Cotangent,
    as_result,
    differentiate,
    differentiate_in_halves,
    is_differentiable,
    whole_again,
    with_gradients_kept,
)
from msnb.passes.autodiff.leaving import require_results_of_the_graph


def value_and_gradients(
    trace: Trace, name: str, run: Run, primals: list[Any], chosen: Chosen, sens: Any
) -> tuple[Any, list[Any]]:
    callee = _Differentiated(trace, name, run, primals, chosen)
    seeds = [] if sens is ONES else callee.seeds(sens)
    positions = callee.positions + callee.floats if sens is ONES else callee.positions
    params = [None] * len(positions) if sens is ONES else [Value(seed.type, "sens") for seed in seeds]
    graph = differentiate(callee.graph, callee.wrt, params, positions)
    callee.show(GRAD, graph)
    results = callee.call(graph, [*callee.inputs, *seeds])
    count = len(callee.graph.result_types)
    return callee.join.install(results[:count]), [
        *map(as_gradient, map(dispatch.wrap, results[count:]), primals)
    ]


def value_and_pullback(
    trace: Trace, name: str, run: Run, primals: list[Any], chosen: Chosen
) -> tuple[Any, Pullback]:
    callee = _Differentiated(trace, name, run, primals, chosen)
    callee.require_tensors()
    forward, backward = differentiate_in_halves(callee.graph, callee.wrt)
    functions = {**forward.functions, **backward.functions, backward.name: backward}
    callee.show(GRAD, Graph(forward.name, forward.body, forward.result_types, functions))
    *results, stack = callee.call(forward, callee.inputs)
    value = callee.join.install(results)

    def pullback(sens: Any) -> list[Any]:
        if recording.current() is not trace:
            raise TypeError("a function that `vjp` made inside compiled code can be called only there")
        seeds = dict(zip(callee.positions, callee.seeds(sens, chosen(value))))
        inputs = [stack]
        for position, result in enumerate(results):
            if is_differentiable(result.type):
                zeros = (
                    None
                    if position in seeds
                    else dispatch.to_value(trace, zero_gradient(dispatch.wrap(result)))
                )
                inputs += [zeros, FALSE] if zeros else [seeds[position], TRUE]
        found = iter(callee.call(backward, [*map(_as_type_of, inputs, backward.params)]))
        gradients = [
            whole_again(callee.graph, each, as_result(Cotangent(next(found), next(found))))
            if is_differentiable(each.type)
            else None
            for each in callee.wrt
        ]
        return [*map(as_gradient, gradients, primals)]

    return value, pullback


def _as_type_of(given: Value, param: Value) -> Value:
    """The backward half may take the gradient of an integer as a float."""
    if (
        isinstance(given.type, TensorType)
        and isinstance(param.type, TensorType)
        and given.type.dtype != param.type.dtype
    ):
        return dispatch.value_of(OPS["cast"](dispatch.wrap(given), dtype=param.type.dtype.name))
    return given


class _Differentiated(Callee):
    """The function to differentiate. `wrt` are its primals, and `positions` the results that are chosen."""

    def __init__(self, trace: Trace, name: str, run: Run, primals: list[Any], chosen: Chosen) -> None:
        outer = [dispatch.to_value(trace, primal) for primal in primals]
        self.wrt = [
            value if isinstance(primal, Parameter) else Value(value.type, value.name)
            for primal, value in zip(primals, outer)
        ]
        passed = {inner: value for inner, value in zip(self.wrt, outer) if inner is not value}
        watched = [
            trace.heap.notice(of_class(primal, dispatch.wrap(inner))) if inner in passed else primal
            for inner, primal in zip(self.wrt, primals)
        ]

        def action() -> Any:
            with writing_back(primals, watched):
                value = trace.heap.notice(own_results(trace.checked(run(watched)), chosen))
            self.part = chosen(value)
            require_results_of_the_graph(trace.region.walk(), trees.leaves(self.part))
            return value

        super().__init__(trace, name, passed, action, "differentiated")
        self.positions = [self.join.slot_of(leaf) for leaf in differentiated_in(self.part)]
        numbers = (
            leaf for leaf in trees.leaves(self.part) if isinstance(leaf, Number) and leaf.kind is float
        )
        self.floats = [self.join.slot_of(leaf) for leaf in numbers if self.join.has_merged([leaf])]

    def require_tensors(self) -> None:
        """A float from `math` has a gradient, but only a tensor can be given one to start from."""
        ends = with_gradients_kept(self.graph, self.wrt)[1] if self.floats else ()
        if any(isinstance(ends[position].type, TensorType) for position in self.floats):
            raise LostGradientError("giving a Python float as the result")

    def seeds(self, sens: Any, part: Any = None) -> list[Value]:
        self.require_tensors()
        return [
            dispatch.to_value(self.trace, seed)
            for seed in seeds_for(self.part if part is None else part, sens)
        ]
