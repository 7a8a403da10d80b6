"""Chooses how a graph runs. The choice goes by count, never by the clock, so that every run is the same."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from msnb.ir.graph import Graph
from msnb.runtime.codegen import generate
from msnb.runtime.evaluator import Evaluator

HOT_AFTER = 2
"""Runs on the evaluator before code is generated. A graph that runs once is not worth the wait."""


class Executable:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.runs = 0

    def run(self, args: Sequence[Any], jit_level: str | None) -> Sequence[Any]:
        self.runs += 1
        if jit_level == "O1" or jit_level is None and self.runs > HOT_AFTER:
            return self._fast(args)
        return Evaluator(self.graph).run(args)

    @functools.cached_property
    def _fast(self) -> Callable[[Sequence[Any]], Sequence[Any]]:
        code = generate(self.graph)
        try:
            code.load()
        except SyntaxError as error:
            if "too many" not in error.msg:  # CPython stops at 20 nested loops, or 100 levels of indentation
                raise
            return Evaluator(self.graph).run
        return code.run
