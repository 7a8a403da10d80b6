"""Finds the first NaN or infinity of a run: for `set_context(check_nan=True)`, and for the debugger."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.backends.evaluator import Evaluator, Leaving, Values
from msnb.backends.interface import Backend, Conditions, Job, Run
from msnb.core.data import Rows, unboxed
from msnb.core.parameter import array_of
from msnb.ir import dtypes
from msnb.ir.errors import RunError
from msnb.ir.graph import REGION_NAMES, Const, Graph, Node, Region, Value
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
class InArm:
    """The arm of a branch that a run is in."""

    node: Node
    arm: int  # 0 for `then`

    @property
    def name(self) -> str:
        return REGION_NAMES["if"][self.arm]

    def __str__(self) -> str:
        return f"the {self.name} branch of line {self.node.source.line}"


@dataclass(frozen=True)
class InPass:
    """The pass of a loop that a run is in."""

    node: Node
    iteration: int  # from 1. A backward loop has that of the forward pass that it undoes

    def __str__(self) -> str:
        return f"iteration {self.iteration} of the loop at line {self.node.source.line}"


Inside = InArm | InPass


@dataclass
class _OpenLoop:
    node: Node
    begun: int = 0  # passes
    undoes: int = 0  # of a backward loop: how many passes the forward one made


@dataclass(frozen=True)
class NonFinite:
    """Where a run first had a NaN or an infinity."""

    what: str  # "NaN" or "infinity"
    node: Node
    forward: Node | None  # the node whose gradient rule it is part of, if that is known
    operands: tuple[Any, ...]
    results: tuple[Any, ...]
    loops: tuple[InPass, ...]  # outermost first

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
        self._loops: list[_OpenLoop] = []

    def found(self, first: NonFinite) -> None:
        raise first.error()

    def entered(self, values: Sequence[Value], data: Sequence[Any]) -> None:
        """The last of `inside` begins: an arm, with its condition, or a loop's body, with its variables."""

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        given = tuple(array_of(each) if isinstance(each, Parameter) else each for each in operands)
        results = super().apply(node, operands)
        if OPS[node.op].kind is Kind.STACK:
            if self._loops and self._loops[-1].begun == 1 and node is _stack_test(self._loops[-1].node):
                self._count_saved_passes(self._loops[-1], operands[0])
        elif what := _first_trouble(node, given, results):
            loops = tuple(place for place in self.inside if isinstance(place, InPass))
            self.found(NonFinite(what, node, self._nodes.get(node.forward), given, tuple(results), loops))
        return results

    def branch(self, node: Node, arm: int, inputs: list[Any], values: Values) -> Leaving:
        self.inside += (InArm(node, arm),)
        self.entered(node.inputs, inputs)
        leaving = yield from super().branch(node, arm, inputs, values)
        self.inside = self.inside[:-1]
        return leaving

    def loop(self, node: Node, variables: list[Any], values: Values) -> Leaving:
        self.inside += (InPass(node, 0),)
        self._loops.append(_OpenLoop(node))
        leaving = yield from super().loop(node, variables, values)
        self._loops.pop()
        self.inside = self.inside[:-1]
        return leaving

    def run_region(self, region: Region, args: Sequence[Any], values: Values) -> Leaving:
        if self._loops and region in (loop := self._loops[-1]).node.regions:
            test, body = loop.node.regions
            loop.begun += region is test
            iteration = loop.undoes - loop.begun + 1 if loop.undoes else loop.begun
            self.inside = (*self.inside[:-1], InPass(loop.node, iteration))
            if region is body:
                self.entered(body.params, args)
        return super().run_region(region, args, values)

    def _count_saved_passes(self, loop: _OpenLoop, stack: Any) -> None:
        """A backward loop starts with the last forward pass. Its stack says which that was."""
        depth = 0
        while stack:
            stack, depth = stack[0], depth + 1
        if self._runs_backwards(loop.node):
            loop.undoes = depth // (1 + any(node.op == "pop" for node in loop.node.regions[0].nodes))

    def _runs_backwards(self, loop: Node | None) -> bool:
        if loop is None or _stack_test(loop) is None:
            return False
        return not self._runs_backwards(self._nodes.get(loop.forward))

    @functools.cached_property
    def _nodes(self) -> Mapping[int | None, Node]:
        return {node.uid: node for graph in self._stages for node in graph.nodes()}


def _stack_test(loop: Node) -> Node | None:
    """The node by which a loop goes on for as long as a stack has entries, if it is such a loop."""
    return next((node for test in loop.regions[:1] for node in test.nodes if node.op == "has_items"), None)


def _first_trouble(node: Node, operands: Sequence[Any], results: Sequence[Any]) -> str | None:
    if _holds(np.isnan, results):
        return "NaN"
    if _holds(np.isinf, results) and not _holds(np.isinf, operands):
        fills = (each for each in node.attrs.values() if isinstance(each, float))
        return None if any(map(math.isinf, fills)) else "infinity"
    return None


class NanChecking(Backend):
    def takes(self, conditions: Conditions) -> bool:
        return conditions.checks_nan

    def compile(self, job: Job, conditions: Conditions) -> Run:
        *earlier, whole = (step.graph for step in job.steps)
        return lambda args: NanCheckingEvaluator(whole, earlier).run(args)
