"""Lets go of what a cell showed, once the cell is run again and that output is gone.

An explorer, a recording or a slider holds the weights of its run. The kernel keeps them to answer the page,
and IPython keeps results in `Out`. So without this, each run of a cell would leave its weights behind.
"""

from __future__ import annotations

import contextlib
import gc
import weakref
from dataclasses import dataclass, field
from typing import Any

from msnb.compiler.cache import Entry, all_caches
from msnb.compiler.compilation import Compilation
from msnb.compiler.notebook_cell import CellCompilation
from msnb.core.parameter import array_of
from msnb.core.saved import bytes_in
from msnb.tools.debugger import Recording
from msnb.tools.profiler import Profile
from msnb.viz import Explorer, hosts

COLLECT_AFTER = 4 * 2**20
"""Bytes. The cycle collector goes by the count of objects, and is in no hurry to free a few large ones."""


def _weight_bytes(compilation: Compilation) -> int:
    return sum(bytes_in(array_of(each)) for each in compilation.program.parameters)


@dataclass
class Run:
    """What one run of a cell leaves."""

    release: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    bytes: int = 0  # of the arrays that its graphs ran on
    entries: weakref.WeakSet[Entry] = field(default_factory=weakref.WeakSet)  # that it added to caches


class Outputs:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.runs: dict[str, Run] = {}  # the latest, by the cell's id, or its text if it has none
        self.now, self.before = Run(), Run()  # of the cell that is running
        self.released_bytes = 0
        self.known: set[str] = set()  # the explorers from before this run
        self.cached = weakref.WeakSet[Entry]()  # and the entries of caches

    def before_cell(self, info: Any) -> None:
        if info.store_history:  # and not the body of a `%%capture`
            cell, self.known = info.cell_id or info.raw_cell, set(hosts.kept())
            self.before, self.now = self.runs.get(cell, Run()), Run()
            self.runs[cell] = self.now
            self.cached = weakref.WeakSet(entry for cache in all_caches() for entry in cache.entries)
            self.before.release.close()

    def compiled(self, compilation: CellCompilation) -> None:
        self.now.bytes += sum(map(bytes_in, compilation.inputs)) + _weight_bytes(compilation)

    def after_cell(self, result: Any) -> None:
        if result is None or not result.info.store_history:
            return
        for explorer in (each for key, each in hosts.kept().items() if key not in self.known):
            self.now.release.callback(hosts.forget, explorer.id)
            self.now.bytes += sum(explorer.arrays().values())
        if isinstance(result.result, Explorer | Recording | Profile | Compilation):
            self.now.release.callback(self._forget_result, result.execution_count)
        self._drop_replaced_graphs()
        self.released_bytes += self.before.bytes
        if self.released_bytes > COLLECT_AFTER:  # only now have the cell's names let go of the old weights
            self.released_bytes = 0
            gc.collect()

    def _forget_result(self, number: int) -> None:
        self.shell.history_manager.output_hist.pop(number, None)
        for names in (self.shell.user_ns, self.shell.user_ns_hidden):
            names.pop(f"_{number}", None)

    def _drop_replaced_graphs(self) -> None:
        """`%ir f(x)` leaves a graph in the cache of `f`, with the Parameters that it was compiled for."""
        for cache in all_caches():
            new = [entry for entry in cache.entries if entry not in self.cached]
            unused = [entry for entry in cache.entries if entry in self.before.entries and not entry.calls]
            self.now.entries.update(new or unused)
            if new:
                cache.entries = [entry for entry in cache.entries if entry not in unused]
                self.now.bytes += sum(_weight_bytes(entry.compilation) for entry in new)
