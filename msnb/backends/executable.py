"""Chooses how a graph runs. The choice goes by count, never by the clock, so that every run is the same."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from msnb.backends import llvm
from msnb.backends.evaluator import Evaluator
from msnb.backends.python.codegen import NativeCalls, generate, is_large
from msnb.ir.graph import Graph

HOT_AFTER = 2
"""Runs on the evaluator before code is generated. A light graph that runs once is not worth the wait."""

NATIVE_AFTER = 8
"""Runs before that code gets its native calls, which take a hundred times longer to make."""

NODES_PER_RUN = 25
"""A large graph takes seconds to compile, so it waits one run for every so many nodes, if that is longer."""

Run = Callable[[Sequence[Any]], Sequence[Any]]


class Executable:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.runs = 0
        self.native_after = max(NATIVE_AFTER, len(graph.nodes()) // NODES_PER_RUN)
        self._translation = llvm.Translation(graph)
        self._numpy: Run | None = None
        self._native: Run | None = None

    def run(self, args: Sequence[Any], jit_level: str | None) -> Sequence[Any]:
        self.runs += 1
        if jit_level == "O1" or jit_level is None and self.runs > self.native_after:
            if self._native is None:
                calls = self._translation.calls
                self._native = self._generated(calls) if calls or not self._numpy else self._numpy
            return self._native(args)
        if jit_level is None and (self.runs > HOT_AFTER or self._is_heavy):
            # The last few runs on NumPy each make one stage, so that no call waits for them all.
            for stage in self._translation.STAGES[: self.runs - self.native_after - 1]:
                getattr(self._translation, stage)
            self._numpy = self._numpy or self._generated({})
            return self._numpy(args)
        return Evaluator(self.graph).run(args)

    @functools.cached_property
    def _is_heavy(self) -> bool:
        """One run pays for the code, which runs a loop ten times as fast, and frees large arrays early."""
        return any(node.op == "loop" or any(map(is_large, node.outputs)) for node in self.graph.nodes())

    def _generated(self, calls: NativeCalls) -> Run:
        code = generate(self.graph, calls)
        try:
            code.load()
        except SyntaxError as error:
            if "too many" not in error.msg:  # CPython stops at 20 nested loops, or 100 levels of indentation
                raise
            return Evaluator(self.graph).run
        return code.run
