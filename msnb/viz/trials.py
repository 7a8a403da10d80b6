"""Runs that change nothing: to show a node's value, or what would happen without the monad."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.backends.calls import Activation
from msnb.backends.evaluator import Evaluator, Leaving, Values
from msnb.backends.schedules import topological_order
from msnb.backends.statistics import sizes_if_complex
from msnb.core.data import Rows, unboxed
from msnb.core.parameter import array_of
from msnb.ir.errors import LocatedError
from msnb.ir.graph import Graph, Node, Region, Value
from msnb.ir.types import STACK, ListType, NumberType, RefType, RowType, TensorType, shape_text
from msnb.primitives import OPS, Kind, Parameter
from msnb.primitives.containers.lists import Tree, is_tree, items_of
from msnb.tools.sandbox import copies_of
from msnb.viz.pictures.labels import shortened, state_action
from msnb.viz.pictures.ordering import action

MAX_STEPS = 200_000
RANDOM_ORDERS = 8
WHOLE_UP_TO = 24
LISTED = 12


class TrialError(Exception):
    """This graph cannot be run just to be looked at."""


def describe_value(data: Any) -> str:
    """A small array whole, and a large one by its statistics."""
    data = unboxed(array_of(data) if isinstance(data, Parameter) else data)
    if isinstance(data, Rows):
        return f"rows {describe_value(data.indices)} = {describe_value(data.values)}"
    array = np.asarray(data)
    if array.size <= WHOLE_UP_TO:
        return np.array2string(array, separator=", ", precision=6)
    finite = sizes_if_complex(array[np.isfinite(array)]).astype(float)
    words = (
        [f"min {finite.min():.4g}, mean {finite.mean():.4g}, max {finite.max():.4g}"] if finite.size else []
    )
    if finite.size < array.size:
        words.append(f"{array.size - finite.size:,} NaN or infinite")
    return f"{shape_text(array.shape)}: {', '.join(words)}"


def describe_list(data: Tree, describe_item: Callable[[Any], str] = describe_value) -> str:
    if not (items := items_of(data)):
        return "no items"
    at, last = [*items.items()][-1]
    return f"{len(items):,} item{'s' * (len(items) > 1)}, ending with [{at}] = {describe_item(last)}"


class Trial(Evaluator):
    """One run on copies of the Parameters. What it would print is kept in `printed`."""

    def __init__(self, graph: Graph, choose: Callable[[Sequence[Node]], int] | None = None) -> None:
        super().__init__(graph)
        self.choose = choose
        self.values = Values(graph)  # the latest of each
        self.printed: list[str] = []
        self.effects: list[Node] = []
        self.steps = 0
        self.error = ""
        self.stopped = ""  # why it did not go on to the end, though the real run did

    def on(self, inputs: Sequence[Any], parameters: Sequence[Parameter]) -> Trial:
        self.parameters = copies_of(parameters)
        self.results: list[Any] = []
        try:
            self.results = self.run([*inputs, *self.parameters])
        except TrialError as error:
            self.stopped = str(error)
        except LocatedError as error:
            self.error = str(error).partition("\n")[0]
        return self

    def schedule(self, region: Region) -> Sequence[Node]:
        return topological_order(region, self.choose) if self.choose else region.nodes

    def call(self, graph: Graph, args: Sequence[Any]) -> Activation:
        values = Values(graph)
        try:
            _, results = yield from self.run_region(graph.body, args, values)
        finally:
            self.values.update(values)
        return results

    def run_region(self, region: Region, args: Sequence[Any], values: Values) -> Leaving:
        self.steps += 1 + len(region.nodes)
        if self.steps > MAX_STEPS:
            raise TrialError(f"The run was stopped after {MAX_STEPS:,} steps.")
        return super().run_region(region, args, values)

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        if OPS[node.op].effect:
            self.effects.append(node)
        match node.op:
            case "print":
                self.printed.append(node.attrs["text"].format(*map(str, operands)))
                return [None]
            case "raise":  # it ends the trial, and changes nothing
                pass
            case _ if OPS[node.op].kind is Kind.HOST and OPS[node.op].effect:
                raise TrialError(f"The run stops where {action(node)}, which could change things.")
        return super().apply(node, operands)

    def describe(self, value: Value) -> str:
        if value not in self.values and self.stopped:
            return self.stopped
        if value not in self.values:
            return f"the run stopped first: {self.error}" if self.error else "not computed in this run"
        if value.type == STACK:
            depth, stack = 0, self.values[value]
            while stack:
                depth, stack = depth + 1, stack[0]
            return f"a stack of {depth:,}"
        if isinstance(value.type, ListType):
            return describe_list(self.values[value])
        has_data = isinstance(value.type, TensorType | NumberType | RowType | RefType)
        return describe_value(self.values[value]) if has_data else ""

    def outcome(self) -> dict[str, Any]:
        """All that the run gave or changed, by name."""
        if self.stopped:
            raise TrialError(self.stopped)
        exit = self.graph.body.exit
        found = {
            f"result {index}" + (f" (`{value.name}`)" if value.name else ""): data
            for index, (value, data) in enumerate(zip(exit.inputs, self.results))
        }
        refs = self.graph.params[len(self.graph.params) - len(self.parameters) :]
        for index, (ref, parameter) in enumerate(zip(refs, self.parameters)):
            name = f"`{ref.name}` afterwards"
            found[f"{name} ({index})" if name in found else name] = array_of(parameter)
        return found | {"printed": "".join(self.printed), "error": self.error}


def without_monad(graph: Graph, inputs: Sequence[Any], parameters: Sequence[Parameter]) -> dict[str, Any]:
    """Look for an order that data edges allow and that changes the outcome. The graph has no tokens yet."""
    right = Trial(graph).on(inputs, parameters)
    generator = random.Random(0)
    orders: list[Callable[[Sequence[Node]], int]] = [_reads_last, lambda ready: len(ready) - 1]
    orders += [lambda ready: generator.randrange(len(ready))] * RANDOM_ORDERS
    for choose in orders:
        wrong = Trial(graph, choose).on(inputs, parameters)
        expected, got = right.outcome(), wrong.outcome()
        if differing := [name for name in expected | got if not _same(expected.get(name), got.get(name))]:
            rows = [[name, _shown(expected.get(name)), _shown(got.get(name))] for name in differing[:LISTED]]
            return {"tried": len(orders), "rows": [["order", _order(right), _order(wrong)], *rows]}
    return {"tried": len(orders), "rows": []}


def _reads_last(ready: Sequence[Node]) -> int:
    return min(range(len(ready)), key=lambda index: state_action(ready[index]) == "reads")


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, Rows) and isinstance(b, Rows):
        return _same(a.indices, b.indices) and _same(a.values, b.values)
    if is_tree(a) and is_tree(b):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.array_equal(a, b, equal_nan=True)
    return type(a) is type(b) and bool(a == b or a != a and b != b)


def _shown(data: Any) -> str:
    if data is None or isinstance(data, str):
        return shortened(data or "nothing", 400)
    return describe_list(data) if is_tree(data) else describe_value(data)


def _order(trial: Trial) -> str:
    more = [f"and {len(trial.effects) - LISTED:,} more"] if len(trial.effects) > LISTED else []
    return "\n".join([*map(action, trial.effects[:LISTED]), *more])
