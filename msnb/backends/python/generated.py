"""Generated Python once it is written: loading it, running it, and finding the node of an error."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msnb.backends.calls import drive, failure_at, let_go, note_interrupt
from msnb.ir.graph import Node
from msnb.ir.source import NOWHERE


@dataclass
class GeneratedCode:
    lines: list[tuple[str, Node | None]]  # each with the node that it came from
    namespace: dict[str, Any]  # the constants and kernels that the code names
    entry: str
    has_calls: bool
    is_all_native: bool  # then it silences NumPy's warnings itself, and only if it comes to use NumPy
    function: Callable[..., Sequence[Any]] = field(init=False)

    def __str__(self) -> str:
        return "".join(line + "\n" for line, _ in self.lines)

    def load(self) -> None:
        """Raises SyntaxError if the graph nests deeper than CPython allows."""
        exec(compile(str(self), "<msnb generated>", "exec"), self.namespace)
        entry = self.namespace[self.entry]
        function = (lambda *args: drive(entry(*args))) if self.has_calls else entry
        self.function = function if self.is_all_native else np.errstate(all="ignore")(function)

    def run(self, args: Sequence[Any]) -> Sequence[Any]:
        try:
            return self.function(*args)
        except (Exception, KeyboardInterrupt) as error:
            node = self._node_of(error)
            let_go(error)
            if isinstance(error, KeyboardInterrupt):
                note_interrupt(error, node.source if node else NOWHERE)
            elif node:
                raise failure_at(node, error) from None
            raise

    def _node_of(self, error: BaseException) -> Node | None:
        node, traceback = None, error.__traceback__
        while traceback is not None:
            if traceback.tb_frame.f_globals is self.namespace:
                node = self.lines[traceback.tb_lineno - 1][1] or node
            traceback = traceback.tb_next
        return node
