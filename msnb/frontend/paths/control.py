"""Branches that tensors decide, and the early exits that may leave them.

`break`, `continue` and `return` raise a Jump. With no tensor involved, it unwinds to its Target as any
exception would. If it reaches the end of a branch first, it becomes an exit of the graph, and the Target
gains a Path; a Target that has paths becomes a `block`, where they all meet.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msnb.core import dispatch
from msnb.core.operands import Number
from msnb.frontend.objects.functions import Choice
from msnb.frontend.objects.places import MISSING
from msnb.frontend.paths import host
from msnb.frontend.paths.join import Join
from msnb.frontend.paths.trace import Trace
from msnb.frontend.paths.unify import Path
from msnb.ir.errors import CompileError
from msnb.ir.graph import Node, Region, tick
from msnb.ir.source import Span

MAX_DEPTH = 100


@dataclass(eq=False)
class Target:
    level: int  # of its layer in the heap
    cleanups: int  # how many were open when it began
    label: int = field(default_factory=tick)  # also the time at which it began
    paths: list[Path] = field(default_factory=list)


class Jump(BaseException):
    def __init__(self, target: Target, value: Any, source: Span) -> None:
        self.target, self.value, self.source = target, value, source


class Left(BaseException):
    """Every path through the code just compiled has taken an exit, so what follows it never runs."""


class CannotStayLoop(Exception):
    """A `for` loop that is being tried as a graph loop would not mean quite the same that way."""


@contextlib.contextmanager
def new_target(trace: Trace) -> Iterator[Target]:
    """The caller closes the layer that this opens."""
    trace.targets.append(Target(trace.heap.open(), len(trace.cleanups)))
    try:
        yield trace.targets[-1]
    finally:
        trace.targets.pop()


def path_here(trace: Trace, level: int, value: Any = None, source: Span | None = None) -> Path:
    return Path(trace.region, value, trace.heap.changes(level), source or trace.source)


def end_region(trace: Trace, reason: BaseException) -> None:
    """End the current region with the exit that `reason` stands for. Any other exception goes on its way."""
    if isinstance(reason, Exception):
        trace.note_failure(reason)
    if isinstance(reason, Left):
        trace.region.exit = trace.exit("unreachable")
    elif isinstance(reason, Jump):
        if _run_cleanups(trace, reason.target.cleanups, None):
            path = path_here(trace, reason.target.level, reason.value, reason.source)
            trace.source = reason.source
            path.exit = trace.region.exit = trace.exit("break", (), reason.target.label)
            reason.target.paths.append(path)
    elif isinstance(reason, Exception) and (source := trace.raised_when_run_at(reason)):
        if _run_cleanups(trace, 0, reason):
            trace.source = source
            host.raise_when_run(trace, reason)
            trace.region.exit = trace.exit("unreachable")
    elif isinstance(reason, Exception) and not isinstance(reason, CompileError | CannotStayLoop):
        raise trace.as_compile_error(reason) from None  # a `try` outside must not catch it for all paths
    else:
        raise reason


def _run_cleanups(trace: Trace, down_to: int, error: Exception | None) -> bool:
    """Run the `finally` blocks that an exit passes. Returns False if one of them took another exit."""
    every = trace.cleanups
    try:
        for index in reversed(range(down_to, len(every))):
            trace.cleanups = every[:index]
            every[index](error)
    except BaseException as other:
        end_region(trace, other)
        return False
    finally:
        trace.cleanups = every
    return True


def run_to_target(trace: Trace, action: Callable[[Target], Any], what: str = "the result") -> Any:
    """Run code that can be left early, and return the value that it is left with."""
    source, region = trace.source, Region()
    outcome: BaseException
    with new_target(trace) as target, trace.inside(region):
        try:
            outcome = Jump(target, action(target), trace.source)
        except BaseException as reason:
            outcome = reason
        if target.paths:
            try:
                end_region(trace, outcome)
            finally:
                trace.heap.undo()
        else:
            trace.heap.commit()
    if target.paths:
        trace.source = source
        return _block(trace, target, region, what)
    trace.region.nodes += region.nodes
    if isinstance(outcome, Jump) and outcome.target is target:
        return outcome.value
    raise outcome


def _block(trace: Trace, target: Target, region: Region, what: str) -> Any:
    join = Join(trace, target.paths, target.label, what)
    if trace.may_unroll and not join.is_exact:
        raise CannotStayLoop
    carry(join, target.paths)
    return join.install(
        trace.add(trace.node("block", (), join.new_values(), {"label": target.label}, [region]))
    )


def carry(join: Join, paths: Sequence[Path]) -> None:
    """Make the exits of these paths carry what they bring to the join."""
    for path in paths:
        assert path.exit is not None
        path.exit.inputs = join.operands(path)


def deeper(trace: Trace) -> contextlib.AbstractContextManager[None]:
    if trace.depth >= MAX_DEPTH:
        raise trace.error(
            f"branches and loops on tensors are nested more than {MAX_DEPTH} deep", kind=RecursionError
        )
    return trace.counting("depth")


def branch(trace: Trace, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """The value of `then()` if the condition holds, else of `otherwise()`. The condition is a bool, or a
    Tensor or Number that stands for one."""
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    source, start = trace.source, tick()
    inputs = [dispatch.to_value(trace, condition)]
    regions = Region(), Region()
    paths = [
        path
        for region, arm in zip(regions, (then, otherwise))
        if (path := _follow(trace, region, arm, source))
    ]
    trace.source = source
    if len(paths) == 2:
        join = Join(trace, paths, start, "this expression")
        if trace.may_unroll and isinstance(condition, Number) and not join.is_exact:
            raise CannotStayLoop
        for path in paths:
            path.region.exit = trace.exit("yield", join.operands(path))
        return join.install(trace.add(trace.node("if", inputs, join.new_values(), regions=regions)))
    trace.add(trace.node("if", inputs, regions=regions))
    if not paths:
        raise Left
    return _go_on_with(trace, paths[0])


def _follow(trace: Trace, region: Region, arm: Callable[[], Any], source: Span) -> Path | None:
    """Compile one arm into a region, and undo its changes. Returns None if it does not reach its end."""
    trace.source = source
    with deeper(trace), trace.inside(region):
        level = trace.heap.open()
        try:
            return path_here(trace, level, arm(), source)
        except BaseException as reason:
            end_region(trace, reason)
            return None
        finally:
            trace.heap.undo()


def _go_on_with(trace: Trace, path: Path) -> Any:
    """The other arm left, so nothing has to be merged: this one's code can simply follow the `if`."""
    nodes: list[Node] = path.region.nodes
    path.region.nodes, path.region.exit = [], trace.exit("yield")
    trace.region.nodes += nodes
    for place, value in path.changes.items():
        trace.heap.write(place, value)
    return path.value


def select(trace: Trace, index: Any, actions: Sequence[Callable[[], Any]], first: int = 0) -> Any:
    """The value of `actions[index]()`, for an index that is in range. Halving keeps the nesting shallow."""
    if len(actions) == 1:
        return actions[0]()
    half = len(actions) // 2
    return branch(
        trace,
        index < first + half,
        lambda: select(trace, index, actions[:half], first),
        lambda: select(trace, index, actions[half:], first + half),
    )


def with_choices_made(trace: Trace, action: Callable[..., Any], *args: Any) -> Any:
    """If an argument is a Choice, `action(trace, *args)` with each option in its place. Else MISSING."""
    for position, choice in enumerate(args):
        if isinstance(choice, Choice):
            each = [(*args[:position], option, *args[position + 1 :]) for option in choice.options]
            return select(trace, choice.index, [functools.partial(action, trace, *made) for made in each])
    return MISSING
