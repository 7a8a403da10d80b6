"""Load merging: a Parameter that has not been written since it was read need not be read again."""

from __future__ import annotations

from collections.abc import Iterable

from msnb.core.record import Trait, effect_of, has_trait, written_by
from msnb.ir.builder import Rewriter
from msnb.ir.graph import Graph, Node, Region, Value
from msnb.ir.signatures import Effect, Effects
from msnb.passes.optimize.dce import keep_update_state


def merge_loads(graph: Graph) -> Graph:
    return _LoadMerger(graph).run(graph)


class _LoadMerger(Rewriter):
    def __init__(self, main: Graph) -> None:
        super().__init__()
        self.main, self.effects = main, Effects(main)
        self.loads: dict[Value, Node] = {}  # for each ref, a Load that is still good

    def rewrite_graph(self, graph: Graph) -> Graph:
        # Each Parameter enters the main graph once. Any other ref could be any of them.
        self.distinct = set(graph.params) if graph is self.main else set()
        self.loads = {}
        return super().rewrite_graph(graph)

    def rewrite_region(self, region: Region) -> Region:
        outer, self.loads = self.loads, dict(self.loads)
        new = super().rewrite_region(region)
        self.loads = outer
        return new

    def visit_all(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node.joined:  # a merged Load was joined into the chain where it first stood
                effects = [value for value in node.joined if value not in self.replaced]
                keep_update_state(self, self.updated(node), effects)
            else:
                self.visit(self.updated(node))

    def visit(self, node: Node) -> None:
        reads_whole = effect_of(node) is Effect.READ and has_trait(node, Trait.WHOLE)
        if reads_whole and (twin := self.loads.setdefault(node.inputs[0], node)) is not node:
            self.merge(node, twin)
            return
        if node.repeats:  # its second pass comes after the writes of its first
            self.forget_written(node)
        self.keep(node)
        self.forget_written(node)

    def forget_written(self, node: Node) -> None:
        for inner in node.walk():
            writes = not inner.regions and self.effects.of(inner) & Effect.WRITE
            if writes or has_trait(inner, Trait.SEES_PARAMETERS):
                written = written_by(inner)
                safe = self.distinct - {written} if written in self.distinct else set()
                self.loads = {ref: load for ref, load in self.loads.items() if ref in safe}
