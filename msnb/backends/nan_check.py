"""Finds the first NaN or infinity of a run: for `set_context(check_nan=True)`, and for the debugger."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.backends.evaluator import Evaluator, Leaving, Values
from msnb.core.data import Rows, unboxed
from msnb.core.parameter import array_of
from msnb.ir import dtypes
from msnb.ir.errors import RunError
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.source import Span
from msnb.primitives import OPS, Kind, Parameter

SHOWN_WHOLE = 24
"""An array with more elements than this is described by statistics."""


def numbers_in(data: Any) -> Any:
    """Run-time data as an array, or None if it holds no numbers."""
    data = unboxed(array_of(data) if isinstance(data, Parameter) else data)
    data = data.values if isinstance(data, Rows) else data
    array = np.asarray(data) if isinstance(data, np.ndarray | np.generic | int | float) else None
    return array if array is not None and dtypes.is_supported(array.dtype) else None


def describe(data: Any) -> str:
    """A small value whole, and a large one as statistics."""
    if (array := numbers_in(data)) is None:
        return "saved values" if isinstance(data, tuple) else f"a {type(data).__name__}"
    if array.size <= SHOWN_WHOLE:
        return np.array2string(array, separator=", ", formatter={"float_kind": "{:.6g}".format})
    finite = array[np.isfinite(array)].astype(np.float64)
    parts = [f"{name} {getattr(finite, name)():.4g}" for name in ("min", "max", "mean", "std") if finite.size]
    counts = {"NaN": np.isnan(array).sum(), "infinite": np.isinf(array).sum()}
    return ", ".join([*parts, *(f"{count:,} {what}" for what, count in counts.items() if count)])


def _holds(test: Any, values: Sequence[Any]) -> bool:
    arrays = (
        array for array in map(numbers_in, values) if array is not None and dtypes.is_float(array.dtype)
    )
    return any(test(array).any() for array in arrays)


def name_of(value: Value) -> str:
    return value.name or ("a constant" if isinstance(value, Const) else "a temporary")


@dataclass(frozen=True)
class Inside:
    """A loop or a branch that a run is in."""

    node: Node
    arm: int = 0  # of a branch: 0 for `then`
    iteration: int = 0  # of a loop, from 1. A backward loop has that of the forward pass that it undoes

    def __str__(self) -> str:
        if self.node.op == "loop":
            return f"iteration {self.iteration} of the loop at line {self.node.source.line}"
        return f"the {('then', 'else')[self.arm]} branch of line {self.node.source.line}"


@dataclass(frozen=True)
class NonFinite:
    """Where a run first had a NaN or an infinity."""

    what: str  # "NaN" or "infinity"
    node: Node
    forward: Node | None  # the node whose gradient rule it is part of, if that is known
    operands: tuple[Any, ...]
    results: tuple[Any, ...]
    loops: tuple[Inside, ...]  # outermost first

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def is_backward(self) -> bool:
        return self.node.forward is not None

    @property
    def source(self) -> Span:
        """The user's line; for a backward node, the forward line that it differentiates."""
        return (self.forward or self.node).source

    @property
    def line(self) -> int:
        return self.source.line

    @property
    def iteration(self) -> int | None:
        """Of the innermost loop, counting from 1."""
        return self.loops[-1].iteration if self.loops else None

    @property
    def headline(self) -> str:
        verb = "was given" if _holds(np.isnan, self.operands) else "made"
        text = f"`{self.op}` {verb} the first {self.what}"
        if self.is_backward:
            text += f", in the gradient of `{self.forward.op}`" if self.forward else ", in the backward pass"
        return ", in ".join([text, *map(str, reversed(self.loops))])

    @property
    def detail(self) -> str:
        pairs = zip(self.node.operands, self.operands)
        lines = [f"Input {n} ({name_of(v)}, {v.type}): {describe(x)}" for n, (v, x) in enumerate(pairs, 1)]
        return "\n".join([*lines, *(f"Result: {describe(result)}" for result in self.results)])

    def error(self) -> RunError:
        return RunError.at(self.source, self.headline, self.detail, FloatingPointError)

    def __str__(self) -> str:
        return str(self.error())


class NanCheckingEvaluator(Evaluator):
    """Raises at the first NaN or infinity. An infinity that comes from another, as in a mask, is fine."""

    def __init__(self, graph: Graph, earlier: Sequence[Graph] = ()) -> None:
        """`earlier` stages may have forward nodes that `graph` no longer needs."""
        super().__init__(graph)
        self._stages = [*earlier, graph]
        self.inside: tuple[Inside, ...] = ()
        self._passes: list[list[int]] = []  # for each open loop: the passes begun, and how many it undoes

    def found(self, first: NonFinite) -> None:
        raise first.error()

    def entered(self, place: Inside, region: Region, args: Sequence[Any]) -> None:
        """A branch has been chosen, or a loop's body begins."""

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        given = tuple(array_of(each) if isinstance(each, Parameter) else each for each in operands)
        results = super().apply(node, operands)
        if node.op == "has_items" and self._passes and self._passes[-1][0] == 1:
            self._count_saved_passes(operands[0])
        if OPS[node.op].kind is not Kind.STACK and (what := _first_trouble(node, given, results)):
            loops = tuple(place for place in self.inside if place.node.op == "loop")
            self.found(NonFinite(what, node, self._nodes.get(node.forward), given, tuple(results), loops))
        return results

    def run_structure(self, node: Node, inputs: list[Any], values: Values) -> Leaving:
        outer, is_loop = self.inside, node.op == "loop"
        if is_loop or node.op == "if":
            self.inside += (Inside(node, arm=int(not is_loop and not unboxed(inputs[0]))),)
        self._passes += [[0, 0]] * is_loop
        if node.op == "if":
            self.entered(self.inside[-1], node.regions[self.inside[-1].arm], inputs)
        leaving = yield from super().run_structure(node, inputs, values)
        self.inside = outer
        if is_loop:
            self._passes.pop()
        return leaving

    def run_region(self, region: Region, args: Sequence[Any], values: Values) -> Leaving:
        if self.inside and (loop := self.inside[-1].node).op == "loop" and region in loop.regions:
            self._passes[-1][0] += region is loop.regions[0]
            begun, saved = self._passes[-1]
            self.inside = (*self.inside[:-1], Inside(loop, iteration=saved - begun + 1 if saved else begun))
            if region is loop.regions[1]:
                self.entered(self.inside[-1], region, args)
        return super().run_region(region, args, values)

    def _count_saved_passes(self, stack: Any) -> None:
        """A backward loop starts with the last forward pass. Its stack says which that was."""
        loop, depth = self.inside[-1].node, 0
        while stack:
            stack, depth = stack[0], depth + 1
        if self._runs_backwards(loop):
            self._passes[-1][1] = depth // (1 + any(node.op == "pop" for node in loop.regions[0].nodes))

    def _runs_backwards(self, loop: Node | None) -> bool:
        pops = loop is not None and any(n.op == "has_items" for each in loop.regions[:1] for n in each.nodes)
        return loop is not None and pops and not self._runs_backwards(self._nodes.get(loop.forward))

    @functools.cached_property
    def _nodes(self) -> Mapping[int | None, Node]:
        return {node.uid: node for graph in self._stages for node in graph.nodes()}


def _first_trouble(node: Node, operands: Sequence[Any], results: Sequence[Any]) -> str | None:
    if _holds(np.isnan, results):
        return "NaN"
    if _holds(np.isinf, results) and not _holds(np.isinf, operands):
        fills = (each for each in node.attrs.values() if isinstance(each, float))
        return None if any(map(math.isinf, fills)) else "infinity"
    return None
