"""A plan as the sharding tab's scene: its operators and collectives in the order in which devices run them.

The scene holds layouts, and the page works the tiles out from them. So its size does not grow with the
number of devices. The page's side is extension/static/sharding.js.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msnb.core.record import Trait, has_trait
from msnb.ir.graph import Const, Value
from msnb.ir.mesh import mesh_of
from msnb.ir.types import RefType, TensorType
from msnb.sharding.layouts import Layout
from msnb.sharding.plan import Collective, Operator, Plan, Strategy
from msnb.viz.history import History
from msnb.viz.keeping import lines_that_keep
from msnb.viz.pictures.labels import constant_label, shortened, state_action
from msnb.viz.scenes import Json, node_facts

ROWS_A_PAGE = 60
TENSORS_A_ROW = 16
LISTED_STRATEGIES = 600
"""A page lists this many for its dropdowns. Any further dropdown asks the kernel when it is opened."""


def as_strategy(given: Sequence[Sequence[int]] | None) -> Strategy | None:
    """JSON has lists where Python has tuples."""
    return None if given is None else tuple(map(tuple, given))


def operator_of(plan: Plan, uid: int) -> Operator:
    return {each.uid: each for each in plan.operators}[uid]


def single_changes(plan: Plan) -> list[tuple[int, Strategy | None]]:
    """All that one dropdown can do, the likeliest first: the user's own operators, and the finest splits."""

    def options(operator: Operator) -> list[tuple[int, Strategy | None]]:
        others = [each for each in operator.alternatives() if each != operator.strategy]
        others.sort(key=lambda strategy: -sum(map(math.prod, strategy)))
        return [(operator.uid, each) for each in [*[None] * (operator.origin == "given"), *others]]

    changes = []
    for is_given in (True, False):
        lists = [options(each) for each in plan.operators if (each.origin == "given") == is_given]
        changes += [change for turn in itertools.zip_longest(*lists) for change in turn if change]
    return changes


def totals(plan: Plan) -> Json:
    cost = plan.cost
    return {
        "seconds": cost.total,
        "parts": {"compute": cost.compute, "memory": cost.memory, "communication": cost.communication},
        "traffic": plan.traffic,
        "memory": plan.memory,
        "parameters": plan.parameter_memory,
        "kinds": Counter(each.kind for each in plan.collectives),
        "exact": all(each.runs_once and each.is_sized for each in plan.collectives),
    }


def page_count(plan: Plan, only_collectives: bool = False) -> int:
    rows = len(plan.collectives) + (0 if only_collectives else len(plan.operators))
    return max(1, math.ceil(rows / ROWS_A_PAGE))


def in_order(plan: Plan) -> list[Operator | Collective]:
    nodes = plan.graph.nodes()
    positions = {node.uid: index for index, node in reversed(list(enumerate(nodes)))}
    rows: list[tuple[int, Operator | Collective]] = []
    position = -1
    for operator in plan.operators:  # one whose nodes are all gone stays after its neighbour
        forward = (node for node in operator.nodes if node.forward == operator.nodes[0].forward)
        position = min((positions[node.uid] for node in forward if node.uid in positions), default=position)
        rows.append((position, operator))
    rows += [(positions.get(each.node.uid, len(nodes)), each) for each in plan.collectives]
    return [row for _, row in sorted(rows, key=lambda pair: pair[0])]


class PlanPage:
    """One page of a plan. `original` is the plan before the dropdowns made their `changes`."""

    def __init__(
        self, plan: Plan, original: Plan, history: History, changes: Mapping[int, Strategy | None]
    ) -> None:
        self.plan, self.original, self.history, self.changes = plan, original, history, changes
        self.choices: dict[tuple[Strategy, ...], int] = {}  # many operators have the same list
        self.room = LISTED_STRATEGIES
        loads = (n for n in plan.whole.nodes() if has_trait(n, Trait.WHOLE) and state_action(n) == "reads")
        self.reads = {node.outputs[0]: node.inputs[0] for node in loads}

    def scene(self, page: int, only_collectives: bool) -> Json:
        plan, pages = self.plan, page_count(self.plan, only_collectives)
        page = min(max(page, 0), pages - 1)
        listed = [each for each in in_order(plan) if not only_collectives or isinstance(each, Collective)]
        rows = [
            self.operator(each) if isinstance(each, Operator) else self.collective(each)
            for each in listed[page * ROWS_A_PAGE :][:ROWS_A_PAGE]
        ]
        if not only_collectives:
            given = self.ends("Inputs and Parameters", zip(plan.whole.params, plan.inputs))
            results = self.ends("Results", zip(plan.whole.body.exit.inputs, plan.outputs))
            rows = [*given[: page == 0], *rows, *results[: page == pages - 1]]
        facts = {"devices": plan.devices, "mesh": mesh_of(plan.devices), "mode": plan.mode}
        facts |= {
            "totals": totals(plan),
            "original": None if plan is self.original else totals(self.original),
            "code": lines_that_keep(self.original, self.changes),
        }
        return {"plan": facts | {"rows": rows, "choices": list(self.choices), "page": page, "pages": pages}}

    def ends(self, title: str, pairs: Iterable[tuple[Value, Layout | None]]) -> list[Json]:
        tensors = self.tensors(pairs)
        return [{"title": title, "tensors": tensors}] if tensors else []

    def operator(self, operator: Operator) -> Json:
        first, shown = operator.nodes[0], {value for value, _ in operator.results}
        others = [
            (value, self.plan.layouts.get(value))
            for node in operator.nodes
            for value in node.outputs
            if value not in shown
        ]
        return node_facts(first, self.history) | {
            "title": operator.name,
            "operator": operator.uid,
            "strategy": operator.strategy,
            "chosen": operator.origin,
            "detail": operator.note,
            "choices": self.choices_of(operator),
            "operands": self.tensors(operator.operands),
            "results": self.tensors(operator.results),
            "others": self.tensors(others),
        }

    def choices_of(self, operator: Operator) -> int | None:
        if self.room <= 0:
            return None
        strategies = tuple(operator.alternatives())
        if strategies not in self.choices:
            self.room -= len(strategies)
            if self.room < 0:
                return None
        return self.choices.setdefault(strategies, len(self.choices))

    def collective(self, each: Collective) -> Json:
        return node_facts(each.node, self.history) | {
            "title": each.kind,
            "detail": each.reason,
            "over": each.node.attrs["over"],
            "bytes": each.bytes,
            "once": each.runs_once,
            "sized": each.is_sized,
            "operands": self.tensors([(each.value, each.before)]),
            "results": self.tensors([(each.value, each.after)]),
        }

    def tensors(self, pairs: Iterable[tuple[Value, Layout | None]]) -> Sequence[Json]:
        """A number at the end says how many more there are."""
        found = [self.tensor(value, layout) for value, layout in pairs if layout is not None]
        more = [{"more": len(found) - TENSORS_A_ROW}] if len(found) > TENSORS_A_ROW else []
        return found[:TENSORS_A_ROW] + more

    def tensor(self, value: Value, layout: Layout) -> Json:
        type_ = value.type.tensor if isinstance(value.type, RefType) else value.type
        assert isinstance(type_, TensorType)
        name = constant_label(value) if isinstance(value, Const) else self.reads.get(value, value).name
        facts = {"name": shortened(name or "", 40), "dtype": type_.dtype.name, "shape": type_.shape}
        partial = {"partial": layout.partial, "reduce": layout.reduce} if layout.partial else {}
        return facts | {"dims": layout.dims} | partial
