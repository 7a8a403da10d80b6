"""The front end's entry: from Python code to a Program, which is a graph and all that a call of it needs."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core import dispatch, recording, storage, trees
from msnb.core.operands import Operand
from msnb.core.parameter import Parameter
from msnb.core.record import effect_of
from msnb.core.tensor import Tensor
from msnb.frontend.guards.guards import Guard, Guards, Watcher
from msnb.frontend.objects.origins import CONTAINERS
from msnb.frontend.objects.places import Conflict, Contents, Place
from msnb.frontend.paths import chosen_results, control
from msnb.frontend.paths.control import Left
from msnb.frontend.paths.heap import PROGRESS
from msnb.frontend.paths.join import Join
from msnb.frontend.paths.links import Link
from msnb.frontend.paths.slots import NumpySlot
from msnb.frontend.paths.templates import Argument, Broken, Parts, Slot, Template
from msnb.frontend.paths.trace import Trace
from msnb.frontend.paths.twins import Twin
from msnb.ir.builder import with_functions
from msnb.ir.errors import CompileError, RunError
from msnb.ir.graph import Graph, Region, Value, tick
from msnb.ir.source import NOWHERE, Span
from msnb.ir.types import TensorType, Type

_ARRAY = np.ndarray

PYTHON_FRAMES = 4_000 if sys.platform == "emscripten" else 40_000  # to overrun its stack ends Pyodide
"""Room on Python's stack for the deepest calls and regions that the front end allows."""


@dataclass
class Program:
    graph: Graph  # its parameters are the inputs, and then a ref for each of `parameters`
    parameters: list[Parameter]
    guards: Guards
    side_stages: list[Any]
    result: Template
    writes: list[tuple[Place, int | None, Template]]  # changes to objects outside, or to the nth argument
    links: list[Link]  # the results that are views
    untracked: list[chosen_results.Untracked]
    whole_parameters: dict[int, Template]  # the results that are Parameters, by position
    twins: list[Twin]  # the tensors that may also be in a list among the results
    called_at: Span = NOWHERE  # the first call's line, which nodes have if no line of the user's made them
    needs_sizes: bool = False  # with unknown ones, a call might fail that would not with known ones
    has_cleanups: bool = False  # the code has a `try` or a `with`

    def needs_aliases(self, arguments: Sequence[Any]) -> bool:
        """Whether it matters that these arguments share storage, with each other or with a Parameter."""
        bases = [storage.base_of(each) for each in arguments if isinstance(each, Tensor)]
        written = [_storage_of(arguments[position]) for _, position, _ in self.writes if position is not None]
        parameters = [base for base in bases if isinstance(base, Parameter)]
        return any(sum(base is each for base in bases) > 1 for each in written) or any(
            base is each for base in parameters for each in self.parameters
        )

    def check_arguments(self, arguments: Sequence[Any]) -> None:
        """The graph was compiled as if an argument that it changes in place had no other name."""
        names = [*map(_storage_of, arguments)] if self.writes else []
        for place, position, _ in self.writes:
            if position is None:
                others, changed = names, [place.owner]
            else:
                others = [
                    *names[:position],
                    *names[position + 1 :],
                    *(guard.subject() for guard in self.guards.all),
                ]
                whole = storage.picked_from(names[position])
                changed = [names[position]] if whole is None else [names[position], whole]
            if any(_may_be_one(each, other) for each in changed for other in (*others, *self.parameters)):
                headline = "the function changes an argument in place that it also has by another name"
                raise CompileError.at(self.graph.body.exit.source, headline, "Pass a copy.", ValueError)

    def __post_init__(self) -> None:
        is_plain = not (self.writes or self.links or self.untracked or self.whole_parameters)
        is_first = type(self.result) is Slot and not self.result.index
        self._is_one_tensor = is_plain and is_first and type(self.graph.result_types[0]) is TensorType

    def finish(self, data: Sequence[Any], arguments: Sequence[Any] = ()) -> Any:
        """The Python result for the graph's results. The changes that the code makes outside happen now."""
        if self._is_one_tensor and type(only := data[0]) is _ARRAY:
            return Tensor._of(only)
        slots = [*map(dispatch.wrap_data, data, self.graph.result_types)]
        parts = Parts(slots, arguments)
        for slot, parameter in self.whole_parameters.items():
            slots[slot] = parameter.build(parts)
        for link in self.links:
            _view_of_an_array(link, parts)
            if (whole := link.whole_parameter(parts)) is not None:
                slots[link.slot] = whole
        result = self.result.build(parts)
        for place, position, template in self.writes:
            value, owner = template.build(parts), place.owner if position is None else arguments[position]
            if not isinstance(place, Contents) or not isinstance(place.owner, Tensor):
                (place if position is None else type(place)(owner, place.name)).set(value)
            elif isinstance(owner, np.ndarray):  # a Tensor stood in for it
                owner[...] = value.asnumpy()
            elif position is None:  # any other tensor that this write reached has an entry of its own
                owner._hold(value)
            else:
                owner._become(value)
        for link in self.links:
            link.attach(parts)
        for each in self.untracked:
            each.attach(parts)
        if parts.watched is not None:
            parts.watched = [*filter(Guard.holds, self.guards.all), *_guards_on(arguments)]
        return result

    def note_what_was_skipped(self, error: RunError) -> None:
        """Eager code would have got this far with its changes, and would have cleaned up."""
        if self.writes:
            error.add_advice("The call's changes to its arguments and to Python objects have not been made.")
        if self.has_cleanups:
            error.add_advice("No `except`, `finally` or `with` in the compiled code has run for this error.")


def _guards_on(arguments: Sequence[Any]) -> list[Guard]:
    watcher = Watcher(lambda array, label: None)
    for each in arguments:
        if isinstance(each, (Tensor, np.ndarray, *CONTAINERS)):
            watcher.require("an argument", Contents.fetch, each, "", Contents(each).get())
    return watcher.guards.all


def _view_of_an_array(link: Link, parts: Parts) -> None:
    """A view of an array that the caller passed, or that is returned too, is NumPy's own view of that."""
    is_linked = isinstance(link.base, Argument | NumpySlot) and link.holds.build(parts)
    if is_linked and isinstance(view := link.base.build(parts), np.ndarray):
        for step in storage.steps_on(link.way, link.indices.build(parts)):
            view = step.op.kernel(view, *map(dispatch.to_data, step.operands), **step.attrs)
        parts.objects[NumpySlot.key(link.slot)] = view


def _may_be_one(a: Any, b: Any) -> bool:
    return a is b or isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.shares_memory(a, b)


def _storage_of(thing: Any) -> Any:
    return storage.base_of(thing) if isinstance(thing, Tensor) else thing


@contextlib.contextmanager
def deep_stack() -> Iterator[None]:
    """Room to compile. The cycle collector rests meanwhile: it would scan the growing graph over and over."""
    limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, PYTHON_FRAMES))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if was_collecting:
            gc.enable()


@contextlib.contextmanager
def compiling(trace: Trace) -> Iterator[None]:
    """Primitives record into the trace, and any error comes out as a CompileError at the user's line."""
    with deep_stack(), recording.using(trace):
        try:
            yield
        except Exception as error:
            raise trace.as_compile_error(error) from None


def record(trace: Trace, name: str, inputs: Iterable[Value], action: Callable[[], Any]) -> Program:
    """Compile what `action` does. It may add to `inputs`. Nothing outside is left changed."""
    failure = None
    while True:
        try:
            program = _record_once(trace, name, inputs, action)
        except CompileError as error:
            if failure is not None and error in trace.limits_met:  # unrolled, it is too large
                raise failure from None
            if not trace.start_again(has_failed=True):
                raise
            failure = error
        else:
            if not trace.start_again(has_failed=False):
                return program


def _record_once(trace: Trace, name: str, inputs: Iterable[Value], action: Callable[[], Any]) -> Program:
    called_at = trace.source
    with compiling(trace):
        whole = functools.partial(_raising_when_run, trace, action)
        body, join = _follow(trace, Region(), trace.start, whole, trace.arguments)
        for generator in trace.generators:
            generator.require_finished()
        writes = list(_outside_writes(trace, join))
        untracked = list(chosen_results.untracked_choices(join))
    body.params = (*inputs, *trace.refs.values())
    _check_nothing_escaped(body)
    graph = with_functions(Graph(name, body, _types(join)), trace.graphs)
    trace.mixtures.tidy(graph.graphs())
    guards, stages = trace.watcher.guards, trace.side_stages
    return Program(
        graph,
        list(trace.refs),
        guards,
        stages,
        join.value,
        writes,
        join.links,
        untracked,
        join.parameters,
        [twin for each in join.growing_lists() for twin in each.twins],
        called_at,
        trace.needs_sizes,
        trace.has_cleanups,
    )


def _raising_when_run(trace: Trace, action: Callable[[], Any]) -> Any:
    """A `raise` that no tensor decides is an error now, unless there is something to run before it."""
    try:
        return action()
    except Exception as error:
        has_effects = any(effect_of(node).is_visible for node in trace.region.walk())
        has_values = any(isinstance(leaf, Operand) for leaf in trees.leaves(error.args))
        if not trace.raised_when_run_at(error) or not (has_effects or has_values):
            raise
        control.end_region(trace, error)
        raise Left from None


def outline(
    trace: Trace, name: str, params: Sequence[Value], action: Callable[[], Any]
) -> tuple[Graph, Join]:
    """Compile what `action` does as a graph of its own, in the middle of a compilation.

    The values from outside that it uses follow `params`. `join.install(results)` completes a call of it.
    """
    trace.forget_reads()
    body, join = _follow(trace, Region(tuple(params)), tick(), action)
    graph = with_functions(Graph(name, body, _types(join)), trace.graphs)
    trace.mixtures.tidy(graph.graphs())
    body.params += tuple(body.free_values())
    return graph, join


def _types(join: Join) -> tuple[Type, ...]:
    return tuple(model.type for model, _ in join.slots)


def _follow(
    trace: Trace,
    body: Region,
    start: int,
    action: Callable[[], Any],
    arguments: Mapping[int, int] | None = None,
) -> tuple[Region, Join]:
    level = trace.heap.open()
    with trace.inside(body):
        try:
            value = trace.heap.notice(action())
            trace.source = trace.returned_at if isinstance(value, Conflict) else trace.source
            trace.checked(value)
            path = control.path_here(
                trace, level, value, trace.returned_at if trace.returned_at.line else None
            )
        except Left:  # every path raises
            path = control.path_here(trace, level)
        finally:
            trace.heap.undo()
    join = Join(trace, [path], start, reads_tensors=True, arguments=arguments)
    outer, trace.source = trace.source, path.source
    if arguments is not None:
        chosen_results.prepare_for_the_caller(join)
    if isinstance(join.value, Broken):
        trace.checked(join.value.conflict)
    body.exit = trace.exit("return", join.operands(path))
    trace.eigenvalues.review(body)
    names = tuple(model.name or value.name for (model, _), value in zip(join.slots, body.exit.inputs))
    trace.source, body = outer, _with_direct_returns(body)
    body.exit.attrs = {**body.exit.attrs, "names": names}
    return body, join


def _with_direct_returns(body: Region) -> Region:
    """A graph that only returns the results of a block can return from inside it instead."""
    block = body.nodes[-1] if body.nodes else None
    if block is None or block.op != "block" or not set(body.exit.inputs) <= set(block.outputs):
        return body
    positions = [block.outputs.index(value) for value in body.exit.inputs]
    [inside] = block.regions
    for node in inside.walk():
        if node.op == "break" and node.attrs["label"] == block.attrs["label"]:
            node.op, node.attrs, node.inputs = "return", {}, tuple(node.inputs[index] for index in positions)
    return Region(body.params, [*body.nodes[:-1], *inside.nodes], inside.exit)


def _outside_writes(trace: Trace, join: Join) -> Iterator[tuple[Place, int | None, Template]]:
    for place, template in join.writes.items():
        if isinstance(template, Broken):
            trace.cannot_write_back(place, template.conflict)
        elif place.name != PROGRESS:
            yield place, trace.arguments.get(id(place.owner)), template


def _check_nothing_escaped(body: Region) -> None:
    """A last net, for a value that left its branch in an object that the front end could not see into."""
    visible = set(body.params)

    def check(region: Region) -> None:
        visible.update(region.params)
        for node in [*region.nodes, region.exit]:
            if any(type(value) is Value and value not in visible for value in node.inputs):
                advice = "It was made in another branch, loop or compilation, or has a type but no data."
                raise CompileError.at(
                    node.source, "a tensor used here has no value on this path", advice, TypeError
                )
            for inner in node.regions:
                check(inner)
            visible.update(node.outputs)
        visible.difference_update(region.params, *(node.outputs for node in region.nodes))

    with deep_stack():
        check(body)
