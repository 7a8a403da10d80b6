"""Says in words why a collective is there."""

from __future__ import annotations

from msnb.core.record import Trait, effect_of, has_trait
from msnb.ir.graph import Node, Value
from msnb.ir.signatures import Effect
from msnb.sharding.layouts import Layout
from msnb.sharding.search.grouping import Grouping
from msnb.sharding.search.routes import Hop
from msnb.sharding.search.units import Step

_NOT_OPERATORS = {
    "return": "the result",
    "Depend": "the result",
    "yield": "the place where paths meet",
    "continue": "the next pass of the loop",
    "loop": "the loop",
    "if": "the condition",
    "push": "the stack for the backward pass",
    "list_put": "the list",
    "Assign": "the Parameter",
    "python": "Python code",
}


def _name(node: Node, grouping: Grouping) -> str:
    """An operator as the user knows it."""
    step, line = grouping.steps.get(node), f" (line {node.source.line})" if node.source.line else ""
    if words := _NOT_OPERATORS.get(node.op):
        return words
    if step and step.unit.kind == "parameter":
        return f"the Parameter's update{line}" if effect_of(node) is not Effect.READ else "the Parameter"
    first = step.unit.first.node if step and step.is_follower and step.unit.first else node
    name = first.strategy.call.name if first.strategy else first.op
    return f"the gradient of {name}{line}" if first is not node else name + line


def _lying(layout: Layout) -> str:
    return f"split {layout.splits}" if any(layout.dims) else "whole"


def reason_for_route(value: Value, hop: Hop, target: Layout, user: Node, grouping: Grouping) -> str:
    maker = grouping.makers.get(value)
    tensor = f"`{value.name}`" if value.name else "a tensor"
    if maker and effect_of(maker) is Effect.READ and has_trait(maker, Trait.WHOLE):
        tensor = f"`{maker.inputs[0].name}`"
    elif maker and not value.name and maker.op not in _NOT_OPERATORS:
        tensor = f"the result of {_name(maker, grouping)}"
    if hop.reduces:
        state = f"is only a partial {hop.before.reduce} on each device"
    else:
        state = f"is {_lying(hop.before)}"
    elsewhere = " over other devices" if hop.op == "AllToAll" and hop.before.splits == target.splits else ""
    return f"{tensor} {state}, and {_name(user, grouping)} needs it {_lying(target)}{elsewhere}"


def reason_for_row(step: Step, reduce: str) -> str:
    node = step.node
    name = node.strategy.call.name if node.strategy else node.op
    return f"{name} (line {node.source.line}) works along a split axis, and needs each whole row's {reduce}"
