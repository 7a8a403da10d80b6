"""Auto-monad: turns the program order of side effects into edges.

The U chain orders Parameters, and the IO chain orders prints and Python. An effect takes its chain's token,
and `UpdateState(token, effect)` makes the next one. Reads share a token, since their order among themselves
does not matter; the next write waits for all of them. After this pass any topological order of the nodes
gives the same answer, so later passes may move and drop nodes by looking at edges alone.
"""

from __future__ import annotations

from collections.abc import Sequence

from msnb.ir.builder import Rewriter
from msnb.ir.graph import Graph, Node, Region, Value
from msnb.ir.signatures import Effect, Effects
from msnb.ir.types import NamedType, U


def order_effects(graph: Graph) -> Graph:
    """The graph's exits must have been lowered. Its tokens become its last parameters."""
    return _AutoMonad(graph).run(graph)


def _new_tokens(chains: Sequence[NamedType]) -> tuple[Value, ...]:
    return tuple(Value(chain, chain.name.lower()) for chain in chains)


class _AutoMonad(Rewriter):
    def __init__(self, main: Graph) -> None:
        super().__init__()
        self.main, self.effects = main, Effects(main)
        self.tokens: dict[object, Value] = {}  # the latest token of each chain
        self.reads: list[Node] = []  # the Loads since the latest U token

    def rewrite_graph(self, graph: Graph) -> Graph:
        chains = self.effects.of_nodes(graph.body.nodes).chains
        if not chains:
            return graph
        tokens = _new_tokens(chains)
        body = self.threaded(graph.body, tokens, params=tokens)
        results = graph.body.exit.inputs
        if graph is not self.main or not results:
            return Graph(graph.name, body, (*graph.result_types, *chains))
        with self.inside(body):
            self.stand_in_for(graph.body.exit)
            ready = self.add(self.node("Depend", body.exit.inputs, [Value(value.type) for value in results]))
        body.exit = body.exit.but(inputs=ready)
        return Graph(graph.name, body, graph.result_types)

    def threaded(self, region: Region, tokens: Sequence[Value], params: Sequence[Value] = ()) -> Region:
        """The region, starting from `tokens` and carrying its last tokens out."""
        outer = self.tokens, self.reads
        self.tokens, self.reads = {token.type: token for token in tokens}, []
        with self.inside(Region((*region.params, *params))) as new:
            self.visit_all(region.nodes)
            last = self.after_reads([token.type for token in tokens])
            new.exit = region.exit.but(inputs=(*region.exit.inputs, *last))
        self.tokens, self.reads = outer
        return new

    def visit(self, node: Node) -> None:
        effect = self.effects.of(node)
        if not effect:
            self.add(node)
        elif node.regions or node.callee:
            self.thread_through(node, effect.chains)
        elif effect is Effect.READ:
            self.add(node.but(inputs=(*node.inputs, self.tokens[U])))
            self.reads.append(node)
        else:
            self.add(node.but(inputs=(*node.inputs, *self.after_reads(effect.chains))))
            for chain in effect.chains:
                self.update_state(chain, [node])

    def thread_through(self, node: Node, chains: Sequence[NamedType]) -> None:
        """An `if` uses the tokens as it does any outer value. A loop and a call are passed them."""
        before, after = self.after_reads(chains), _new_tokens(chains)
        regions = []
        for region in node.regions:
            params = _new_tokens(chains) if node.repeats else ()
            regions.append(self.threaded(region, params or before, params))
        inputs = (*node.inputs, *before) if node.repeats or node.callee else node.inputs
        self.add(node.but(inputs=inputs, outputs=(*node.outputs, *after), regions=tuple(regions)))
        self.tokens.update(zip(chains, after))

    def after_reads(self, chains: Sequence[object]) -> list[Value]:
        """Tokens of these chains that come after every effect so far."""
        if U in chains and self.reads:
            self.update_state(U, self.reads)
            self.reads = []
        return [self.tokens[chain] for chain in chains]

    def update_state(self, chain: NamedType, effects: Sequence[Node]) -> None:
        self.stand_in_for(effects[-1])
        self.origin = ()
        inputs = [self.tokens[chain], *(node.outputs[0] for node in effects)]
        [self.tokens[chain]] = self.add(self.node("UpdateState", inputs, _new_tokens([chain])))
