"""The most bytes that a device holds at once, if each tensor is freed after its last use."""

from __future__ import annotations

from collections import Counter

from msnb.core.record import Kind, Trait, has_trait, is_view, kind_of_node
from msnb.core.rules.costs import tensor_type
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.types import RowType, TensorType
from msnb.sharding.search import costs
from msnb.sharding.search.problem import nbytes


def _shares_memory(node: Node) -> bool:
    """Whether its result is all of its operand's memory, or the Parameter's."""
    rearranges = is_view(node) and kind_of_node(node) is Kind.SHAPE
    return rearranges or has_trait(node, Trait.WHOLE) or node.op in ("own_slice", "Depend")


def bytes_of(value: Value) -> int:
    if isinstance(value.type, RowType):
        return nbytes(value.type.indices) + nbytes(value.type.values)
    type_ = tensor_type(value)
    return nbytes(type_) if type_ else 0


def peak_memory(graph: Graph) -> int:
    """The inputs and the Parameters are held throughout. Constants are not counted."""
    calls = sum(_peak(each.body, costs.LOOP_PASSES) for each in graph.functions.values())
    return sum(map(bytes_of, graph.params)) + _peak(graph.body, 1) + calls


def _saved(node: Node, passes: int) -> int:
    """What a loop or a branch leaves on its stack. It is taken to stay there until the end."""
    if has_trait(node, Trait.PUSHES):
        return passes * sum(bytes_of(value) for value in node.inputs if not isinstance(value, Const))
    passes *= costs.LOOP_PASSES if node.repeats else 1
    return sum(_saved(inner, passes) for region in node.regions for inner in region.nodes)


def _peak(region: Region, passes: int) -> int:
    nodes = [*region.nodes, region.exit]
    owners: dict[Value, Value] = {}  # for each value of this region, the one whose memory it is
    last_use: dict[Value, int] = {}
    for index, node in enumerate(nodes):
        for value in () if node.joined else node.uses():
            if value in owners:
                last_use[owners[value]] = index
        shares = _shares_memory(node)
        for output, operand in zip(node.outputs, node.inputs) if shares else ():
            if operand in owners and isinstance(operand.type, TensorType):
                owners[output] = owners[operand]
        for output in () if shares else node.outputs:
            owners[output], last_use[output] = output, index
    freed = Counter[int]()
    for value, index in last_use.items():
        freed[index] += bytes_of(value)
    held = peak = 0
    for index, node in enumerate(nodes):
        held += sum(bytes_of(value) for value in node.outputs if owners.get(value) is value)
        held += _saved(node, passes) if passes else 0
        peak = max(peak, held + max((_peak(inner, 0) for inner in node.regions), default=0))
        held -= freed[index]
    return peak
