"""The bytes that are alive at each node of a run, and why each array is held at the peak.

It follows the graph that runs, which is fused and so has an order of its own, and frees what generated code
frees.
"""

from __future__ import annotations

import contextlib
import itertools
import tracemalloc
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.backends.calls import Activation
from msnb.backends.evaluator import Leaving, Values
from msnb.backends.lifetimes import FREED_FROM_BYTES
from msnb.backends.nodes import LARGE_BYTES, writes
from msnb.backends.stages import Role, Step, run_passes
from msnb.backends.tiers import TIERS
from msnb.core import undo
from msnb.core.parameter import Parameter, array_of, own_array
from msnb.core.record import Kind, Trait, kind_of_node, written_by
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.tools.layer_tree import LayerTree
from msnb.tools.ledger import AGAIN, GRADIENTS, OTHER, PARAMETERS, SAVED, Buffer, Ledger
from msnb.tools.replay import Replay, Watcher
from msnb.tools.wording import size_text, table

REASONS_SHOWN = 8


@dataclass(frozen=True)
class Held:
    """Arrays that are alive at the peak for one reason."""

    why: str
    kind: str  # one of `ledger.KINDS`: that of the largest
    bytes: int
    arrays: int
    layers: tuple[str, ...]  # their paths, those that hold most first
    line: str  # the text of the line that `why` names
    node: Node | None  # that the largest array is held for


@dataclass(frozen=True, repr=False)
class Memory:
    schedule: list[Node]  # each primitive, as often as it ran
    by_kind: dict[str, list[int]]  # the bytes alive while each of those ran
    at_start: int  # Parameters, inputs and constants
    peak: int
    peak_step: int
    peak_place: str
    held: list[Held]  # at the peak, the largest first
    saved_by: dict[Node, int]  # the bytes that were kept for each backward node
    made_by: dict[int, int]  # by uid: the bytes that each node's results take at the peak
    tree: LayerTree

    @property
    def live(self) -> list[int]:
        return [*map(sum, zip(*self.by_kind.values()))]

    @property
    def headline(self) -> str:
        place = f", {self.peak_place}" if self.peak_place else ""
        return f"The peak is {size_text(self.peak)}{place}. The call starts with {size_text(self.at_start)}."

    def __repr__(self) -> str:
        rows = [
            (size_text(each.bytes), f"{each.arrays:,}", each.why, layers_text(each.layers))
            for each in self.held[:REASONS_SHOWN]
        ]
        return "\n".join([self.headline, *table([("held", "arrays", "why", "layers"), *rows], ">><<")])


def layers_text(paths: Sequence[str]) -> str:
    return "".join(paths[:1]) + f" and {len(paths) - 1} more" * (len(paths) > 1)


class _Variables(Values):
    """The variables of one call of a graph."""

    def __init__(self, graph: Graph, ledger: Ledger) -> None:
        super().__init__(graph)
        self.ledger = ledger

    def __setitem__(self, value: Value, data: Any) -> None:
        self.ledger.hold(data)
        self.ledger.release(self.get(value))
        super().__setitem__(value, data)

    def update(self, pairs: Any) -> None:
        for value, data in pairs:
            self[value] = data


@contextlib.contextmanager
def _scratch_into(found: list[int]) -> Iterator[None]:
    """What a kernel takes for itself and gives back, which only running it can tell."""
    was_tracing = tracemalloc.is_tracing()
    if was_tracing:
        tracemalloc.reset_peak()
    else:
        tracemalloc.start()
    try:
        yield
        now, most = tracemalloc.get_traced_memory()
        found.append(most - now if most - now >= LARGE_BYTES else 0)
    finally:
        if not was_tracing:
            tracemalloc.stop()


class Accountant(Watcher):
    """Run it on these inputs and Parameters, and then give the results to `report`."""

    def __init__(self, graph: Graph, inputs: Sequence[Any], parameters: Sequence[Parameter]) -> None:
        super().__init__(graph)
        self.ledger, self.order, self.parameters = Ledger(), list[Node](), parameters
        self.in_passing: list[Any] = []  # held until the node that is running has named its results
        self.in_journal: list[Any] = []  # held until an optimizer's step is whole
        self.twins = {a: b for n in graph.nodes() if n.repeats for a, b in itertools.permutations(n.regions)}
        tables = {written_by(node) for node in graph.nodes() if writes(node, Trait.ROWS)}
        for ref, parameter in zip(graph.params[len(inputs) :], parameters):
            # Rows are written in place, so a real run has no second table.
            self.ledger.hold(own_array(parameter) if ref in tables else array_of(parameter), PARAMETERS)
        constants = (each.data for node in graph.nodes() for each in node.inputs if isinstance(each, Const))
        for data in (*inputs, *(each for each in constants if np.ndim(each))):
            self.ledger.hold(data)
        self.at_start = self.ledger.bytes

    def report(self, results: Sequence[Any], tree: LayerTree) -> Memory:
        for buffer in (buffer for result in results for buffer in self.ledger.buffers_in(result)):
            buffer.is_result = True
        for buffer in self.ledger.buffers.values():
            self.ledger.close(buffer)
        return _report(self.ledger, self.order, self.at_start, tree)

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        ledger, scratch = self.ledger, list[int]()
        if undo.journal.undos is None:
            self.let_go(self.in_journal)
        old = array_of(operands[0]) if writes(node, Trait.WHOLE) else None
        is_stack = kind_of_node(node) is Kind.STACK
        used = [buffer for data in operands if not is_stack for buffer in ledger.buffers_in(data)]
        is_large = any(buffer.bytes >= LARGE_BYTES // 16 for buffer in used)
        with _scratch_into(scratch) if is_large else contextlib.nullcontext():
            results = super().apply(node, operands)
        for buffer in used:
            buffer.used, buffer.user = ledger.now, node
            buffer.saver = buffer.saver if node.forward is None else node
        kind = AGAIN if node.copy_of is not None else OTHER if node.forward is None else GRADIENTS
        for data in results:
            ledger.hold(data, kind, node)
        self.in_passing += results
        if old is not None:
            self.replace(old, array_of(operands[0]))
        self.order.append(node)
        ledger.tick(sum(scratch))
        return results

    def replace(self, old: Any, new: Any) -> None:
        self.ledger.hold(new)
        for buffer in self.ledger.buffers_in(old):
            buffer.replaced = self.ledger.now
        for buffer in self.ledger.buffers_in(new):
            buffer.kind, buffer.replaced = PARAMETERS, None
        self.in_journal.append(old)

    def let_go(self, held: list[Any]) -> None:
        while held:
            self.ledger.release(held.pop())

    def call(self, graph: Graph, args: Sequence[Any]) -> Activation:
        variables = _Variables(graph, self.ledger)
        _, results = yield from self.run_region(graph.body, args, variables)
        self.in_passing += variables.values()
        return results

    def run_region(self, region: Region, args: Sequence[Any], values: Values) -> Leaving:
        """In generated code, a loop's variable has one name in the test, in the body, and afterwards."""
        if region in self.twins:
            values.update(zip(region.params, args))
            values.update((value, None) for value in self.twins[region].params)
        return super().run_region(region, args, values)

    def ran(self, node: Node, values: Values) -> None:
        self.let_go(self.in_passing)
        renamed = [value for region in node.regions for value in region.params]
        if node.is_fused:  # and a group's results are made under their final names
            [group] = node.regions
            renamed += (value for each in group.nodes for value in each.outputs if value in group.exit.inputs)
        dying = self._dying[values.graph]
        renamed += (value for region in node.regions for value in dying.get(region.exit, ()))
        values.update((value, None) for value in renamed)
        super().ran(node, values)


def graph_that_runs(steps: Sequence[Step]) -> Graph:
    """On one device."""
    sharded = next((step for step in steps if step.role is Role.SHARD), None)
    return (run_passes(sharded.before, TIERS.passes) if sharded and sharded.before else steps)[-1].graph


def measure_memory(replay: Replay) -> Memory:
    accountant = Accountant(graph_that_runs(replay.compilation.steps), replay.inputs, replay.copies())
    return accountant.report(replay.run(accountant, accountant.parameters), replay.tree)


def _report(ledger: Ledger, schedule: list[Node], at_start: int, tree: LayerTree) -> Memory:
    by_kind = {
        kind: [*itertools.accumulate(changes[time] for time in range(len(schedule)))]
        for kind, changes in ledger.changes.items()
    }
    buffers, step = [each for each in ledger.freed_since_peak if each.bytes], ledger.peak_step
    peak, made_by, place = max(ledger.peak, at_start), Counter[int](), ""
    reasons = [(*_reason(each, step, tree), each.kind, each.bytes) for each in buffers]
    for buffer in buffers:
        if buffer.maker:
            made_by[buffer.maker.uid] += buffer.bytes
    if schedule:
        node = schedule[step]
        place = "in the backward pass, " * (node.forward is not None) + f"at {tree.place_of(node)}"
        if scratch := peak - sum(each.bytes for each in buffers):
            reasons.append((f"taken by `{node.op}` while it runs", node, OTHER, scratch))
            made_by[node.uid] += scratch
    held = _grouped(reasons, tree)
    return Memory(
        schedule, by_kind, at_start, peak, step, place, held, dict(ledger.saved_by), dict(made_by), tree
    )


def _reason(buffer: Buffer, peak_step: int, tree: LayerTree) -> tuple[str, Node | None]:
    """Why it is alive at the peak, and the node that this speaks of."""

    def who(node: Node) -> str:
        line, layer = tree.line_of(node), tree.around(node.scope)
        return f"line {line.line}" if line else layer.call.class_name if layer else f"`{node.op}`"

    if buffer.kind == PARAMETERS and buffer.replaced is not None and buffer.replaced <= peak_step:
        return "old values of Parameters, kept until the step is whole", None
    if buffer.maker is None or buffer.kind == PARAMETERS:
        return "new values of Parameters" if buffer.maker else buffer.kind, None
    if buffer.kind == SAVED and buffer.saver:
        return f"saved by {who(buffer.saver)} for the backward pass", buffer.saver
    if buffer.kind == AGAIN:
        return f"computed again by {who(buffer.maker)} for the backward pass", buffer.maker
    what = "gradient" if buffer.kind == GRADIENTS else "result"
    if buffer.born == peak_step:
        return f"the {what} that {who(buffer.maker)} is making", buffer.maker
    if buffer.user and buffer.used >= peak_step:
        return f"a {what} that {who(buffer.user)} still needs", buffer.user
    if buffer.is_result:
        return f"a {what} that the call returns", buffer.maker
    if buffer.bytes < FREED_FROM_BYTES:
        return "small arrays, which are freed only when the call ends", None
    return f"made by {who(buffer.maker)}, and not yet freed", buffer.maker


def _grouped(reasons: list[tuple[str, Node | None, str, int]], tree: LayerTree) -> list[Held]:
    groups: dict[tuple[str, str], list[tuple[Node | None, str, int]]] = {}
    for why, node, kind, size in sorted(reasons, key=lambda reason: -reason[-1]):
        line = tree.line_of(node) if node else None
        groups.setdefault((why, line.line_text.strip() if line else ""), []).append((node, kind, size))
    held = []
    for (why, text), members in groups.items():
        layers = Counter[str]()
        for node, _, size in members:
            if node and (layer := tree.cell_of(node)):
                layers[layer.path] += size
        paths, total = tuple(path for path, _ in layers.most_common()), sum(size for *_, size in members)
        node, kind, _ = members[0]
        held.append(Held(why, kind, total, len(members), paths, text, node))
    return sorted(held, key=lambda each: -each.bytes)
