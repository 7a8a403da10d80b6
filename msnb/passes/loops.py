"""What can be told about a loop without running it."""

from __future__ import annotations

from msnb.core.rules.folding import constant_results
from msnb.ir.graph import TRUE, Const, Node, Region, Value
from msnb.ir.types import INT


def runs_at_least_once(loop: Node) -> bool:
    """Whether constants alone show that its first test holds, as in `for i in range(20)`."""
    test = loop.regions[0]
    known = dict(zip(test.params, loop.inputs))
    for node in test.nodes:
        operands = [each.data for value in node.inputs if type(each := known.get(value, value)) is Const]
        if len(operands) == len(node.inputs) and (results := constant_results(node, operands)):
            known.update(zip(node.outputs, map(Const, results)))
    [condition] = (known.get(value, value) for value in loop.conditions)
    return type(condition) is Const and bool(condition.data)


def flags_raised(test: Region, body: Region) -> set[int]:
    """The positions of a loop's flags that hold after any pass."""
    after = zip(body.exit.inputs, test.params, test.handed_on(len(test.params)), strict=True)
    return {
        index for index, (flag, given, kept) in enumerate(after) if flag is TRUE and kept in (given, TRUE)
    }


def surely_ends(loop: Node) -> bool:
    """Whether it counts to a fixed bound, as a `for` does, or empties a stack, as a gradient does."""
    test, body = loop.regions
    makers = {value: node for region in loop.regions for node in region.nodes for value in node.outputs}

    def step_of(counter: Value) -> int:
        index = test.params.index(counter)
        match makers.get(body.exit.inputs[index]):
            case Node(op="scalar_add", inputs=(before, Const(data=int(step)))) if (
                before is body.params[index]
            ):
                return step if test.exit.inputs[index + 1] is counter else 0
        return 0

    match makers.get(loop.conditions[0]):
        case Node(op="has_items"):
            return True
        case Node(op="scalar_lt" | "scalar_gt" as op, inputs=(counter, bound)) if counter in test.params:
            is_fixed = bound not in makers and bound not in test.params and bound.type == INT
            return is_fixed and step_of(counter) * {"scalar_lt": 1, "scalar_gt": -1}[op] > 0
    return False
