"""The work of `msnb grade`, once its words are parsed."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from msnb.grading import reports
from msnb.grading.notebooks import BadNotebook, Original, read_original
from msnb.grading.running import grade
from msnb.train.drafts import write_atomically


class CannotGrade(Exception):
    """Something is wrong on the teacher's side. It is found before any notebook runs, where it can be."""


def grade_all(
    paths: Sequence[Path], originals: Sequence[Path], seconds: float, files: Sequence[Path], csv: Path | None
) -> None:
    notebooks, teachers = [*dict.fromkeys(_notebooks_in(paths))], [*map(_original, dict.fromkeys(originals))]
    if not notebooks:
        raise CannotGrade(f"there is no notebook in {', '.join(map(str, paths))}")
    if not 0 < seconds < 1e6:
        raise CannotGrade(f"--timeout takes a number of seconds above 0, not {seconds:g}")
    if missing := [each for each in files if not each.exists()]:
        raise CannotGrade(f"cannot find {missing[0]}")
    if csv:
        _require_writable(csv, [*notebooks, *originals, *files])
    grades = []
    for number, path in enumerate(notebooks, 1):
        if sys.stderr.isatty():
            print(f"Grading {number} of {len(notebooks)}", end="\r", file=sys.stderr)
        try:
            grades.append(grade(path, teachers, seconds, files))
        except OSError as error:
            raise CannotGrade(f"cannot set up a folder to run {path} in: {error}") from None
    encoding = sys.stdout.encoding or "utf-8"
    print(reports.table(grades).encode(encoding, "backslashreplace").decode(encoding))
    if csv:
        try:
            write_atomically(csv, lambda draft: reports.write_csv(grades, draft))
        except OSError as error:
            raise CannotGrade(f"cannot write {csv}: {error.strerror}") from None


def _notebooks_in(paths: Sequence[Path]) -> Iterator[Path]:
    """Hidden folders hold Jupyter's checkpoints, and hidden files what macOS adds to an archive."""
    for path in paths:
        if not os.path.isdir(path):
            yield path
            continue
        for each in sorted(path.rglob("*")):
            is_hidden = any(part.startswith(".") for part in each.relative_to(path).parts)
            if each.suffix.lower() == ".ipynb" and not is_hidden and not each.is_dir():
                yield each


def _original(path: Path) -> Original:
    try:
        return read_original(path)
    except BadNotebook as error:
        raise CannotGrade(f"{path} cannot be the original: {error}") from None


def _require_writable(csv: Path, inputs: Sequence[Path]) -> None:
    """In `--csv *.ipynb`, the first notebook is taken for the table's name."""
    is_input = csv.exists() and any(os.path.exists(each) and csv.samefile(each) for each in inputs)
    if is_input or csv.suffix.lower() == ".ipynb":
        raise CannotGrade(f"the table would replace {csv}. Give --csv a name such as grades.csv")
    if csv.is_dir() or not csv.parent.is_dir() or not os.access(csv.parent, os.W_OK):
        raise CannotGrade(f"cannot write {csv}")
