"""`raise`, `assert`, `try` and `with`.

An exception that no tensor decides is a real one, at compile time, and the user's `try` can catch it.
One that a tensor decides becomes a `raise` node, when it reaches the end of its branch.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from typing import Any, NoReturn

from msnb.core.errors import NeedsValueError
from msnb.core.parameter import ParameterInGraphError
from msnb.frontend.calls import attributes, calls, protocols
from msnb.frontend.objects.places import MISSING
from msnb.frontend.paths import control
from msnb.frontend.paths.control import CannotStayLoop, Jump
from msnb.frontend.paths.trace import Cleanup, Frame, Trace
from msnb.frontend.syntax import expressions, statements
from msnb.ir.errors import CompileError


def _is_catchable(error: BaseException) -> bool:
    """What eager code would raise too, and not the compiler's own troubles."""
    ours = CompileError | CannotStayLoop | NeedsValueError | ParameterInGraphError
    return isinstance(error, Exception) and not isinstance(error, ours)


def _raise(frame: Frame, node: ast.stmt, error: Any) -> NoReturn:
    frame.at(node)
    if not isinstance(error, Exception):
        raise frame.trace.error(f"compiled code can raise only an Exception, not {type(error).__name__}")
    frame.trace.note_failure(error, is_raised_by_user=True)
    raise error


def raise_statement(frame: Frame, node: ast.Raise) -> None:
    if node.exc is None:
        _raise(
            frame,
            node,
            frame.handling[-1] if frame.handling else RuntimeError("No active exception to reraise"),
        )
    error = expressions.evaluate(frame, node.exc)
    error = calls.call(frame.trace, error, (), {}) if isinstance(error, type) else error
    if node.cause is not None:
        error.__cause__ = expressions.evaluate(frame, node.cause)
    _raise(frame, node, error)


def assert_statement(frame: Frame, node: ast.Assert) -> None:
    def fail() -> None:
        _raise(frame, node, AssertionError(*([expressions.evaluate(frame, node.msg)] if node.msg else [])))

    if node.msg:
        frame.trace.messages.add(frame.code.span(node.msg))
    if __debug__:
        condition = expressions.condition(frame, node.test)
        frame.at(node)
        control.branch(frame.trace, condition, lambda: None, fail)


# `try` and `with` are made of `with` blocks of our own, so that a generator can pause inside them.


@contextlib.contextmanager
def _with_cleanup(trace: Trace, cleanup: Cleanup) -> Iterator[None]:
    """An exit of the graph that leaves the block runs `cleanup` on its way."""
    trace.cleanups.append(cleanup)
    trace.has_cleanups = True
    try:
        yield
    finally:
        del trace.cleanups[-1:]  # there is none left if this is a generator's, and is being collected


def _cannot_catch(trace: Trace) -> CompileError:
    advice = "`try` and `with` work at compile time. Test the condition with `if` instead."
    return trace.error("an exception that a tensor decides cannot be caught in compiled code", advice)


def try_statement(frame: Frame, node: ast.Try) -> None:
    with finishing(frame, node):
        with catching(frame, node) as caught:
            statements.execute_all(frame, node.body)
        statements.execute_all(frame, [] if caught else node.orelse)


@contextlib.contextmanager
def finishing(frame: Frame, node: ast.Try) -> Iterator[None]:
    """The `finally` part."""

    def finish(error: Exception | None = None) -> None:
        statements.execute_all(frame, node.finalbody)

    try:
        with _with_cleanup(frame.trace, finish):
            yield
    except BaseException as reason:
        if isinstance(reason, Jump) or _is_catchable(reason):
            finish()
        raise
    finish()


@contextlib.contextmanager
def catching(frame: Frame, node: ast.Try) -> Iterator[list[Exception]]:
    """The `except` parts. What one of them catches is put in the list."""

    def handler_for(error: Exception) -> ast.ExceptHandler | None:
        matching = (
            each
            for each in node.handlers
            if not each.type or isinstance(error, expressions.evaluate(frame, each.type))
        )
        return next(matching, None)

    def refuse_to_catch(error: Exception | None) -> None:
        if error is not None and handler_for(error):
            raise _cannot_catch(frame.trace)

    if frame.trace.may_unroll and node.handlers:  # it may be there to catch what only some passes raise
        raise CannotStayLoop
    frame.trace.needs_sizes |= bool(node.handlers)
    caught: list[Exception] = []
    try:
        with _with_cleanup(frame.trace, refuse_to_catch):
            yield caught
    except Exception as error:
        if not _is_catchable(error) or (handler := handler_for(error)) is None:
            raise
        caught.append(error)
        _handle(frame, handler, error)


def _handle(frame: Frame, handler: ast.ExceptHandler, error: Exception) -> None:
    if handler.name:
        statements.set_variable(frame, handler.name, error)
    frame.handling.append(error)
    try:
        statements.execute_all(frame, handler.body)
    finally:
        frame.handling.pop()
    if handler.name:
        statements.set_variable(frame, handler.name, MISSING)


def with_statement(frame: Frame, node: ast.With) -> None:
    with contextlib.ExitStack() as stack:
        for item in node.items:
            stack.enter_context(managed(frame, item))
        statements.execute_all(frame, node.body)


@contextlib.contextmanager
def managed(frame: Frame, item: ast.withitem) -> Iterator[None]:
    trace = frame.trace
    manager = expressions.evaluate(frame, item.context_expr)
    trace.needs_sizes |= isinstance(manager, contextlib.suppress)

    def leave(error: Exception | None) -> bool:
        """Returns whether the manager swallows the error."""
        frame.at(item.context_expr)
        details = (None, None, None) if error is None else (type(error), error, None)
        swallows = attributes.call_method(trace, manager, "__exit__", *details)
        return error is not None and protocols.static_truth(
            trace, swallows, "whether to swallow an exception"
        )

    def leave_by_exit(error: Exception | None) -> None:
        if leave(error):
            raise _cannot_catch(trace)

    entered = attributes.call_method(trace, manager, "__enter__")
    if item.optional_vars is not None:
        statements.assign(frame, item.optional_vars, entered)
    try:
        with _with_cleanup(trace, leave_by_exit):
            yield
    except Jump:
        leave(None)
        raise
    except Exception as error:
        if not _is_catchable(error) or not leave(error):
            raise
    else:
        leave(None)
