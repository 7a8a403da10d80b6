"""Turns `break`, `continue` and `return` into flags, so that every region runs to its end.

A region that can be left early is lowered to an `Outcome`: a flag for each exit that says whether it was
taken, and the values that each exit carries. The code after an early exit runs under an `if` on the flags.
The gradient needs this form, because going backwards there is no way to jump into the middle of a region.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msnb.ir.builder import Rewriter
from msnb.ir.graph import FALSE, TRUE, Const, Graph, Node, Region, Unset, Value
from msnb.ir.signatures import SIGNATURES
from msnb.passes import flags
from msnb.passes.branches import Branch
from msnb.passes.optimize.dce import remove_dead_code
from msnb.passes.uses import last_uses, used_later

Exit = tuple[str, int | None]
"""An exit's op and label."""

ONWARD: Exit = ("yield", None)  # not leaving: on to the next node, or out by the region's own `yield`
RETURN: Exit = ("return", None)
FLAG_NAMES = {"yield": "running", "continue": "running", "break": "broke", "return": "returned"}

NESTED_EXITS = 4
"""With more early exits in a row than this, the guards stand one after another instead of nesting."""


@dataclass
class Outcome:
    taken: dict[Exit, Value]
    values: dict[Exit, Sequence[Value]]  # keyed by `_slot`

    def without(self, exit: Exit) -> Outcome:
        """What is left, given that `exit` was not the one taken."""
        taken = {other: flag for other, flag in self.taken.items() if other != exit}
        values = {_slot(other): self.values[_slot(other)] for other in taken}
        return Outcome(dict.fromkeys(taken, TRUE) if len(taken) == 1 else taken, values)


def _slot(exit: Exit) -> Exit:
    """A loop's `break` and `continue` carry the same variables."""
    return ("break", exit[1]) if exit[0] == "continue" else exit


def lower_exits(graph: Graph) -> Graph:
    lowering = _Lowering()
    lowered = lowering.run(graph)
    if all(new.body is old.body for new, old in zip(lowered.graphs(), graph.graphs())):
        return lowered
    # Flags were made for every exit, needed or not. The user's own dead code waits for its pass.
    users_own = {node.uid for node in graph.nodes() if node.op in SIGNATURES}
    return remove_dead_code(lowered, spare=users_own)


class _Lowering(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._escapes: dict[Node, frozenset[Exit]] = {}

    def rewrite_graph(self, graph: Graph) -> Graph:
        if _exit_of(graph.body) == RETURN and all(map(_is_plain, graph.body.nodes)):
            return graph
        self.replaced = {}
        with self.inside(Region(graph.params)) as body:
            outcome = self.lower(graph.body)
            self.stand_in_for(graph.body.exit)
            body.exit = self.exit("return", outcome.values.get(RETURN, map(Unset, graph.result_types)))
            body.exit.attrs = graph.body.exit.attrs
        return Graph(graph.name, body, graph.result_types)

    def escapes(self, node: Node) -> frozenset[Exit]:
        """The exits inside a node whose targets are outside it."""
        if node.regions and node not in self._escapes:
            exits = {_exit_of(region) for region in node.regions}
            exits = exits.union(*(self.escapes(inner) for region in node.regions for inner in region.nodes))
            local = {
                ONWARD,
                ("unreachable", None),
                *((op, node.attrs.get("label")) for op in ("break", "continue")),
            }
            self._escapes[node] = frozenset(exits - local)
        return self._escapes.get(node, frozenset())

    # Regions

    def lower(self, region: Region) -> Outcome:
        """Emit a region's nodes here, and say how it was left."""
        cuts = [index + 1 for index, node in enumerate(region.nodes) if self.escapes(node)]
        if 0 < len(cuts) <= NESTED_EXITS and (sunk := _with_rest_in_arm(region, cuts[0])):
            before = self.run_nodes(region.nodes[: cuts[0] - 1], [])
            return self.lower_if(sunk) if before.taken else before
        stretches = [region.nodes[start:end] for start, end in zip([0, *cuts], [*cuts, len(region.nodes)])]
        outcome = Outcome({ONWARD: TRUE}, {ONWARD: ()})
        for stretch, needed in zip(stretches, _needed_later(stretches[:-1], region)):
            outcome = self.if_running(outcome, self.run_nodes, stretch, needed)
            if ONWARD in outcome.taken:
                self.replace(needed, outcome.values[ONWARD])
        return self.if_running(outcome, self.run_to_exit, stretches[-1], region)

    def if_running(self, so_far: Outcome, run: Callable[..., Outcome], *args: object) -> Outcome:
        if ONWARD not in so_far.taken:
            return so_far
        if len(so_far.taken) == 1:
            return run(*args)
        return self.choose(so_far.taken[ONWARD], lambda: run(*args), lambda: so_far.without(ONWARD))

    def run_nodes(self, nodes: Sequence[Node], needed: Sequence[Value]) -> Outcome:
        """Of these nodes, only the last can leave. Going onward carries the `needed` values."""
        outcome = Outcome({ONWARD: TRUE}, {})
        for node in nodes:
            if node.op == "alias":
                self.replace(node.outputs, self.lookup(node.inputs))
            elif _is_plain(node):
                self.keep(self.updated(node))
            else:
                lower = {"if": self.lower_if, "loop": self.lower_loop, "block": self.lower_block}[node.op]
                outcome = lower(node)
                if ONWARD not in outcome.taken:
                    return outcome
                self.replace(node.outputs, outcome.values[ONWARD])
        return Outcome(outcome.taken, {**outcome.values, ONWARD: self.lookup(needed)})

    def run_to_exit(self, nodes: Sequence[Node], region: Region) -> Outcome:
        if not self.run_nodes(nodes, []).taken or region.is_dead_end:
            return Outcome({}, {})
        return Outcome({_exit_of(region): TRUE}, {_slot(_exit_of(region)): self.lookup(region.exit.inputs)})

    def choose(self, condition: Value, *arms: Callable[[], Outcome], like: Node | None = None) -> Outcome:
        """Emit an `if` whose results are the outcome of the arm that ran."""
        branch, stamp = Branch(self, condition), (self.source, self.scope, self.origin, self.forward)
        outcomes = []
        for region, arm in zip(branch.arms, arms):
            with self.inside(region):
                outcomes.append(arm())
        self.source, self.scope, self.origin, self.forward = stamp
        then, otherwise = outcomes
        exits = then.taken | otherwise.taken
        merged = Outcome({}, {})
        for exit in exits:
            pair = then.taken.get(exit, FALSE), otherwise.taken.get(exit, FALSE)
            merged.taken[exit] = TRUE if len(exits) == 1 else branch.flag(*pair, FLAG_NAMES[exit[0]])
        for slot, values in (then.values | otherwise.values).items():
            absent = [None] * len(values)
            merged.values[slot] = [
                *map(branch.result, then.values.get(slot, absent), otherwise.values.get(slot, absent))
            ]
        self.add(branch.node() if like is None else branch.node().but(uid=like.uid, origin=like.origin))
        return merged

    # Nodes

    def lower_if(self, node: Node) -> Outcome:
        self.stand_in_for(node)
        then, otherwise = node.regions
        [condition] = self.lookup(node.inputs)
        return self.choose(condition, lambda: self.lower(then), lambda: self.lower(otherwise), like=node)

    def lower_block(self, node: Node) -> Outcome:
        outcome, done = self.lower(node.regions[0]), ("break", node.attrs["label"])
        if done in outcome.taken:
            outcome.taken[ONWARD], outcome.values[ONWARD] = outcome.taken.pop(done), outcome.values.pop(done)
        return outcome

    def lower_loop(self, node: Node) -> Outcome:
        """The loop gains variables: whether it is still running, and how it left for an outer target."""
        label, old_body = node.attrs["label"], node.regions[1]
        with self.inside(Region(old_body.params)) as body:
            outcome = self.lower(old_body)
        self.stand_in_for(node)
        own = outcome.values.pop(("break", label), old_body.params)
        running = outcome.taken.pop(("continue", label), FALSE)
        outcome.taken.pop(("break", label), None)
        carried = [value for values in outcome.values.values() for value in values]
        extra = [running] * (running is not TRUE) + [*outcome.taken.values(), *carried]
        flag_names = ["running"] * (running is not TRUE) + [FLAG_NAMES[op] for op, _ in outcome.taken]
        names = [*flag_names, *(each.name for each in carried)]
        results = [Value(value.type, name) for value, name in zip(extra, names)]
        initial: list[Value] = [TRUE if name == "running" else FALSE for name in flag_names]
        initial += [Unset(each.type) for each in carried]
        body.params += tuple(result.fresh() for result in results)
        body.exit = self.exit("continue", [*own, *extra], label)
        test = self.guarded_test(node.regions[0], results)
        inputs, outputs = (*self.lookup(node.inputs), *initial), (*node.outputs, *results)
        self.add(node.but(inputs=inputs, outputs=outputs, regions=(test, body)))

        rest = iter(results[running is not TRUE :])
        taken = {exit: next(rest) for exit in outcome.taken}
        values = {slot: [next(rest) for _ in each] for slot, each in outcome.values.items()}
        stayed = flags.negation(self, flags.any_of(self, taken.values()))
        return Outcome({**taken, ONWARD: stayed}, {**values, ONWARD: node.outputs})

    def guarded_test(self, old: Region, added: Sequence[Value]) -> Region:
        """The loop's test, which must not run again after a `break`. `added` starts with that flag."""
        extra = tuple(value.fresh() for value in added)
        stamp = self.source, self.scope, self.origin, self.forward

        def as_before() -> Outcome:
            condition, *variables = self.lower(old).values.get(ONWARD, (FALSE, *old.params))
            self.source, self.scope, self.origin, self.forward = stamp
            return Outcome(
                {ONWARD: TRUE}, {ONWARD: (flags.as_flag(self, condition) if extra else condition, *variables)}
            )

        with self.inside(Region((*old.params, *extra))) as test:
            first = old.exit.inputs[0] if old.exit.inputs else None
            if not extra:
                results = as_before().values[ONWARD]
            elif isinstance(first, Const) and first.data and not old.nodes:
                results = (extra[0], *self.lookup(old.exit.inputs[1:]))
            else:
                stopped = Outcome({ONWARD: TRUE}, {ONWARD: (FALSE, *old.params)})
                results = self.choose(extra[0], as_before, lambda: stopped).values[ONWARD]
            test.exit = self.exit("yield", [*results, *extra])
        return test


def _exit_of(region: Region) -> Exit:
    return region.exit.op, region.exit.attrs.get("label")


def _is_plain(node: Node) -> bool:
    """Whether every region in the node runs to its end already."""
    if not node.regions:
        return True
    expected = {"if": [ONWARD, ONWARD], "loop": [ONWARD, ("continue", node.attrs.get("label"))]}.get(node.op)
    return [*map(_exit_of, node.regions)] == expected and all(
        _is_plain(n) for r in node.regions for n in r.nodes
    )


def _with_rest_in_arm(region: Region, cut: int) -> Node | None:
    """`if c: return a` and then `rest` is `if c: return a else: rest`, which needs no flag."""
    node = region.nodes[cut - 1]
    if not node.is_branch or [*map(_exit_of, node.regions)].count(ONWARD) != 1:
        return None

    def continued(arm: Region) -> Region:
        alias = Node("alias", arm.exit.inputs, node.outputs)
        return Region((), [*arm.nodes, alias, *region.nodes[cut:]], region.exit)

    return node.but(regions=tuple(continued(arm) if _exit_of(arm) == ONWARD else arm for arm in node.regions))


def _needed_later(stretches: Sequence[Sequence[Node]], region: Region) -> list[list[Value]]:
    """For each stretch of a region, the values that it defines and that something after it uses."""
    if not stretches:
        return []
    last_use, ends = last_uses(region), itertools.accumulate(map(len, stretches))
    return [used_later(stretch, last_use, end) for stretch, end in zip(stretches, ends)]
