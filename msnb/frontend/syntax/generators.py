"""Generator functions. They run at compile time, piece by piece, as their items are asked for.

The front end's walk cannot pause, so the statements that lead to a `yield` are walked here, by a generator
of our own. All others run as usual between two pauses, and tensors may decide what they like in those.
"""

from __future__ import annotations

import ast
import collections.abc
import contextlib
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msnb.core import recording
from msnb.frontend.calls import compile_time, protocols, recursion
from msnb.frontend.objects import prelude
from msnb.frontend.objects.functions import Function
from msnb.frontend.objects.origins import HiddenState
from msnb.frontend.objects.scopes import has_yield
from msnb.frontend.paths.control import Jump, Target
from msnb.frontend.paths.trace import Activation, Cleanup, Frame, Trace
from msnb.frontend.syntax import bodies, expressions, handlers, statements
from msnb.ir.errors import CompileError

Steps = collections.abc.Generator[Any, Any, Any]


class Generator(HiddenState, Steps):
    """What a call of a generator function gives in compiled code. CPython can use it like its own."""

    def __init__(self, trace: Trace, function: Function, arguments: dict[str, Any]) -> None:
        self.trace, self.function, self.arguments = trace, function, arguments
        self.cleanups: list[Cleanup] = []  # the `try` and `with` statements that it has paused in
        self.paused_at = trace.source
        frame = bodies.new_frame(trace, function, arguments)
        frame.returns = _target()
        self.steps = _body(frame, function.definition.body)
        trace.generators.append(trace.heap.notice(self))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return types.GeneratorType

    def send(self, value: Any, /) -> Any:
        with self.resumed():
            return self.steps.send(value)

    def throw(self, kind: Any, error: Any = None, traceback: Any = None, /) -> Any:
        if kind is GeneratorExit:
            self.require_finished()
        with self.resumed():
            return self.steps.throw(kind if error is None else error)

    def close(self) -> None:
        if recording.current() is self.trace:  # otherwise it is being collected, and no user is listening
            super().close()

    def require_finished(self) -> None:
        """CPython would clean up whenever it came to collect the generator, which a graph cannot copy."""
        if self.cleanups:
            self.trace.source = self.paused_at
            headline = f"`{self.function.__name__}` is left unfinished inside a `try` or a `with`"
            raise self.trace.error(headline, "Take all of its items, or move this `yield` out.")

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        trace, source, outer = self.trace, self.trace.source, self.trace.cleanups
        if not compile_time.can_advance(trace, self):
            raise trace.error(
                f"a tensor decides how far the generator `{self.function.__name__}` has run",
                "Make a list of its items. For a `with` that a tensor leaves, use a class with `__exit__`.",
            )
        trace.cleanups = [*outer, self.refuse_exit, *self.cleanups]
        try:
            with recursion.active(trace, Activation.of(trace, self.function, self.arguments)):
                yield
        except StopIteration:
            trace.source = source
            raise
        else:
            self.paused_at, trace.source = trace.source, source
        finally:
            self.cleanups, trace.cleanups = trace.cleanups[len(outer) + 1 :], outer

    def refuse_exit(self, error: Exception | None) -> None:
        """Called when a `break`, a `continue` or a `return` that a tensor decides would pass a `yield`."""
        if error is None:
            raise _undecided(self.trace)


def _undecided(trace: Trace) -> CompileError:
    advice = "A generator runs at compile time. Put the loop or the `if` in the code that uses the items."
    return trace.error("a tensor cannot decide which `yield` comes next", advice)


def _target() -> Target:
    """One that only a Jump reaches. An exit of the graph would meet `refuse_exit` on its way."""
    return Target(level=0, cleanups=0)


def _until(target: Target, steps: Steps) -> Steps:
    """The steps, up to a jump to the target. Returns that jump, or None."""
    try:
        yield from steps
    except Jump as jump:
        if jump.target is not target:
            raise
        return jump
    return None


def _body(frame: Frame, nodes: Sequence[ast.stmt]) -> Steps:
    assert frame.returns is not None
    jump = yield from _until(frame.returns, _block(frame, nodes))
    return jump and jump.value


def _block(frame: Frame, nodes: Sequence[ast.stmt]) -> Steps:
    for node in nodes:
        if type(node) in _PAUSING and has_yield([node]):
            with statements.Running(frame, node):
                yield from _PAUSING[type(node)](frame, node)
        else:
            statements.execute_all(frame, [node])


def _holds(frame: Frame, test: ast.expr) -> bool:
    if not isinstance(holds := expressions.condition(frame, test), bool):
        raise _undecided(frame.trace)
    return holds


def _yield(frame: Frame, node: Any) -> Steps:
    """`yield item` or `yield from items`, alone or as the whole value of an assignment."""
    pause = node.value
    if not isinstance(pause, ast.Yield | ast.YieldFrom):
        statements.unsupported(frame, has_yield([node]) or node)
    value = pause.value and expressions.evaluate(frame, pause.value)
    frame.at(pause)
    if isinstance(pause, ast.Yield):
        sent = yield value
    else:
        items: Any = value if isinstance(value, Generator) else protocols.iterate(frame.trace, value)
        sent = yield from items
    frame.at(node)
    for target in getattr(node, "targets", ()):
        statements.assign(frame, target, sent)


def _if(frame: Frame, node: ast.If) -> Steps:
    yield from _block(frame, node.body if _holds(frame, node.test) else node.orelse)


def _passes(frame: Frame, node: ast.For | ast.While) -> Iterator[None]:
    """Sets up each pass."""
    if isinstance(node, ast.While):
        while _holds(frame, node.test):
            yield
    else:
        if prelude.has_unknown_length(items := expressions.evaluate(frame, node.iter)):
            raise _undecided(frame.trace)
        for item in protocols.iterate(frame.trace, items):
            statements.assign(frame, node.target, item)
            yield


def _loop(frame: Frame, node: ast.For | ast.While) -> Steps:
    breaks, again = _target(), _target()
    for _ in _passes(frame, node):
        frame.loops.append((breaks, again))
        try:
            jump = yield from _until(breaks, _until(again, _block(frame, node.body)))
        finally:
            frame.loops.pop()
        if jump:
            return
    yield from _block(frame, node.orelse)


def _try(frame: Frame, node: ast.Try) -> Steps:
    with handlers.finishing(frame, node):
        with handlers.catching(frame, node) as caught:
            yield from _block(frame, node.body)
        yield from _block(frame, [] if caught else node.orelse)


def _with(frame: Frame, node: ast.With) -> Steps:
    with contextlib.ExitStack() as stack:
        for item in node.items:
            stack.enter_context(handlers.managed(frame, item))
        yield from _block(frame, node.body)


_PAUSING: Mapping[type, Any] = {
    ast.Expr: _yield, ast.Assign: _yield, ast.If: _if, ast.For: _loop, ast.While: _loop,
    ast.Try: _try, ast.With: _with,
}  # fmt: skip
