"""Goes through a graph's nodes and calls the lowering of each, eagerly or while a graph is recorded."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msnb.exchange.reading.operators  # noqa: F401, since it fills the table
from msnb.core import recording
from msnb.core.errors import NeedsValueError
from msnb.exchange.reading import missing, table
from msnb.exchange.reading.functions import Functions
from msnb.exchange.reading.graphs import Body, Step
from msnb.exchange.reading.operators.control import Subgraph
from msnb.exchange.reading.scopes import Layer
from msnb.exchange.reading.tensors import DamagedError, Foreign, UnsupportedError, quoted
from msnb.frontend.paths.control import CannotStayLoop
from msnb.ir.errors import CompileError, LocatedError, RunError
from msnb.ir.scope import Called
from msnb.ir.source import NOWHERE, SourceFile, Span
from msnb.primitives import Tensor

MOST_BETWEEN_LAYERS = 3
"""More nodes in a row than this are one box, so that a picture opens on the layers beside them."""

MAX_CALL_DEPTH = 50
MOST_COMPILED = 500_000
"""A few functions that each call the next twice stand for more nodes than any graph could hold."""

Values = dict[str, Any]
"""By name: a Tensor, Sizes, a list of Tensors for a sequence, or None for an optional that is empty."""


class Run:
    """One call of a model. If it `only_draws`, a node that cannot be compiled is treated as a missing one."""

    def __init__(self, listing: SourceFile, functions: Functions, only_draws: bool = False) -> None:
        self.listing, self.functions, self.only_draws = listing, functions, only_draws
        self.recorder = recording.current()
        self.called_at = self.recorder.source if self.recorder else NOWHERE
        self.compiled = 0
        self.open: list[Step] = []  # the node that is running, after those whose bodies it is in

    def body(self, body: Body, given: Mapping[str, Any]) -> tuple[Any, ...]:
        values = {**body.constants, **given, "": None}
        self._parts(body.parts, body, values)
        results = tuple(values[name] for name in body.outputs)
        _require_ours(results)
        return results

    def _parts(self, parts: Sequence[Step | Layer], body: Body, values: Values) -> None:
        runs = [(are_layers, [*run]) for are_layers, run in itertools.groupby(parts, _is_layer)]
        for are_layers, run in runs:
            is_glue = not are_layers and len(runs) > 1 and len(run) > MOST_BETWEEN_LAYERS
            with table.as_one(f"{len(run)} operators") if is_glue else contextlib.nullcontext():
                for part in run:
                    if isinstance(part, Layer):
                        self._layer(part, body, values)
                    else:
                        self._step(part, body, values)

    def _layer(self, layer: Layer, body: Body, values: Values) -> None:
        with table.within(Called.CELL, layer.name, layer.class_name):
            self._parts(layer.parts, body, values)
            self._mark([values[name] for name in layer.gives])

    def _mark(self, results: Sequence[Any]) -> None:
        if self.recorder is not None:
            self.recorder.mark_outputs(tuple(each for each in results if isinstance(each, Tensor)))

    def _step(self, step: Step, body: Body, values: Values) -> None:
        operands = [values[name] for name in step.inputs]
        with self._at(step):
            try:
                results = self._results(step, operands, values)
            except CannotStayLoop:
                raise
            except Exception as error:
                results = self._instead(step, operands, body, error)
        values.update(zip(step.outputs, results))
        for name in step.last_uses:
            values.pop(name, None)
        values[""] = None

    def _results(self, step: Step, operands: list[Any], values: Values) -> tuple[Any, ...]:
        self.compiled += self.recorder is not None
        if self.compiled > MOST_COMPILED:
            raise DamagedError(f"the model stands for more than {MOST_COMPILED:,} nodes")
        _require_ours([*operands, *step.attrs.values()])
        while operands and operands[-1] is None and not step.inputs[len(operands) - 1]:
            operands = operands[:-1]
        if (own := self.functions.own_body(step)) is not None:
            with table.within(Called.CELL, quoted(step.op), quoted(step.op)):
                self._mark(results := self._call(own, operands))
        else:
            attrs = {key: self._bound(each, values) for key, each in step.attrs.items()}
            results = table.lowered(step, operands, attrs)
        if results is NotImplemented:
            standard = self.functions.standard_body(step, operands)
            with table.as_one(step.operator):
                results = self._call(standard, operands)
        results = results if isinstance(results, tuple) else (results,)
        if any(step.outputs[len(results) :]):
            raise UnsupportedError(
                f"msnb gives {len(results)} of its results, and it has {len(step.outputs)}"
            )
        return results

    def _call(self, function: Body, operands: Sequence[Any]) -> tuple[Any, ...]:
        if len(self.open) > MAX_CALL_DEPTH:
            raise DamagedError(f"functions are nested more than {MAX_CALL_DEPTH} deep. Does one call itself?")
        return self.body(function, dict.fromkeys(function.inputs) | dict(zip(function.inputs, operands)))

    def _bound(self, attribute: Any, values: Values) -> Any:
        """A graph becomes a function of its inputs."""
        if not isinstance(attribute, Body):
            return attribute
        captured = {name: values[name] for name in attribute.captured}

        @recording.guards_its_own_reads
        def run(*inputs: Any) -> tuple[Any, ...]:
            if len(inputs) != len(attribute.inputs):
                raise DamagedError(f"its graph takes {len(attribute.inputs)} inputs, and not {len(inputs)}")
            return self.body(attribute, captured | dict(zip(attribute.inputs, inputs)))

        return Subgraph(run, len(attribute.outputs))

    # Errors

    @contextlib.contextmanager
    def _at(self, step: Step) -> Iterator[None]:
        """The nodes made meanwhile have the step's line in the listing as their source."""
        self.open.append(step)
        before = self.recorder.source if self.recorder else NOWHERE
        if self.recorder is not None:
            self.recorder.source = self._span()
        try:
            yield
        finally:
            self.open.pop()
            if self.recorder is not None:
                self.recorder.source = before

    def _listed(self) -> Step:
        return next(step for step in reversed(self.open) if step.line)

    def _span(self) -> Span:
        step = self._listed()
        line = self.listing.lines[step.line - 1]
        start = line.find(f" = {step.operator}(") + len(" = ")
        end = start + len(step.operator)
        return Span(self.listing, step.line, start, step.line, end, step.name and quoted(step.name))

    def _instead(self, step: Step, operands: Sequence[Any], body: Body, error: Exception) -> tuple[Any, ...]:
        """Raises the error with its node or, in a graph, gives the results of a node that will."""
        listed, is_missing = self._listed(), isinstance(error, UnsupportedError)
        node = f"the {listed.operator} node" + (f" `{quoted(listed.name)}`" if listed.name else "")
        inside = "" if step is listed else f", at a {step.operator} in its definition"
        cause = error.headline if isinstance(error, LocatedError) else str(error)
        headline = f"cannot run {node}{inside}: {cause}"
        kind = next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
        is_final = isinstance(error, DamagedError) or bool(getattr(self.recorder, "limits_met", ()))
        if self.recorder is not None and (is_missing or self.only_draws) and not is_final:
            self.only_draws = True  # the call is sure to fail here, and the types that follow may be guesses
            make = functools.partial(kind if is_missing else RuntimeError, headline)
            return missing.stand_ins(self.recorder, step, operands, body.types, make)
        if isinstance(error, LocatedError) and error.headline.startswith("cannot run the "):
            raise error
        advice = error.detail if isinstance(error, LocatedError) else ""
        if isinstance(error, NeedsValueError):
            advice = "A graph's ranks and axes are fixed. Run the model eagerly, or make that a `const_arg`."
        located = RunError if self.recorder is None else CompileError
        callers = [self.called_at] if self.called_at.line else []
        raise located.at(
            self._span(), headline, advice, DamagedError if isinstance(error, DamagedError) else kind, callers
        ) from None


def _require_ours(values: Sequence[Any]) -> None:
    for value in values:
        if isinstance(value, Foreign):
            raise UnsupportedError(f"msnb has no {value.what}")


def _is_layer(part: Step | Layer) -> bool:
    return isinstance(part, Layer)
