"""The threads that share a kernel's tasks."""

from __future__ import annotations

import functools
import os

SCRATCH_BYTES = 8 << 20
"""The most memory that a task can have to itself. Each thread uses one block for all its tasks, so the part
in use stays in that core's cache."""


@functools.cache
def thread_count() -> int:
    """One for each core that this process may use, or as many as OMP_NUM_THREADS says."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_for_threads(tasks: int, cycles_each: float) -> bool:
    """A few light tasks take less time than their data would take to reach another core's cache."""
    return tasks > 3 or tasks > 1 and tasks * cycles_each >= 1 << 16
