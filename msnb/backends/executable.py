"""One program, and what each back end has made of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from msnb.backends.interface import Backend, Conditions, Job, Run
from msnb.backends.stages import Step, run_passes


class Executable(dict[tuple[Any, ...], Run]):
    """`executable[conditions](args)` runs a call. The first of `backends` that takes it compiles, once.

    A plain tuple does for the Conditions, so that a hot call pays for one look-up and no more.
    """

    def __init__(self, job: Job, backends: Sequence[Backend]) -> None:
        self.job, self.backends = job, backends
        self._steps: dict[object, list[Step]] = {}

    def steps_for(self, backend: Backend) -> list[Step]:
        """What its passes make of the graph. Back ends that want the same ones share the result."""
        if backend.passes not in self._steps:
            self._steps[backend.passes] = run_passes(self.job.graph, backend.passes)
        return self._steps[backend.passes]

    def __missing__(self, key: tuple[Any, ...]) -> Run:
        conditions = Conditions(*key)
        backend = next((each for each in self.backends if each.takes(conditions)), None)
        if backend is None:
            raise ValueError(f"no back end can run a call with {conditions}")
        steps = self.steps_for(backend)
        job = dataclasses.replace(self.job, graph=steps[-1].graph) if steps else self.job
        return self.setdefault(key, backend.compile(job, conditions))
