"""The usual way to run a graph: on the evaluator, then as generated Python, and then as native code.

The switch goes by counted runs and work, never by the clock, so that every run of a program is the same.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

from msnb.backends.evaluator import Evaluating
from msnb.backends.interface import Backend, Conditions, Job, Run
from msnb.backends.llvm import Native, Translation
from msnb.backends.llvm.scratch import WORTH_FREEING, make_room
from msnb.backends.nodes import is_large, static_bytes
from msnb.backends.python.backend import GeneratedPython, loaded
from msnb.backends.stages import Pass
from msnb.backends.work import Meter, work_of_compiling
from msnb.core.saved import give_memory_back

HOT_AFTER = 2
"""Runs on the evaluator before code is generated. A light graph that runs once is not worth the wait."""

NATIVE_AFTER = 8
"""Runs before that code gets its native calls, which take a hundred times longer to make.

A heavy graph gets them sooner: once its runs have been as much work as compiling will be.
"""

NODES_PER_RUN = 25
"""A large graph takes seconds to compile, so it waits one run for every so many nodes, if that is longer."""

LONG_PAUSE, RUNS_FOR_A_LONG_PAUSE = 300_000_000, 4
"""Compiling that is more work than this is shared among some runs, even if it has been paid for sooner."""

SLIGHT_DELAY = 1 / 6
"""Of a run's own work. Runs that so much compiling would hardly delay need not share it any further."""

EVALUATOR, PYTHON, NATIVE = Evaluating(), GeneratedPython(), Native()


class Tiers(Backend):
    def takes(self, conditions: Conditions) -> bool:
        return conditions.jit_level is None

    @property
    def passes(self) -> tuple[Pass, ...]:
        """All the tiers run one graph, which is the last one's."""
        return NATIVE.passes

    def compile(self, job: Job, conditions: Conditions) -> Run:
        return _Warming(job, conditions).run


TIERS = Tiers()
FOR_ONE_DEVICE: tuple[Backend, ...] = TIERS, EVALUATOR, NATIVE


class _Warming:
    final: Run

    def __init__(self, job: Job, conditions: Conditions) -> None:
        self.job, self.conditions = job, conditions
        self.runs, self.meter = 0, Meter()
        self.runs_left = sys.maxsize  # on NumPy, as the latest run reckoned it, that one included
        self.translation: Translation | None = Translation(job.graph)  # until there is a final tier

    def run(self, args: Sequence[Any]) -> Sequence[Any]:
        translation = self.translation
        return (self.final if translation is None else self.next_tier(translation))(args)

    def next_tier(self, translation: Translation) -> Run:
        self.runs += 1
        make_room(self.bytes)
        if self.runs <= HOT_AFTER and not self.is_heavy:
            return EVALUATOR.compile(self.job, self.conditions)
        try:
            if self.runs_left > 1:
                if self.runs > 1:  # the first answer waits for nothing
                    self.runs_left = self.reckon_runs_left()
                    translation.prepare(self.share_of_compiling())
                return self.numpy
            self.final = loaded(self.job.graph, translation.calls)
        except MemoryError:  # the code that has been running needs none for compiling
            self.final = self.numpy
        self.translation = None  # with its text and its plans
        if self.bytes > WORTH_FREEING:
            give_memory_back()  # native code cannot use the blocks that NumPy's arrays have left
        return self.final

    def reckon_runs_left(self) -> int:
        """If they are as heavy as those so far."""
        done, compiling = self.meter.work, work_of_compiling(self.nodes)
        by_count = max(NATIVE_AFTER, self.nodes // NODES_PER_RUN) - self.runs + 1
        by_work = math.ceil((compiling - done) / self.work_of_a_run)
        sharing = min(RUNS_FOR_A_LONG_PAUSE, math.ceil(compiling / (self.work_of_a_run * SLIGHT_DELAY)))
        fewest = min(sharing, self.runs_left - 1) if compiling > LONG_PAUSE else 1
        return max(1, fewest, min(by_count, by_work))

    def share_of_compiling(self) -> float:
        """Of what is left. The first native run does some too: twice as much, if it saves a heavy run."""
        is_a_saving = self.work_of_a_run > work_of_compiling(self.nodes) / 2
        return 1 / (self.runs_left + (2 if is_a_saving else 1))

    @property
    def work_of_a_run(self) -> float:
        return max(self.meter.work, 1) / (self.runs - 1)

    @functools.cached_property
    def numpy(self) -> Run:
        return loaded(self.job.graph, {}, self.meter)

    @functools.cached_property
    def nodes(self) -> int:
        return len(self.job.graph.nodes())

    @functools.cached_property
    def bytes(self) -> int:
        """Of all its values, which is more than a run ever holds at once."""
        nodes = (node for region in self.job.graph.regions() for node in region.nodes)
        return sum(static_bytes(value) or 0 for node in nodes for value in node.outputs)

    @functools.cached_property
    def is_heavy(self) -> bool:
        """One run pays for the code, which runs a loop ten times as fast, and frees large arrays early."""
        nodes = (node for region in self.job.graph.regions() for node in region.nodes)
        return any(node.repeats or any(map(is_large, node.outputs)) for node in nodes)
