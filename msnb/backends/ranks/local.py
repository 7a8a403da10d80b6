"""Ranks on this machine, driven from a process that is not one of them, so that it outlives their deaths."""

from __future__ import annotations

import atexit
import contextlib
import gc
import itertools
import os
import queue
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msnb.backends.ranks.device import Outcome, Start
from msnb.backends.ranks.driver import Driver, Placed
from msnb.backends.ranks.errors import RankError
from msnb.backends.ranks.launcher import Job, RanksEnded
from msnb.backends.ranks.messages import Handle, packed
from msnb.core.data import Array
from msnb.ir.types import OBJECT
from msnb.primitives import Parameter
from msnb.sharding.plan import Plan

RESCUE_SECONDS = 10.0
"""After an interrupt, how long a rank may take to hand over its shards."""

NAMES_LISTED = 12


@dataclass
class _Call:
    plan: Plan
    args: Sequence[Any]
    objects: list[Any] = field(default_factory=list)  # what its Python nodes gave. The ranks get Handles
    error: Exception | None = None  # what one of them raised

    def with_objects(self, data: Sequence[Any]) -> list[Any]:
        return [self.objects[each.position] if isinstance(each, Handle) else each for each in data]


class LocalDriver(Driver):
    def __init__(self) -> None:
        super().__init__()
        self._job: Job | None = None
        self._lock = threading.RLock()
        self._depth = 0  # a Python node may read a Parameter, or make a call of its own
        self._patience: float | None = None
        self._tickets = itertools.count()

    @property
    def pids(self) -> Sequence[int]:
        return self._job.pids if self._job and not self._job.has_ended else ()

    @property
    def job(self) -> Job:
        if self._job is None:
            raise RankError("the ranks were lost in the middle of this call")
        return self._job

    def run(self, plan: Plan, args: Sequence[Any], jit_level: str | None) -> list[Any]:
        with self._lock:
            if self._job and self.size != plan.devices:
                self.release()
            if self._job is None:
                self._job, self.size = Job(plan.devices), plan.devices
            call = _Call(plan, args)
            with self._talking():
                outcomes = self._run(call, jit_level)
                if not outcomes[0].failure:
                    self.accept(outcomes[0].written)
            if outcomes[0].failure:
                raise call.error or self.error_of(outcomes[0])
            return call.with_objects(self.whole_results(plan, [each.results for each in outcomes]))

    def _run(self, call: _Call, jit_level: str | None) -> list[Outcome]:
        program = None if call.plan in self.loaded else packed(self.load(call.plan))
        key, arguments = self.loaded[call.plan].key, self.arguments(call.plan, call.args)
        for rank, start in enumerate(self._starts(call)):
            self.job.send(rank, ("run", start, key, program, arguments[rank], jit_level))
        outcomes: dict[int, Outcome] = {}
        while len(outcomes) < self.size:
            rank, (kind, *content) = self.job.receive()
            if kind == "pause":
                self._run_node(call, *content)
            else:
                [outcomes[rank]] = content
        return [outcomes[rank] for rank in range(self.size)]

    def _starts(self, call: _Call) -> list[Start]:
        uses = self.uses(call.plan, call.args)
        new = {
            placed.key: self.scatter(parameter, placed, layout)
            for parameter, placed, layout in uses
            if placed.is_changed_here or placed.layout != layout
        }
        alive = self.alive()
        return [Start(self.version, {key: new[key][rank] for key in new}, alive) for rank in range(self.size)]

    def _run_node(self, call: _Call, position: int, operands: list[Any], written: set[int]) -> None:
        node, result = self.loaded[call.plan].python_nodes[position], None
        self.accept(written)
        try:
            result = self.run_python(node, call.with_objects(operands))
        except Exception as error:
            if self._job is None:
                raise
            call.error = error
        if result is not None and any(value.type is OBJECT for value in node.outputs):
            call.objects.append(result)
            result = Handle(len(call.objects) - 1)
        for rank, start in enumerate(self._starts(call)):
            self.job.send(rank, ("resume", start, result, call.error is not None))

    def ask(self, questions: Sequence[Any]) -> Sequence[Mapping[int, Array]]:
        with self._talking():
            ticket, answers = next(self._tickets), dict[int, Any]()
            for rank, question in enumerate(questions):
                self.job.send(rank, ("shards", ticket, question))
            while len(answers) < self.size:
                rank, (kind, *content) = self.job.receive(self._patience)
                if kind == "shards" and content[0] == ticket:  # the rest is left over from an interrupt
                    answers[rank] = content[1]
            return [answers[rank] for rank in range(self.size)]

    def fetch(self, wanted: Iterable[Placed]) -> None:
        with self._lock:  # by now another thread may have fetched them, or run another step
            super().fetch([each for each in wanted if each.writes])

    def release(self) -> None:
        """Bring the Parameters back, and end the ranks."""
        with self._lock:
            if self._depth:
                raise RankError("Python inside a sharded call cannot end its ranks, or change their number")
            if self._job:
                self.fetch(self.absent())
                self._stop()

    # When things go wrong

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        """A talk with the ranks that breaks off ends them, since nobody knows what they are doing."""
        job = self.job
        if job.owner != os.getpid():
            raise RankError(
                "a forked process cannot use its parent's ranks. Call `communication.release()` first"
            )
        self._depth += 1
        try:
            yield
        except RanksEnded as ended:
            [rank], loss = ended.args, self._stop()
            headline = f"rank {rank} (process {job.pids[rank]}) died, so all {job.count} ranks were stopped."
            last_words = f"\nThe ranks' own output:\n{job.report}" if job.report else ""
            raise RankError(f"{headline}\n{loss}{last_words}") from None
        except BaseException as error:
            if self._job and self._depth == 1:
                error.add_note(f"The ranks were stopped.\n{self._rescue()}")
            raise
        finally:
            self._depth -= 1

    def _rescue(self) -> str:
        """Each rank has a thread that answers even while a graph runs."""
        self._patience = RESCUE_SECONDS
        try:
            self.fetch(self.absent())
        except RankError as error:
            return str(error)
        except (queue.Empty, KeyboardInterrupt):
            pass
        finally:
            self._patience = None
        return self._stop()

    def _stop(self) -> str:
        """End the ranks, and say what was lost with them."""
        job, self._job, lost = self.job, None, defaultdict(list)
        gc.collect()  # or the Parameters of models long since dropped would be listed
        for each in self.absent():
            if (parameter := each.parameter()) is not None:
                lost[each.writes].append(parameter)
            each.come_back(each.known)
        self.forget_ranks()
        job.stop()
        lines = [
            f"Lost: the last {count:,} update{'s' * (count > 1)} of {_listed(parameters)}."
            for count, parameters in sorted(lost.items(), reverse=True)
        ]
        state = (
            "Each is back at the value that it had when this process last read or wrote it."
            if lost
            else "No Parameter was lost: each is as it was before this call, or at its last Python node."
        )
        return "\n".join([*lines, state, "The next call starts new ranks."])


def _listed(parameters: Sequence[Parameter]) -> str:
    names = [f"`{each.name}`" for each in sorted(parameters, key=lambda each: not each.requires_grad)]
    more = len(names) - NAMES_LISTED
    return ", ".join(names[:NAMES_LISTED]) + (f" and {more:,} more Parameters" if more > 0 else "")


driver = LocalDriver()


@atexit.register
def _release_at_exit() -> None:
    """The Parameters come back first, since a later exit handler may save them."""
    if driver.pids and driver.job.owner == os.getpid() and driver._lock.acquire(blocking=False):
        with contextlib.suppress(RankError):
            driver.release()
