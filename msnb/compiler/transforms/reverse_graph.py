"""Reverse mode inside compiled code: the function is traced, and the gradient pass is run on that."""

from __future__ import annotations

from typing import Any

from msnb.backends.stages import Derivative, Role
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
    run_on_twins,
    seeds_for,
)
from msnb.core import dispatch, recording, trees
from msnb.core.broadcasting import full
from msnb.core.gradients import zero_gradient
from msnb.core.growing import NOT_A_TREE
from msnb.core.interop.proxies import of_class
from msnb.core.operands import Number
from msnb.core.parameter import Parameter
from msnb.core.record import Op
from msnb.core.registry import OPS
from msnb.frontend.calls import guises, lists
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
from msnb.passes.autodiff.leaving import CARRIERS, require_results_of_the_graph


def value_and_gradients(
    trace: Trace, name: str, run: Run, primals: list[Any], chosen: Chosen, sens: Any
) -> tuple[Any, list[Any]]:
    callee = Differentiated(trace, name, run, primals, chosen, sums_lists=sens is ONES)
    seeds = [] if sens is ONES else callee.seeds(sens)
    params = [None] * len(callee.positions) if sens is ONES else [Value(seed.type, "sens") for seed in seeds]
    graph = differentiate(callee.graph, callee.wrt, params, callee.positions)
    callee.show(GRAD, graph, callee.derivative(Role.GRADIENT, callee.wrt, sens is not ONES))
    results = callee.call(graph, [*callee.inputs, *seeds])
    count = len(callee.graph.result_types)
    value = callee.join.install(results[:count])
    gradients = [*map(as_gradient, map(dispatch.wrap, results[count:]), primals)]
    return value[0] if callee.totals else value, gradients


def value_and_pullback(
    trace: Trace, name: str, run: Run, primals: list[Any], chosen: Chosen
) -> tuple[Any, Pullback]:
    callee = Differentiated(trace, name, run, primals, chosen)
    forward, backward = differentiate_in_halves(callee.graph, callee.wrt, callee.floats)
    functions = {**forward.functions, **backward.functions, backward.name: backward}
    both = Graph(forward.name, forward.body, forward.result_types, functions)
    callee.show(GRAD, both, callee.derivative(Role.GRADIENT, callee.wrt, is_weighted=True))
    *results, stack = callee.call(forward, callee.inputs)
    count = len(callee.graph.result_types)
    value, again = callee.join.install(results[:count]), {at: count + i for i, at in enumerate(callee.floats)}

    def pullback(sens: Any) -> list[Any]:
        if recording.current() is not trace:
            raise TypeError("a function that `vjp` made inside compiled code can be called only there")
        seeds = dict(zip((again.get(at, at) for at in callee.positions), callee.seeds(sens, chosen(value))))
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

    return value, Pullback(pullback, callee.as_tensors(chosen(value)), callee.primitives)


def _as_type_of(given: Value, param: Value) -> Value:
    """The backward half may take the gradient of an integer as a float."""
    if (
        isinstance(given.type, TensorType)
        and isinstance(param.type, TensorType)
        and given.type.dtype != param.type.dtype
    ):
        return dispatch.value_of(OPS["cast"](dispatch.wrap(given), dtype=param.type.dtype.name))
    return given


class Differentiated(Callee):
    """The function to differentiate. `wrt` are its primals, and `positions` the results that are chosen.

    With `sums_lists`, the `totals` of the growing lists among those take their place. They follow the value.
    """

    def __init__(
        self, trace: Trace, name: str, run: Run, primals: list[Any], chosen: Chosen, sums_lists: bool = False
    ) -> None:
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
        for twin, primal in zip(watched, primals):
            if trace.heap.guises.may_be_a_parameter(primal):
                trace.heap.guises.note(twin, [Parameter])

        def results(twins: list[Any]) -> Any:
            value = trace.checked(run(twins))
            growing = lists.growing_lists_in(chosen(value)) if trace.heap.has_growing_lists else []
            if growing and not sums_lists and lists.given_back(trace, (growing,)) is None:
                raise TypeError(NOT_A_TREE)
            self.totals = [t for each in growing if sums_lists for t in lists.totals(trace, each)]
            return trace.heap.notice(own_results(value, chosen))

        def action() -> Any:
            value = run_on_twins(results, primals, watched)
            self.part = (chosen(value), self.totals) if self.totals else chosen(value)
            require_results_of_the_graph(trace.region.walk(), trees.leaves(self.part))
            return (value, self.totals) if self.totals else value

        super().__init__(trace, name, passed, action, "differentiated")
        guises.require_no_other_reads(trace, primals, [*self.inputs, *self.wrt])
        leaves, tensors = list(trees.leaves(self.part)), set(map(id, differentiated_in(self.part)))
        floats = {id(leaf): self.join.slot_of(leaf) for leaf in leaves if self._is_computed_float(leaf)}
        ends = with_gradients_kept(self.graph, self.wrt)[1] if floats else ()
        floats = {key: at for key, at in floats.items() if isinstance(ends[at].type, TensorType)}
        self.floats = list(floats.values())  # the positions of the Python floats that carry a gradient
        self.slots = [
            self.join.slot_of(leaf) if id(leaf) in tensors else floats.get(id(leaf)) for leaf in leaves
        ]
        self.positions = [at for at in self.slots if at is not None]

    def derivative(self, role: Role, wrt: list[Value], is_weighted: bool = False) -> Derivative:
        without_exits = self.steps[1].graph
        return Derivative(role, without_exits, wrt, self.positions, is_weighted)

    def _is_computed_float(self, leaf: Any) -> bool:
        return isinstance(leaf, Number) and leaf._type in CARRIERS and self.join.has_merged([leaf])

    def as_tensors(self, part: Any) -> Any:
        """The chosen part, as its gradients are."""
        slots = iter(self.slots)
        return trees.map_leaves(
            lambda leaf: full((), 0, CARRIERS[leaf._type].dtype) if next(slots) in self.floats else leaf, part
        )

    def primitives(self) -> set[Op]:
        return {OPS[node.op] for node in self.graph.nodes() if node.op in OPS}

    def seeds(self, sens: Any, part: Any = None) -> list[Value]:
        like = self.as_tensors(self.part if part is None else part)
        return [dispatch.to_value(self.trace, seed) for seed in seeds_for(like, sens)]
