"""Grades one notebook, in a process and a folder of its own."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from msnb.grading.notebooks import BadNotebook, Original, original_of, read_cells
from msnb.grading.plans import plan_for

CELLS_SHARE = 1 / 5
"""Of a notebook's time, so that after an endless loop there is some left for the other exercises."""

NOT_RUN = "not run"


@dataclass
class Grade:
    notebook: str
    original: str = ""
    marks: list[str] = field(default_factory=list)  # for each exercise, a Mark or NOT_RUN
    notes: list[str] = field(default_factory=list)


def grade(path: Path, originals: Sequence[Original], seconds: float, files: Sequence[Path] = ()) -> Grade:
    """`files` are copied to the folder that it runs in. A fault of the notebook becomes a note."""
    try:
        cells = read_cells(path)
        original = original_of(cells, originals)
    except BadNotebook as error:
        return Grade(str(path), notes=[str(error)])
    result = Grade(str(path), original.path.name, [NOT_RUN] * len(original.exercises))
    with tempfile.TemporaryDirectory(prefix="msnb-grade-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        job = [plan_for(cells, original), original.imports, seconds * CELLS_SHARE]
        (folder / "job").write_text(json.dumps(job), encoding="utf-8")
        (folder / "work").mkdir()
        for each in files:
            (shutil.copytree if each.is_dir() else shutil.copy)(each, folder / "work" / each.resolve().name)
        with open(folder / "log", "w+", encoding="utf-8", errors="replace") as log:
            ending = _run_worker(folder, seconds)
            _read_log(log.readlines(), result, ending)
    return result


def _run_worker(folder: Path, seconds: float) -> str:
    """What to say of it, if it turns out not to have finished."""
    command = [sys.executable, "-P", "-m", "msnb.grading.worker", str(folder / "job"), str(folder / "log")]
    environment = {**os.environ, "MPLBACKEND": "Agg", "IPYTHONDIR": str(folder / "ipython")}
    environment["PYTHONIOENCODING"] = "utf-8:replace"  # as in a kernel, any text can be printed
    environment.pop("PYTHONOPTIMIZE", None)  # with no assertions, every answer would be right
    nothing = subprocess.DEVNULL
    process = subprocess.Popen(
        command, cwd=folder / "work", env=environment, stdin=nothing, stdout=nothing, stderr=nothing,
        start_new_session=True,
    )  # fmt: skip
    try:
        return f"Python crashed with status {process.wait(seconds)}"
    except subprocess.TimeoutExpired:
        return f"its {seconds:g} s ran out"
    finally:
        if process.returncode is None:
            end_descendants(process.pid)
            process.kill()
        if hasattr(os, "killpg"):  # children whose parent has gone are still in its group
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def end_descendants(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        for each in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                each.kill()


def _read_log(lines: Sequence[str], result: Grade, ending: str) -> None:
    place = "the start"
    for line in lines:
        with contextlib.suppress(ValueError):  # the last may be cut short
            match json.loads(line):
                case ["at", str(place)]:
                    pass
                case ["note", str(note)]:
                    result.notes.append(note)
                case ["mark", int(number), str(mark)]:
                    result.marks[number - 1] = mark
                case ["done"]:
                    return
    result.notes.append(f"{ending}, at {place}")
