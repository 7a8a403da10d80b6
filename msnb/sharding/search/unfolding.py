"""Lets the planner see through the gradient of a weight that many matrices were multiplied by.

That gradient folds [time, batch, width] into rows, and takes one product over them all. Rows that were
folded can be cut only by time, so a split by batch would have to be gathered first. But a sum does not care
in which order its rows come. So the planner is shown one node, `matmul_over_rows`, that takes the tensors
unfolded, and each device folds its own shards: see `primitives/contractions.py`.
"""

from __future__ import annotations

from collections.abc import Sequence

from msnb.core.rules.costs import elements, shape_of
from msnb.ir.builder import Rewriter
from msnb.ir.graph import Const, Graph, Node, Value
from msnb.ir.types import Shape
from msnb.passes.optimize.dce import remove_dead_code


def unfold_weight_gradients(graph: Graph, earlier: Sequence[Graph]) -> Graph:
    unfolder = _Unfolder([node for each in (*earlier, graph) for node in each.nodes()])
    unfolded = unfolder.run(graph)
    return remove_dead_code(unfolded) if unfolder.has_changed else graph


class _Unfolder(Rewriter):
    def __init__(self, nodes: Sequence[Node]) -> None:
        super().__init__()
        self.makers = {value: node for node in nodes for value in node.outputs}
        self.leading = {
            node.uid: shape_of(node.inputs[0])[:-1]
            for node in nodes
            if node.op == "matmul" and len(shape_of(node.inputs[1])) == 2 < len(shape_of(node.inputs[0]))
        }
        self.has_changed = False

    def visit(self, node: Node) -> None:
        leading = self.leading.get(node.forward or 0)
        match node, self.makers.get(node.inputs[0]) if leading and node.inputs else None:
            case Node(op="matmul"), Node(op="transpose", inputs=[rows], attrs={"axes": (1, 0)}) if leading:
                self._unfold(node, (rows, node.inputs[1]), leading)
            case _:
                self.keep(node)

    def _unfold(self, node: Node, folded: tuple[Value, Value], leading: Shape) -> None:
        shapes = [*map(shape_of, folded)]
        is_sized = None not in (*leading, *shapes[0], *shapes[1])
        if not is_sized or any(shape[:-1] != (elements(leading),) for shape in shapes):
            self.keep(node)
            return
        self.stand_in_for(node)
        self.add(
            node.but(op="matmul_over_rows", inputs=tuple([self._unfolded(each, leading) for each in folded]))
        )
        self.has_changed = True

    def _unfolded(self, value: Value, leading: Shape) -> Value:
        shape, maker = (*leading, shape_of(value)[-1]), self.makers.get(value)
        source = maker.inputs[0] if maker and maker.op == "reshape" else value
        return source if shape_of(source) == shape else self.apply("reshape", source, *map(Const, shape))
