"""What the evaluator and generated code share: calls between graphs, and the errors of a run."""

from __future__ import annotations

import contextlib
import inspect
import traceback
from collections.abc import Generator
from typing import Any

from msnb.core import saved
from msnb.ir.errors import LocatedError, RunError
from msnb.ir.graph import Node
from msnb.ir.source import Span

MAX_CALL_DEPTH = 100_000

_INTERRUPTED = "The graph was interrupted here:"

Activation = Generator["Activation", Any, Any]
"""One running call of a graph. To call another it yields that call, and is sent the results."""


def drive(activation: Activation) -> Any:
    """Run a call to its end. The calls wait on a list, so Python's own stack does not limit their depth."""
    waiting = [activation]
    try:
        return _run_calls(waiting)
    except KeyboardInterrupt as interrupt:
        # It may have landed between two calls. The innermost one that waits knows its line.
        for caller in reversed(waiting):
            if inspect.getgeneratorstate(caller) == inspect.GEN_SUSPENDED:
                caller.throw(interrupt)
        raise


def _run_calls(waiting: list[Activation]) -> Any:
    results = None
    while waiting:
        try:
            if len(waiting) > MAX_CALL_DEPTH:
                waiting[-1].throw(RecursionError(f"recursion went more than {MAX_CALL_DEPTH:,} calls deep"))
            waiting.append(waiting[-1].send(results))
            results = None
        except StopIteration as finished:
            waiting.pop()
            results = finished.value
        except RecursionError as error:
            if isinstance(error, LocatedError) or len(waiting) == 1:
                raise
            waiting[-2].throw(error)  # the caller knows the line of the call
    return results


def failure_at(node: Node, error: Exception) -> Exception:
    """The error, pointing at the user's line. It is still an instance of its own class."""
    if isinstance(error, LocatedError):
        return error
    located = RunError.at(
        node.source, f"{type(error).__name__}: {error}".removesuffix(": "), kind=type(error)
    )
    located.args = error.args
    located.__dict__.update({**vars(error), **vars(located)})
    return located


def note_interrupt(interrupt: KeyboardInterrupt, source: Span) -> None:
    """Give it the user's line, unless something further in has. It stays a plain KeyboardInterrupt."""
    if source.line and not any(note.startswith(_INTERRUPTED) for note in getattr(interrupt, "__notes__", ())):
        interrupt.add_note(f"{_INTERRUPTED}\n{source.excerpt()}")


def let_go(error: BaseException) -> None:
    """Free the values of a run that has stopped, which the frames of its traceback hold.

    A notebook keeps its last error. Frames of the user's own code keep their variables, for `%debug`.
    """
    chain = [error]
    for each in chain:
        for frame, _ in traceback.walk_tb(each.__traceback__):
            if frame.f_globals.get("__name__", "").startswith("msnb."):
                with contextlib.suppress(RuntimeError):  # it is still running
                    frame.clear()
        if each.__context__ and each.__context__ not in chain:
            chain.append(each.__context__)
    if isinstance(error, MemoryError | KeyboardInterrupt):
        saved.give_memory_back()
