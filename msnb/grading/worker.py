"""The process that runs one notebook's plan, in an IPython shell that shows nothing.

It adds a line of JSON to a file as each thing happens, so that what it has found outlasts a crash.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from msnb import exercises
from msnb.exercises.limits import OutOfTime, time_limit
from msnb.exercises.verdicts import Mark, Verdict
from msnb.grading.plans import Step
from msnb.grading.running import end_descendants


class _Shell(InteractiveShell):
    def enable_gui(self, gui: object = None) -> None:
        """`%matplotlib` asks for an event loop, and there is no window that needs one."""


def _new_shell() -> Any:
    shell: Any = _Shell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.display_formatter.format = lambda *_, **__: ({}, {})  # drawing would take most of the time
    sys.path.insert(0, "")  # as in a kernel, a notebook can import what is beside it
    return shell


def _limit_memory() -> None:
    """A list that grows for ever gets a MemoryError, and the teacher's machine goes on."""
    if hasattr(psutil, "RLIMIT_DATA"):
        soft, hard = psutil.Process().rlimit(psutil.RLIMIT_DATA)
        half = psutil.virtual_memory().total // 2
        psutil.Process().rlimit(psutil.RLIMIT_DATA, (half if soft < 0 else min(soft, half), hard))


def _run_cell(shell: Any, source: str, seconds: float) -> BaseException | None:
    try:
        with time_limit(seconds):
            result = shell.run_cell(source, store_history=True)
    except OutOfTime as error:
        return error
    found: BaseException | None = result.error_before_exec or result.error_in_exec
    return found


def _run_check(shell: Any, source: str, imports: str, seconds: float) -> Verdict:
    """The cell's worst verdict. They come from `check` itself, whatever the student has done to that name."""
    verdicts: list[Verdict] = []
    exercises.listeners[:] = [verdicts.append]
    error = _run_cell(shell, imports, seconds) or _run_cell(shell, source, seconds)
    exercises.listeners.clear()
    if error or not verdicts:
        return Verdict(Mark.WRONG, "", isinstance(error, OutOfTime))
    return min(verdicts, key=lambda each: (Mark.WRONG, Mark.BLANK, Mark.RIGHT).index(each.mark))


def run_plan(steps: list[Step], imports: str, seconds: float, tell: Callable[..., None]) -> None:
    shell, passed = _new_shell(), set()
    for step in steps:
        tell("at", f"check {step.number}" if step.is_check else f"cell {step.number}")
        if not step.is_check:
            error = _run_cell(shell, step.source, seconds)
            if isinstance(error, OutOfTime):
                tell("note", f"cell {step.number} was stopped after {seconds:g} s")
            elif isinstance(error, EOFError):
                tell("note", f"cell {step.number} asked for input")
            elif error and not step.may_raise:
                tell("note", f"cell {step.number} raised {type(error).__name__}")
        elif step.number not in passed:
            mark, _, was_stopped = _run_check(shell, step.source, imports, seconds)
            if was_stopped:  # on a busy machine, a right answer may be
                tell("note", f"check {step.number} ran out of time")
            tell("mark", step.number, mark)
            if mark is Mark.RIGHT:
                passed.add(step.number)
    tell("done")


def main(job: Path, log: Path) -> None:
    steps, imports, seconds = json.loads(job.read_bytes())
    with contextlib.suppress(OSError, psutil.Error):
        _limit_memory()
    with open(log, "a", encoding="utf-8", buffering=1) as file:
        run_plan(
            [Step(*each) for each in steps],
            imports,
            seconds,
            lambda *what: print(json.dumps(what), file=file),
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
    end_descendants(os.getpid())
    os._exit(0)  # a thread that the notebook has left running must not keep us
