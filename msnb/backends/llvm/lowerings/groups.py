"""A fused group becomes one loop, in which values pass from node to node in registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msnb.backends.llvm.kernels.loops import Target, Total, new_total, reduce, run_loop
from msnb.backends.llvm.lowerings.numbers import number_as
from msnb.backends.llvm.lowerings.table import form_of
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import Picked, Sizes, View, common_order, new_view
from msnb.backends.llvm.registers.elements import ELEMENTWISE, REDUCERS, SMALL_POWERS, Checked
from msnb.backends.llvm.registers.emitter import Var
from msnb.ir import dtypes
from msnb.ir.graph import Const, Node, Value
from msnb.ir.types import NumberType


def can_be_in_a_loop(node: Node) -> bool:
    """The exceptions are the cases whose rounding NumPy defines by more than one operation."""
    is_float = dtypes.is_float(form_of(node.outputs[0].type).dtype)
    if node.op == "floordiv":
        return not is_float
    if node.op == "round":
        return bool(node.attrs["decimals"] == 0)
    if node.op == "pow" and not is_float:
        power = node.inputs[1]
        return isinstance(power, Const) and not power.data.ndim and power.data in SMALL_POWERS
    return node.op in ELEMENTWISE or node.op in REDUCERS


def shape_of_loop(nodes: Sequence[Node]) -> Sizes:
    return form_of((nodes[0].inputs if nodes[0].op in REDUCERS else nodes[0].outputs)[0].type).shape


def lower_group(
    plan: Plan, nodes: Sequence[Node], results: Sequence[Value], view_of: Callable[[Value], View | Picked]
) -> list[View]:
    """The nodes work on one shape, and the reductions among them are over the same axes."""
    makers = {node.outputs[0]: node for node in nodes}
    inputs = list(dict.fromkeys(value for node in nodes for value in node.inputs if value not in makers))
    views = [view_of(value) for value in inputs]
    shape = shape_of_loop(nodes)
    axes = next((node.attrs["axes"] for node in nodes if node.op in REDUCERS), range(len(shape)))
    plain = [each for each in views if isinstance(each, View)]
    order = common_order(shape, plain) if plain == views else ()

    def target(value: Value) -> View | Total:
        op, dtype = makers[value].op, form_of(value.type).dtype
        return new_total(op, dtype, shape, axes, order) if op in REDUCERS else new_view(dtype, shape, order)

    def body(*operands: Var) -> list[Var]:
        values, is_wrong = _computed(nodes, dict(zip(inputs, operands)))
        return [*(values[value] for value in results), *is_wrong]

    targets = [target(value) for value in results]
    flags = [new_total("any", bool, shape, axes, order)] if any(map(_is_checked, nodes)) else []
    outputs: list[Target] = [*targets, *flags]
    reduced = axes if any(isinstance(each, Total) for each in outputs) else ()
    run_loop(plan, shape, body, views, outputs, reduced)
    for flag in (each.view for each in flags):
        plan.give_up_if(
            flag if flag.size == 1 else reduce(plan, "any", range(len(shape)), lambda x: x, bool, flag)
        )
    return [
        each.view.reshaped(*form_of(value.type).shape) if isinstance(each, Total) else each
        for value, each in zip(results, targets)
    ]


def _is_checked(node: Node) -> bool:
    given, result = form_of(node.inputs[0].type).dtype, form_of(node.outputs[0].type).dtype
    if node.op == "cast":
        return dtypes.is_integer(result) and (
            dtypes.is_float(given) or isinstance(node.inputs[0].type, NumberType)
        )
    return node.op == "in_range" or node.op in ("floordiv", "mod", "fmod") and not dtypes.is_float(result)


def _computed(nodes: Sequence[Node], values: dict[Value, Var]) -> tuple[dict[Value, Var], list[Var]]:
    """Each node's value (for a reduction, what it takes in), and whether a check failed, if any is made."""
    is_wrong: list[Var] = []
    for node in nodes:
        [output], operands = node.outputs, [values[value] for value in node.inputs]
        result: Var | Checked
        if node.op in REDUCERS:
            result = operands[0].to(form_of(output.type).dtype)
        elif node.op == "cast" and isinstance(node.inputs[0].type, NumberType):
            result = number_as(operands[0], form_of(output.type).dtype)
        else:
            result = ELEMENTWISE[node.op](*operands, **node.attrs)
        if isinstance(result, Checked):
            is_wrong = [is_wrong[0] | result.is_wrong if is_wrong else result.is_wrong]
            result = result.value
        values[output] = result
    return values, is_wrong
