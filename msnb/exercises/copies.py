"""A student's own copy of the lessons.

A lesson is known by its topic, which is its file's name without the number, since a lesson that joins the
course moves the numbers after it. A student's files are never changed or renamed, so their folder keeps the
numbering that it began with, and what is added to it is renumbered to fit.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

_LESSON = re.compile(r"(\d\d)-([\w-]+)\.ipynb")
_MENTION = re.compile(
    r"""
      (?<=[Ll]esson\ ) \d+        # in a sentence
    | (?<="\#\ ) \d+ (?=\.\ )     # in a notebook's title
    | (?<=^\|\ ) \d+ (?=\ \|\ \[) # in a row of the index
    | (?<=\]\() \d\d (?=-[\w-]+\.ipynb)  # in a link
    """,
    re.VERBOSE | re.MULTILINE,
)


def lessons_in(folder: Path) -> dict[str, int]:
    """The number of each topic."""
    found = (_LESSON.fullmatch(path.name) for path in sorted(folder.glob("*.ipynb")))
    return {each[2]: int(each[1]) for each in found if each}


def copy_lessons(lessons: Path, folder: Path) -> list[str]:
    """Add what `folder` lacks, and return the names of the files added."""
    numbers, added = _numbers_for(lessons, folder), []
    folder.mkdir(parents=True, exist_ok=True)
    for path in sorted([*lessons.glob("*.ipynb"), *lessons.glob("*.md")]):
        is_lesson = _LESSON.fullmatch(path.name)
        name = f"{numbers[int(path.name[:2])]:02}{path.name[2:]}" if is_lesson else path.name
        if not os.path.lexists(folder / name):
            (folder / name).write_bytes(_renumbered(path.read_bytes().decode(), numbers).encode())
            added.append(name)
    return added


def _numbers_for(lessons: Path, folder: Path) -> dict[int, int]:
    """From each lesson's number to the one that it has in `folder`. Those not there take the free ones."""
    course, kept = lessons_in(lessons), lessons_in(folder)
    taken = {number for topic, number in kept.items() if topic in course}
    free = (number for number in course.values() if number not in taken)
    return {number: kept[topic] if topic in kept else next(free) for topic, number in course.items()}


def _renumbered(text: str, numbers: Mapping[int, int]) -> str:
    def renumber(mention: re.Match[str]) -> str:
        is_link = text[mention.start() - 1] == "("
        return str(numbers.get(int(mention[0]), mention[0])).zfill(2 if is_link else 1)

    return _MENTION.sub(renumber, text)
