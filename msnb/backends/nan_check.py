"""Finds the first NaN or infinity of a run: for `set_context(check_nan=True)`, and for the debugger."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.backends.describing import describe, numbers_in, operand_names
from msnb.backends.interface import Backend, Conditions, Job, Run
from msnb.backends.places import InPass, PlacingEvaluator, with_unrolled
from msnb.core.data import Array
from msnb.core.parameter import array_of
from msnb.core.record import effect_of, written_by
from msnb.ir import dtypes
from msnb.ir.errors import RunError
from msnb.ir.graph import Graph, Node, Value
from msnb.ir.signatures import Effect
from msnb.ir.source import Span
from msnb.primitives import OPS, Kind, Parameter


def _holds(test: Callable[[Array], Array], values: Sequence[Any]) -> bool:
    arrays = (
        array for array in map(numbers_in, values) if array is not None and dtypes.is_inexact(array.dtype)
    )
    return any(test(array).any() for array in arrays)


@dataclass(frozen=True)
class Spoiled:
    """A Parameter that was no longer finite when the run began."""

    name: str
    what: str  # "NaN" or "infinite"
    writer: Node | None  # the node of this graph that writes it

    @property
    def advice(self) -> str:
        where = "here" if self.writer else "and this call only reads it"
        return (
            f"An earlier step wrote it, {where}.\n"
            "To find that step, make the Parameters anew, call `set_context(check_nan=True)`, "
            "and train again with the step compiled.\n"
            "Training stops there, and `%graph_debug` with no call opens that very step."
        )


@dataclass(frozen=True)
class NonFinite:
    """Where a run first had a NaN or an infinity."""

    what: str  # "NaN" or "infinity"
    node: Node
    forward: Node | None  # the node whose gradient rule it is part of, if that is known
    operands: tuple[Any, ...]
    results: tuple[Any, ...]
    loops: tuple[InPass, ...]  # outermost first
    spoiled: Spoiled | None = None  # if this is the cause, the node is innocent

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def is_backward(self) -> bool:
        return self.node.forward is not None

    @property
    def source(self) -> Span:
        """The user's line; for a backward node, the forward line that it differentiates."""
        if self.spoiled and self.spoiled.writer:
            return self.spoiled.writer.source
        return (self.forward or self.node).source

    @property
    def line(self) -> int:
        return self.source.line

    @property
    def iteration(self) -> int | None:
        """Of the innermost loop, counting from 1."""
        return self.loops[-1].iteration if self.loops else None

    @property
    def parameter(self) -> str | None:
        """The name of the Parameter that brought it in from an earlier call."""
        return self.spoiled.name if self.spoiled else None

    @property
    def headline(self) -> str:
        if self.spoiled:
            return f"the Parameter `{self.spoiled.name}` was {self.spoiled.what} before this call"
        verb = "was given" if _holds(np.isnan, self.operands) else "made"
        text = f"`{self.op}` {verb} the first {self.what}"
        if self.is_backward:
            text += f", in the gradient of `{self.forward.op}`" if self.forward else ", in the backward pass"
        cells = [call for call in self.node.scope.calls if call.is_cell]
        layer = [f"the layer {'.'.join(call.name for call in cells)}"] if cells else []
        return ", in ".join([text, *layer, *map(str, reversed(self.loops))])

    @property
    def detail(self) -> str:
        if self.spoiled:
            return self.spoiled.advice
        inputs = enumerate(zip(operand_names(self.node), self.node.operands, self.operands), 1)
        lines = [f"Input {n} ({name}, {value.type}): {describe(x)}" for n, (name, value, x) in inputs]
        return "\n".join([*lines, *(f"Result: {describe(result)}" for result in self.results)])

    def error(self) -> RunError:
        return RunError.at(self.source, self.headline, self.detail, FloatingPointError)

    def __str__(self) -> str:
        return str(self.error())


class NanCheckingEvaluator(PlacingEvaluator):
    """Raises at the first NaN or infinity. An infinity that comes from another, as in a mask, is fine."""

    def __init__(self, graph: Graph, earlier: Sequence[Graph] = ()) -> None:
        super().__init__(graph, earlier)
        self.is_checking = True
        self._refs: dict[int, Value] = {}  # by the Parameter's id
        self._written: set[int] = set()
        self._infinite: dict[int, tuple[weakref.ref[Any], Parameter]] = {}  # arrays with a Parameter's, by id

    def run(self, args: Sequence[Any]) -> list[Any]:
        self._refs = {id(each): ref for each, ref in zip(args, self.graph.params)}
        return super().run(args)

    def found(self, first: NonFinite) -> None:
        raise first.error()

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        given = tuple(array_of(each) if isinstance(each, Parameter) else each for each in operands)
        results = super().apply(node, operands)
        only_hands_on = OPS[node.op].kind in (Kind.STACK, Kind.LIST)
        if self.is_checking and not only_hands_on and _holds(_is_not_finite, results):
            self._look_into(node, operands, given, results)
        if written_by(node):
            self._written.add(id(operands[0]))
        return results

    def _look_into(
        self, node: Node, operands: list[Any], given: tuple[Any, ...], results: Sequence[Any]
    ) -> None:
        """A Parameter may hold an infinity on purpose. It is to blame only if a NaN comes of that."""
        is_read = effect_of(node) is Effect.READ and OPS[node.op].refs
        if is_read and id(operands[0]) not in self._written:
            cause = operands[0]
        else:
            carriers = ((each, *self._infinite[id(each)]) for each in given if id(each) in self._infinite)
            cause = next((parameter for each, known, parameter in carriers if known() is each), None)
        if what := _first_trouble(node, given, results):
            loops = tuple(place for place in with_unrolled(self.inside, node) if isinstance(place, InPass))
            spoiled = None if cause is None else self._spoiled(cause, "NaN" if is_read else "infinite")
            forward = self.nodes.get(node.forward)
            self.found(NonFinite(what, node, forward, given, tuple(results), loops, spoiled))
        elif cause is not None:
            arrays = (each for each in results if isinstance(each, np.ndarray))
            self._infinite.update({id(each): (weakref.ref(each), cause) for each in arrays})

    def _spoiled(self, parameter: Parameter, what: str) -> Spoiled:
        ref = self._refs.get(id(parameter))
        writers = (node for node in self.graph.nodes() if ref is not None and written_by(node) is ref)
        return Spoiled(ref and ref.name or parameter.name, what, next(writers, None))


def _is_not_finite(array: Array) -> Array:
    return np.asarray(~np.isfinite(array))


def _first_trouble(node: Node, operands: Sequence[Any], results: Sequence[Any]) -> str | None:
    if _holds(np.isnan, results):
        return "NaN"
    if not _holds(np.isinf, operands):
        fills = (each for each in node.attrs.values() if isinstance(each, float))
        return None if any(map(math.isinf, fills)) else "infinity"
    return None


@dataclass(frozen=True)
class FailedCall:
    """Under `check_nan`, an error has this as its `failed_call`, so that the debugger can run that again."""

    compilation: Any
    inputs: Sequence[Any]
    parameters: Sequence[Any]  # the arrays that they held when it began


class NanChecking(Backend):
    def takes(self, conditions: Conditions) -> bool:
        return conditions.checks_nan

    def compile(self, job: Job, conditions: Conditions) -> Run:
        *earlier, whole = (step.graph for step in job.steps)

        def run(args: Sequence[Any]) -> Sequence[Any]:
            before = [array_of(each) for each in args if isinstance(each, Parameter)]
            try:
                return NanCheckingEvaluator(whole, earlier).run(args)
            except RunError as error:
                inputs = args[: len(args) - len(before)]
                vars(error).setdefault("failed_call", FailedCall(job.compilation(), inputs, before))
                raise

        return run
