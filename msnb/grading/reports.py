"""Grades as a table for a terminal, and as CSV for a spreadsheet."""

from __future__ import annotations

import csv
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from msnb.exercises.verdicts import Mark
from msnb.grading.running import NOT_RUN, Grade

NOTES_SHOWN = 3
_SIGNS = {Mark.RIGHT: "+", Mark.WRONG: "x", Mark.BLANK: "o", NOT_RUN: "?"}
LEGEND = ", ".join(f"{sign} {mark}" for mark, sign in _SIGNS.items())


def _printable(text: str) -> str:
    """A file's name may hold a line break, an escape for the terminal, or bytes that are no text at all."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def table(grades: Sequence[Grade]) -> str:
    rows = [["notebook", "original", "passed", "exercises", "notes"]]
    for each in grades:
        passed = f"{each.marks.count(Mark.RIGHT)} of {len(each.marks)}" if each.marks else "-"
        notes = each.notes
        if len(notes) > NOTES_SHOWN:  # the first is the cause of most, and the last says how it ended
            notes = [notes[0], f"{len(notes) - 2} more", notes[-1]]
        signs = " ".join(_SIGNS[mark] for mark in each.marks)
        rows.append(
            [*map(_printable, (each.notebook, each.original or "-", passed, signs, "; ".join(notes)))]
        )
    widths = [max(map(_width, column)) for column in zip(*rows)]
    lines = (
        "  ".join(text + " " * (width - _width(text)) for text, width in zip(row, widths)) for row in rows
    )
    return "\n".join([*(line.rstrip() for line in lines), "", LEGEND])


def _as_text(text: str) -> str:
    """Even in quotes, a spreadsheet takes `=a` for a formula, `007` for a number and `1-2` for a date."""
    text = _printable(text)
    first = unicodedata.normalize("NFKC", text).lstrip()[:1]
    is_number_like = first.isdigit() and not text.endswith(".ipynb")
    return f"'{text}" if first in ("=", "+", "-", "@", "'") or is_number_like else text


def write_csv(grades: Sequence[Grade], path: Path) -> None:
    most = max((len(each.marks) for each in grades), default=0)
    with open(path, "w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark to see UTF-8
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(
            ["notebook", "original", "passed", "of", *(f"exercise {n + 1}" for n in range(most)), "notes"]
        )
        for each in grades:
            counts = [each.marks.count(Mark.RIGHT), len(each.marks)] if each.marks else ["", ""]
            marks = [*each.marks, *[""] * (most - len(each.marks))]
            notes = _as_text("; ".join(each.notes))
            writer.writerow([_as_text(each.notebook), _as_text(each.original), *counts, *marks, notes])
