"""Exercises that check themselves, as the lessons have them.

    with check():
        tried(answer)
        assert answer == 2 * 21, "what is twice 21?"

A blank or wrong answer prints a hint and raises nothing, so "Run all" gets to the end of a fresh lesson.
"""

from __future__ import annotations

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator

from msnb.exercises import verdicts
from msnb.exercises.limits import OutOfTime, time_limit
from msnb.ir.graph import Graph

__all__ = ["check", "count_ops", "tried"]

SECONDS = 10.0
"""How long a check may take, unless it says otherwise."""

listeners: list[Callable[[verdicts.Verdict], object]] = []
"""Each is told every verdict. That is how `msnb grade` learns them, since anything can print a tick."""


@contextlib.contextmanager
def check(*answers: object, seconds: float | None = None) -> Iterator[None]:
    """Print how the assertions in the block went. It is stopped after `seconds`, which are 10 by default.

    An answer that is still `...` has not been tried.
    """
    seconds = SECONDS if seconds is None else seconds
    if not 0 < seconds < 1e8:
        raise ValueError(f"`seconds` must be a finite number above 0, not {seconds!r}")
    frame = sys._getframe(2)  # past `contextlib`
    block = verdicts.Block(frame.f_code.co_filename, frame.f_lineno)
    try:
        with time_limit(seconds, frame):
            yield
    except (Exception, SystemExit, OutOfTime) as error:
        verdict = verdicts.verdict_on(error, block, seconds)
    else:
        verdict = verdicts.RIGHT
    if any(answer is ... for answer in answers):
        verdict = verdicts.NOT_TRIED
    print(verdict.words)
    for listener in listeners:
        listener(verdict)


def tried(*answers: object) -> None:
    """In the block of a check: end it with "Not tried yet" if an answer is still `...`."""
    if any(answer is ... for answer in answers):
        raise verdicts.NotTried


def count_ops(graph: Graph) -> Counter[str]:
    """How many nodes of each operation the graph has, nested ones included. Fusion makes no difference."""
    counts = Counter(node.op for node in graph.nodes())
    return counts - Counter({"fused": counts["fused"], "yield": counts["fused"]})
