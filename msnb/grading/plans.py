"""What to run for a student: their own cells, in their order, with the teacher's checks among them."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from typing import NamedTuple

from msnb.grading.notebooks import Cell, Original

ALIKE = 0.6
"""The share of their words that two cells must have in common, for one to count as an edit of the other."""


class Step(NamedTuple):
    source: str
    number: int  # of the student's cell, or of the exercise
    is_check: bool
    may_raise: bool = False


def plan_for(cells: Sequence[Cell], original: Original) -> list[Step]:
    """A check runs where the student has it and, if cells of theirs follow, again before the next exercise.

    So an answer counts wherever in its section it is, and a later exercise may use the same names.
    """
    code = [cell for cell in cells if cell.is_code and cell.source.strip()]
    copies = _copies(code, original)
    checks: dict[int, list[Step]] = {}  # by the index of the cell that they go before
    starts = [copies.get(each.answer) if each.answer else None for each in original.exercises]
    given = {cell.source.strip() for cell in original.cells}
    for number, (exercise, start) in enumerate(zip(original.exercises, starts), 1):
        place = copies.get(exercise.check)
        if start is not None and place is not None and place < start:
            place = None  # it has been moved above its answer
        anchor = start if start is not None else place
        later = [each for each in starts if each is not None and anchor is not None and each > anchor]
        if anchor is None:  # both are gone, so its section ends where the next one starts
            later = [each for each in starts[number:] if each is not None]
        end = min(later, default=len(code))
        places = {end} if place is None else {place}
        if place is not None and any(cell.source.strip() not in given for cell in code[place:end]):
            places.add(end)
        for index in places:
            checks.setdefault(index, []).append(Step(exercise.check.source, number, True))

    steps, unchanged = [], {each.check.source.strip() for each in original.exercises}
    for index, cell in enumerate(code):
        steps += checks.get(index, [])
        if cell.source.strip() not in unchanged:  # an edited check is the student's code, and earns nothing
            steps.append(Step(cell.source, cell.number, False, "raises-exception" in cell.tags))
    return steps + checks.get(len(code), [])


def _copies(code: Sequence[Cell], original: Original) -> dict[Cell, int]:
    """For each of the teacher's answers and checks, the index of the student's cell that came from it."""
    wanted = [cell for exercise in original.exercises for cell in exercise if cell]
    others = {cell.source for cell in original.cells} - {cell.source for cell in wanted}
    pairs = [
        (likeness, teachers, index)
        for teachers in wanted
        for index, cell in enumerate(code)
        if cell.source not in others and (likeness := _likeness(teachers, cell)) >= ALIKE
    ]
    copies: dict[Cell, int] = {}
    for _, teachers, index in sorted(pairs, key=lambda pair: -pair[0]):  # equals stay in order
        if teachers not in copies and index not in copies.values():
            copies[teachers] = index
    return copies


def _likeness(teachers: Cell, students: Cell) -> float:
    """Ids and tags outlast any edit. But a cell that was pasted into a new notebook has only its text."""
    words = difflib.SequenceMatcher(None, teachers.source.split(), students.source.split()).quick_ratio()
    has_its_id = bool(teachers.id) and teachers.id == students.id
    return words + 2 * has_its_id + ALIKE * bool(teachers.tags & students.tags & {"exercise", "check"})
