"""What the evaluator and generated code share: calls between graphs, and the errors of a run."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from msnb.ir.errors import LocatedError, RunError
from msnb.ir.graph import Node

MAX_CALL_DEPTH = 100_000

Activation = Generator["Activation", Any, Any]
"""One running call of a graph. To call another it yields that call, and is sent the results."""


def drive(activation: Activation) -> Any:
    """Run a call to its end. The calls wait on a list, so Python's own stack does not limit their depth."""
    waiting, results = [activation], None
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
