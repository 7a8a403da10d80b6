"""A fused group becomes one loop, in which values pass from node to node in registers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

from msnb.backends.llvm.kernels.loops import add_loop, new_total, reduce
from msnb.backends.llvm.kernels.sweep import Total
from msnb.backends.llvm.kernels.terms import Formula, Term
from msnb.backends.llvm.lowerings.halves import converted, widened_var, working_dtype
from msnb.backends.llvm.lowerings.table import LOWERINGS, InLoop, form_of
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import Picked, View, common_order, new_view
from msnb.backends.llvm.registers.elements import Checked
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.lowering import Sizes
from msnb.core.record import Kind, kind_of_node
from msnb.ir.graph import Node, Value


def _reduces(node: Node) -> bool:
    return kind_of_node(node) is Kind.REDUCTION


def _lowering(node: Node) -> InLoop:
    lowering = LOWERINGS[node.op]
    assert isinstance(lowering, InLoop), f"`{node.op}` cannot be in a fused group"
    return lowering


def shape_of_loop(nodes: Sequence[Node]) -> Sizes:
    return form_of((nodes[0].inputs if _reduces(nodes[0]) else nodes[0].outputs)[0].type).shape


def lower_group(
    plan: Plan, nodes: Sequence[Node], results: Sequence[Value], view_of: Callable[[Value], View | Picked]
) -> list[View]:
    """The nodes work on one shape, and the reductions among them are over the same axes."""
    makers = {node.outputs[0]: node for node in nodes}
    inputs = list(dict.fromkeys(value for node in nodes for value in node.inputs if value not in makers))
    views = [view_of(value) for value in inputs]
    shape = shape_of_loop(nodes)
    axes = next((node.attrs["axes"] for node in nodes if _reduces(node)), range(len(shape)))
    plain = [each for each in views if isinstance(each, View)]
    order = common_order(shape, plain) if plain == views else ()

    def target(value: Value) -> View | Total:
        node, dtype = makers[value], form_of(value.type).dtype
        if _reduces(node):
            return new_total(node.op, working_dtype(dtype), shape, axes, order)
        return new_view(dtype, shape, order)

    values, is_wrong = _formulas(nodes, dict(zip(inputs, views)))
    targets = [target(value) for value in results]
    flags = [new_total("any", bool, shape, axes, order) for _ in is_wrong]
    add_loop(plan, shape, [*(values[value] for value in results), *is_wrong], [*targets, *flags], axes)
    for flag in (each.view for each in flags):
        plan.give_up_if(
            flag if flag.size == 1 else reduce(plan, "any", range(len(shape)), lambda x: x, bool, flag)
        )
    return [
        converted(plan, each.view.reshaped(*form.shape), form.dtype) if isinstance(each, Total) else each
        for form, each in zip((form_of(value.type) for value in results), targets)
    ]


def _formulas(nodes: Sequence[Node], values: dict[Value, Formula]) -> tuple[dict[Value, Formula], list[Term]]:
    """Each node's value (for a reduction, what it takes in), and whether a check failed, if any is made."""
    is_wrong: list[Term] = []
    for node in nodes:
        term = Term(functools.partial(_in_registers, node), [values[value] for value in node.inputs])
        if _lowering(node).checks(node):
            is_wrong = [Term(operator.or_, [*is_wrong, term[1]]) if is_wrong else term[1]]
            term = term[0]
        values[node.outputs[0]] = term
    return values, is_wrong


def _in_registers(node: Node, *operands: Var) -> Var | Checked:
    result: Var | Checked = _lowering(node).function(node, *map(widened_var, operands))
    dtype = form_of(node.outputs[0].type).dtype
    if isinstance(result, Checked):
        return Checked(result.value.to(dtype), result.is_wrong)
    return result if _reduces(node) else result.to(dtype)
