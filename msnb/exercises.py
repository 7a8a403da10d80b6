"""Exercises that check themselves, as the lessons have them.

    with check(answer):
        assert answer == 2 * 21, "what is twice 21?"

A blank or wrong answer prints a hint and raises nothing, so "Run all" gets to the end of a fresh lesson.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator

from msnb.ir.graph import Graph

__all__ = ["check", "count_ops"]


@contextlib.contextmanager
def check(*answers: object) -> Iterator[None]:
    """Print how the assertions in the block went. An answer that is still `...` has not been tried."""
    try:
        yield
    except AssertionError as error:
        verdict = f"✗ Not yet: {error}" if error.args else "✗ Not yet."
    except Exception as error:
        verdict = f"✗ Not yet. Checking your answer raised {type(error).__name__}: {error}"
    else:
        verdict = "✓ Right."
    if any(answer is ... for answer in answers):
        verdict = "○ Not tried yet. Replace each `...` above, run that cell, then run this one."
    print(verdict)


def count_ops(graph: Graph) -> Counter[str]:
    """How many nodes of each operation the graph has, nested ones included. Fusion makes no difference."""
    counts = Counter(node.op for node in graph.nodes())
    return counts - Counter({"fused": counts["fused"], "yield": counts["fused"]})
