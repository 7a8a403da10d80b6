"""Reverse mode for one call: on autograd's tape when running eagerly, by the gradient pass when compiling.

Both take `run`, a function from a list of primals to a value, and `chosen`, which picks the part of that
value to differentiate. A primal is a Tensor, a RowTensor or a Parameter.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msnb.compiler.callee import Callee
from msnb.compiler.pipeline import GRAD_SUMMARY
from msnb.frontend.trace import Trace
from msnb.ir.graph import FALSE, TRUE, Graph, Value
from msnb.passes.grad import differentiate, differentiate_in_halves, is_differentiable
from msnb.primitives import dispatch, recording, tape, trees
from msnb.primitives.gradients import add_gradients, shaped_like_gradient, zero_gradient
from msnb.primitives.operands import Opaque
from msnb.primitives.parameter import Parameter
from msnb.primitives.row_tensor import RowTensor
from msnb.primitives.shapes import RESHAPE, broadcast_like, broadcasts_to, full
from msnb.primitives.tensor import Tensor

Run = Callable[[list[Any]], Any]
Chosen = Callable[[Any], Any]
Pullback = Callable[[Any], list[Any]]
"""From gradients for the chosen part, in its structure, to one for each primal."""

ONES: Any = object()
"""In place of those gradients: ones throughout."""


def is_tensor(leaf: Any) -> bool:
    return isinstance(leaf, Tensor | RowTensor)


def value_and_gradients(
    name: str, run: Run, primals: list[Any], chosen: Chosen, sens: Any = ONES
) -> tuple[Any, list[Any]]:
    if not isinstance(trace := recording.current(), Trace):
        value, pullback = _on_tape(run, primals, chosen)
        return value, pullback(sens)
    callee = _Differentiated(trace, name, run, primals, chosen)
    seeds = [] if sens is ONES else callee.seeds(sens)
    params = [None] * len(callee.positions) if sens is ONES else [Value(seed.type, "sens") for seed in seeds]
    graph = differentiate(callee.graph, callee.wrt, params, callee.positions)
    callee.show("grad", graph, GRAD_SUMMARY)
    results = callee.call(graph, [*callee.inputs, *seeds])
    count = len(callee.graph.result_types)
    return callee.join.install(results[:count]), [
        *map(_as_gradient, map(dispatch.wrap, results[count:]), primals)
    ]


def value_and_pullback(name: str, run: Run, primals: list[Any], chosen: Chosen) -> tuple[Any, Pullback]:
    if not isinstance(trace := recording.current(), Trace):
        return _on_tape(run, primals, chosen)
    callee = _Differentiated(trace, name, run, primals, chosen)
    forward, backward = differentiate_in_halves(callee.graph, callee.wrt)
    functions = {**forward.functions, **backward.functions, backward.name: backward}
    callee.show("grad", Graph(forward.name, forward.body, forward.result_types, functions), GRAD_SUMMARY)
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
        found = iter(callee.call(backward, inputs)[::2])
        return [
            _as_gradient(dispatch.wrap(next(found)) if is_differentiable(each._type) else None, each)
            for each in primals
        ]

    return value, pullback


def _as_gradient(gradient: Any, primal: Any) -> Any:
    gradient = zero_gradient(primal) if gradient is None else gradient
    return (
        RowTensor(primal.indices, gradient, primal.dense_shape) if isinstance(primal, RowTensor) else gradient
    )


def _own_copy(leaf: Any) -> Any:
    """Each result becomes an object of its own, and a Parameter among them is read."""
    return (
        type(leaf)._of(leaf._data)
        if isinstance(leaf, RowTensor)
        else Tensor(leaf)
        if is_tensor(leaf)
        else leaf
    )


def _differentiated(part: Any) -> list[Any]:
    if any(isinstance(leaf, Opaque) for leaf in trees.leaves(part)):
        raise TypeError(
            "the result comes from Python code that runs outside the graph, so it has no gradient"
        )
    return [leaf for leaf in trees.leaves(part) if is_tensor(leaf)]


def _seeds(part: Any, sens: Any) -> list[Tensor]:
    """A gradient for each tensor in `part`, of its type."""
    if sens is ONES:
        return [full(like.shape, 1, like.dtype) for like in map(shaped_like_gradient, _differentiated(part))]
    if is_tensor(part):
        is_wrapped = isinstance(sens, tuple | list) and len(sens) == 1 and is_tensor(sens[0])
        return [_seed(shaped_like_gradient(part), shaped_like_gradient(sens[0] if is_wrapped else sens))]
    results, given = trees.children(part), trees.children(sens)
    if isinstance(part, dict) and isinstance(sens, dict) and part.keys() == sens.keys():
        given = [sens[key] for key in part]
    if len(results) == 1 and is_tensor(sens):
        given = [sens]
    if results and len(given) != len(results):
        raise ValueError(
            f"the function has {len(results)} results, but {len(given) or 1} gradients were given for them"
        )
    return [seed for pair in zip(results, given) for seed in _seeds(*pair)]


def _seed(result: Tensor, sens: Any) -> Any:
    seed, type_ = Tensor(sens, result.dtype), result._tensor_type
    if seed._tensor_type.size == type_.size == 1 and seed.ndim != result.ndim:
        return RESHAPE(seed, *type_.shape)
    if not broadcasts_to(seed._tensor_type.shape, type_.shape):
        raise ValueError(f"a result is {type_}, but the gradient given for it is {seed._tensor_type}")
    # A size that is not known yet is checked by the gradient pass, where the result is at hand.
    return seed if type_.size is None else broadcast_like(seed, result)


def _on_tape(run: Run, primals: list[Any], chosen: Chosen) -> tuple[Any, Pullback]:
    recorded, roots, watched = tape.Tape(), [], []
    with recorded.recording():
        for primal in primals:
            if isinstance(primal, Parameter):
                watched.append(primal)
                roots.append(recorded.watch_parameter(primal))
            else:
                data, root = recorded.watch(primal._data)
                watched.append(type(primal)._of(data))
                roots.append(root if is_differentiable(primal._type) else None)
        value = trees.map_leaves(_own_copy, run(watched))
        ends = [
            recorded.node_of(leaf._data) if is_differentiable(leaf._type) else None
            for leaf in _differentiated(chosen(value))
        ]
    for leaf in filter(is_tensor, trees.leaves(value)):
        leaf._data = tape.live(leaf._data)

    def pullback(sens: Any) -> list[Any]:
        if recording.current() is not None:
            raise TypeError("a function that `vjp` made in eager code cannot be called in compiled code")
        seeds = [(end, seed) for end, seed in zip(ends, _seeds(chosen(value), sens)) if end is not None]
        found = tape.backpropagate(seeds, add_gradients)
        return [_as_gradient(_own_copy(found.get(root)), primal) for root, primal in zip(roots, primals)]

    return value, pullback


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
            trace.heap.notice(dispatch.wrap(inner)) if inner in passed else primal
            for inner, primal in zip(self.wrt, primals)
        ]

        def action() -> Any:
            value = trace.heap.notice(trees.map_leaves(_own_copy, trace.checked(run(watched))))
            self.part = chosen(value)
            return value

        super().__init__(trace, name, passed, action, "differentiated")
        self.positions = [self.join.slot_of(leaf) for leaf in _differentiated(self.part)]

    def seeds(self, sens: Any, part: Any = None) -> list[Value]:
        return [
            dispatch.to_value(self.trace, seed) for seed in _seeds(self.part if part is None else part, sens)
        ]
