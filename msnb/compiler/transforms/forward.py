"""Forward mode for one call: in a mode of its own eagerly, and by the jvp pass when compiling.

`run`, the primals and `chosen` are as in reverse.py. Each primal is given its Parts, and each leaf of the
chosen part of the value comes back with its own, or with None if it is a constant.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msnb.compiler.transforms.reverse import (
    Chosen,
    Run,
    is_tensor,
    own_copy,
    own_results,
    run_on_twins,
    unshown,
)
from msnb.core import dispatch, modes, recording, tape, trees
from msnb.core.broadcasting import full
from msnb.core.gradients import shaped_like_gradient, zero_gradient
from msnb.core.interop.proxies import handed_back
from msnb.core.parameter import Parameter
from msnb.core.rules.forward import Parts, Push, each_alone, total
from msnb.passes.autodiff import is_differentiable, push_tangents
from msnb.passes.autodiff.tangents import Carrier, Columns
from msnb.primitives.shapes import CONCAT

if TYPE_CHECKING:
    from msnb.frontend.paths.trace import Trace

Pushed = tuple[Any, list[Parts | None]]


def value_and_tangents(
    name: str, run: Run, primals: list[Any], chosen: Chosen, given: Sequence[Parts], push: Push = each_alone
) -> Pushed:
    if trace := recording.front_end():
        return _compiled(trace, name, run, primals, given, chosen, Carrier(trace, push, len(given[0])))
    return _eagerly(run, primals, given, chosen, push)


def value_and_columns(
    name: str, run: Run, primals: list[Any], chosen: Chosen, given: Sequence[Any]
) -> Pushed:
    """Each primal is given many tangents, along a first axis. The function runs once for them all."""
    count = given[0]._tensor_type.shape[0]
    if trace := recording.front_end():
        return _compiled(trace, name, run, primals, [*zip(given)], chosen, Columns(trace, each_alone, count))
    value, found = _eagerly(run, primals, [*map(tuple, given)], chosen, each_alone)
    likes = map(shaped_like_gradient, trees.leaves(chosen(value)))
    return value, [None if parts is None else (stacked(parts, like),) for parts, like in zip(found, likes)]


def stacked(parts: Parts, like: Any) -> Any:
    return CONCAT(*(part[None] for part in parts), axis=0) if parts else full((0, *like.shape), 0, like.dtype)


def _changing(primals: Sequence[Any], given: Sequence[Parts]) -> dict[int, Parts]:
    """By position. A Parameter that is passed twice is still one variable, and gets the sum."""
    found: dict[int, Parts] = {}
    for position, (primal, parts) in enumerate(zip(primals, given, strict=True)):
        is_shared = isinstance(primal, Parameter)
        first = next((at for at in found if is_shared and primals[at] is primal), position)
        if parts and is_differentiable(primal._type):
            found[first] = tuple(map(total, zip(found[first], parts))) if first in found else parts
    return found


@modes.left_on_error
def _eagerly(run: Run, primals: list[Any], given: Sequence[Parts], chosen: Chosen, push: Push) -> Pushed:
    mode, twins = tape.Forward(push), list(primals)
    for position, parts in _changing(primals, given).items():
        if isinstance(primals[position], Parameter):
            mode.watch_parameter(primals[position], parts)
        else:
            twins[position] = mode.watch(primals[position], parts)
    with modes.entered(mode):
        value = run_on_twins(lambda given: own_results(run(given), chosen), primals, twins)
        leaves = list(trees.leaves(chosen(value)))
        found = [mode.tangents_of(leaf) if is_tensor(leaf) else None for leaf in leaves]
    for leaf in filter(is_tensor, trees.leaves(value)):
        tape.release(leaf)

    def own_or_zeros(leaf: Any, parts: Parts | None) -> Parts | None:
        return (
            tuple(map(own_copy, parts or [zero_gradient(leaf)] * len(given[0]))) if is_tensor(leaf) else None
        )

    return trees.map_leaves(handed_back, value), [*map(own_or_zeros, leaves, found)]


def _compiled(
    trace: Trace,
    name: str,
    run: Run,
    primals: list[Any],
    given: Sequence[Parts],
    chosen: Chosen,
    carrier: Carrier,
) -> Pushed:
    from msnb.compiler.pipeline import JVP
    from msnb.compiler.transforms.reverse_graph import Differentiated

    changing = _changing(primals, given)
    tangents = [dispatch.to_value(trace, part) for parts in changing.values() for part in parts]
    callee = Differentiated(trace, name, run, primals, chosen)
    wrt = [callee.wrt[at] for at in changing]
    with unshown():
        graph = push_tangents(callee.graph, wrt, callee.positions, carrier)
    callee.show(JVP, graph, callee.derivative(JVP.role, wrt))
    results, count = callee.call(graph, [*callee.inputs, *tangents]), len(callee.graph.result_types)
    found = zip(*[map(dispatch.wrap, results[count:])] * carrier.order)
    return callee.join.install(results[:count]), [None if at is None else next(found) for at in callee.slots]
