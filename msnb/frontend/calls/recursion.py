"""Calls of the user's functions. They are compiled in place, unless a tensor decides how deep they recurse.

Such a function becomes a named graph. Its signature is found as a loop's variables are, by trying: at first
a recursive call is taken never to return, which leaves the base cases to say what the result is like.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from msnb.core import storage, trees
from msnb.core.tensor import Tensor
from msnb.frontend.objects.functions import Function
from msnb.frontend.objects.origins import viewed_by
from msnb.frontend.objects.places import Place
from msnb.frontend.paths import control
from msnb.frontend.paths.control import Left
from msnb.frontend.paths.graph_loops import MAX_ROUNDS
from msnb.frontend.paths.heap import TIED, MayBeChanged
from msnb.frontend.paths.join import Join
from msnb.frontend.paths.templates import Broken, Options
from msnb.frontend.paths.trace import Activation, Trace
from msnb.frontend.paths.unify import Path
from msnb.ir.errors import CompileError
from msnb.ir.graph import Graph, Region, Value
from msnb.ir.scope import Call, Called


class _Recurses(BaseException):
    """An activation has been called again, with arguments that its signature must be widened for."""

    def __init__(self, activation: Activation, arguments: dict[str, Any]) -> None:
        self.activation, self.arguments = activation, arguments


def call(trace: Trace, function: Function, arguments: dict[str, Any]) -> Any:
    earlier = [each for each in trace.activations if _is_same(each.function, function)]
    for activation in earlier[-1:]:
        if not activation.stays_inline and (activation.graph or _tensor_has_decided(trace, activation)):
            if join := _signature(trace, activation.start, [activation.arguments, arguments]):
                if activation.graph is None or not join.has_shape_of(activation.graph.signature):
                    raise _Recurses(activation, arguments)
                return activation.graph.call(join, join.paths[-1])
    activation = Activation.of(trace, function, arguments)
    activation.stays_inline = any(each.stays_inline for each in earlier[-1:])
    with trace.attempt() as attempt, trace.counting("repeating") if earlier else contextlib.nullcontext():
        try:
            return _run(trace, activation)
        except _Recurses as recurses:
            if recurses.activation is not activation:
                raise
            attempt.is_discarded, seen = True, [arguments, recurses.arguments]
    return _as_graph_or_inline(trace, activation, seen)


@contextlib.contextmanager
def active(trace: Trace, activation: Activation) -> Iterator[None]:
    trace.activations.append(activation)
    try:
        yield
    finally:
        trace.activations.pop()


def _run(trace: Trace, activation: Activation) -> Any:
    outer = trace.scope
    with _in_scope(trace, activation), active(trace, activation):
        result = trace.run_body(activation.function, activation.arguments)
        if trace.scope is not outer:
            trace.mark_outputs(result)
        return result


def _in_scope(trace: Trace, activation: Activation) -> contextlib.AbstractContextManager[None]:
    """A function that no line of the user's calls is the graph itself, and a `construct` is its Cell."""
    code, site = activation.function.definition.code, activation.call_site
    name = code.name.rpartition(".")[2]
    if code.is_library or not site.line or name == "construct":
        return contextlib.nullcontext()
    return trace.calling(Call(Called.FUNCTION, name, name, activation.start, site))


def _is_same(a: Function, b: Function) -> bool:
    return a.definition is b.definition and a.scope is b.scope


def _tensor_has_decided(trace: Trace, activation: Activation) -> bool:
    """Whether getting here from the start of the activation took a tensor's say."""
    return trace.depth > activation.depth or any(
        target.paths for target in trace.targets[activation.targets :]
    )


def _signature(trace: Trace, start: int, seen: list[dict[str, Any]]) -> Join | None:
    """How one graph could take all of these arguments, if it can."""
    paths = [Path(trace.region, tuple(arguments.values()), source=trace.source) for arguments in seen]
    join = Join(trace, paths, start)
    is_alike = not isinstance(join.value, Broken) and not any(
        isinstance(t, Options) for t in getattr(join.value, "items", ())
    )
    return join if is_alike else None


def _as_graph_or_inline(trace: Trace, activation: Activation, seen: list[dict[str, Any]]) -> Any:
    """As a graph, Python numbers among the arguments are no longer known, which the body may need."""
    arguments = activation.arguments
    with trace.attempt() as attempt:
        try:
            with trace.counting("repeating"):
                return _NamedGraph(trace, activation, seen).compile()
        except Exception as error:
            attempt.is_discarded, failure = True, trace.as_compile_error(error)
    activation.graph, activation.arguments, activation.stays_inline = None, arguments, True
    trace.source = activation.call_site
    try:
        return _run(trace, activation)
    except RecursionError:
        raise failure from None


class _NamedGraph:
    def __init__(self, trace: Trace, activation: Activation, seen: list[dict[str, Any]]) -> None:
        self.trace, self.activation, self.seen = trace, activation, seen
        self.name = trace.new_graph_name(activation.function.__name__)
        self.captured: list[Value] = []  # values from outside that the body uses, passed after the arguments
        self.result: Join | None = None
        self.returned: list[Path] = []
        self.given: list[Tensor] = []  # what has stood for the arguments, in any round
        activation.graph = self

    def compile(self) -> Any:
        trace = self.trace
        for _ in range(MAX_ROUNDS):
            signature = _signature(trace, self.activation.start, self.seen)
            if signature is None:
                raise trace.error(f"the recursive calls of `{self.name}` pass arguments of different types")
            self.signature = signature
            try:
                if self.one_round():
                    trace.source = (
                        self.activation.call_site if self.activation.call_site.line else trace.source
                    )
                    return self.call(signature, signature.paths[0])
            except _Recurses as recurses:
                if recurses.activation is not self.activation:
                    raise
                self.seen.append(recurses.arguments)
        raise trace.error(
            f"the types in the recursion of `{self.name}` keep changing from one call to the next"
        )

    def one_round(self) -> bool:
        """Compile the body with what is known so far. Returns whether that turned out to be all."""
        trace, activation = self.trace, self.activation
        with trace.attempt() as attempt, trace.inside(Region(self.signature.new_values())) as body:
            attempt.is_discarded = True
            trace.forget_reads()
            activation.arguments = dict(zip(self.seen[0], self.signature.install(body.params)))
            self.given += _bases_in(activation.arguments)
            trace.source = activation.call_site
            try:
                value = trace.checked(_run(trace, activation))
            except Left:
                raise trace.error(
                    f"`{self.name}` calls itself on every path, so it never returns", kind=RecursionError
                ) from None
            if trace.heap.has_changed_older(attempt.level, attempt.start) or self.changes_arguments(
                attempt.level
            ):
                raise self.refusal_of(trace.heap.changes(attempt.level))
            self.returned.append(control.path_here(trace, attempt.level, value, trace.returned_at))
        previous, self.result = (
            self.result,
            Join(trace, self.returned, activation.start, f"the result of `{self.name}`"),
        )
        if isinstance(self.result.value, Broken):
            trace.checked(self.result.value.conflict)
        trace.source = self.returned[-1].source
        body.exit = trace.exit("return", self.result.operands(self.returned[-1]))
        new = [value for value in body.free_values() if value not in self.captured]
        self.captured += new
        body.params += tuple(self.captured)
        trace.graphs[self.name] = Graph(self.name, body, tuple(model.type for model, _ in self.result.slots))
        return not new and previous is not None and self.result.has_shape_of(previous)

    def refusal_of(self, changes: Mapping[Place, object]) -> CompileError:
        trace, headline = self.trace, f"`{self.name}` recurses as a tensor decides, and "
        trace.needs_ties |= any(isinstance(each, MayBeChanged) for each in changes.values())
        if any(id(place.owner) in trace.heap.tied for place in changes):
            headline += "writes to what a variable outside it is on only some paths"
            return trace.error(headline, "Give that variable a `.copy()`.")
        advice = "Return the new value instead, or keep it in a Parameter."
        return trace.error(headline + "changes a Python object", advice)

    def changes_arguments(self, level: int) -> bool:
        arguments = self.activation.arguments.values()
        given = {id(each) for value in arguments for each in (value, *viewed_by(value))}
        changed = (place for place in self.trace.heap.changes(level) if place.name != TIED)
        return any(id(place.owner) in given for place in changed)

    def call(self, signature: Join, path: Path) -> Any:
        if self.result is None:
            raise Left
        trace = self.trace
        path.region = trace.region
        inputs = [*signature.operands(path), *self.captured]
        result = self.result.install(
            trace.add(trace.node("call", inputs, self.result.new_values(), {"graph": self.name}))
        )
        if self.activation in trace.activations:  # the body has not seen the tensors that this call passes
            passed = [each for each in _bases_in(path.value) if not signature.is_older(each)]
            for each in _bases_in(result):
                if not signature.is_older(each) and {*map(id, self.given)} & {
                    *map(id, trace.heap.sources_of([each]))
                }:
                    trace.heap.may_be(each, passed)
        return result


def _bases_in(value: Any) -> list[Tensor]:
    return [storage.base_of(leaf) for leaf in trees.leaves(value) if isinstance(leaf, Tensor)]
