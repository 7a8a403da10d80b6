"""How a check went, in words for the student: their own line and a hint, and never the folded check."""

from __future__ import annotations

import enum
import re
import textwrap
from typing import NamedTuple

from msnb.exercises.limits import OutOfTime
from msnb.frontend.objects.origins import users_lines
from msnb.ir.errors import LocatedError


class Mark(enum.StrEnum):
    RIGHT = "right"
    WRONG = "wrong"
    BLANK = "blank"


class Verdict(NamedTuple):
    mark: Mark
    words: str
    was_stopped: bool = False


class NotTried(Exception):
    """An answer is still `...`."""


class Block(NamedTuple):
    """Where the `with` of a check is."""

    filename: str
    line: int


RIGHT = Verdict(Mark.RIGHT, "✓ Right.")
NOT_TRIED = Verdict(
    Mark.BLANK, "○ Not tried yet. Replace each `...` above, run that cell, then run this one."
)


def verdict_on(error: BaseException, block: Block, seconds: float) -> Verdict:
    line = _students_line(error, block)
    if isinstance(error, NotTried) or isinstance(error, TypeError) and re.search(r"\bellipsis\b", str(error)):
        return NOT_TRIED
    if isinstance(error, NameError) and not line and not isinstance(error, LocatedError):
        advice = "Run the cells above first: after a restart, the notebook has forgotten them."
        return Verdict(Mark.BLANK, f"○ Not checked: {error}. {advice}")
    if isinstance(error, AssertionError) and not line and not isinstance(error, LocatedError):
        return Verdict(Mark.WRONG, f"✗ Not yet: {error}" if error.args else "✗ Not yet.")
    if isinstance(error, OutOfTime):
        parts = [f"Your answer was still running after {seconds:g} seconds. Does each loop end?", line]
    elif isinstance(error, LocatedError):  # its callers are the check's own lines
        where = error.source.excerpt() if error.source.line else line
        parts = [f"Checking your answer raised {type(error).__name__}: {error.headline}", where]
        parts.append(textwrap.indent(error.detail, "  "))
    else:
        parts = [f"Checking your answer raised {type(error).__name__}: {error}", line]
    notes = getattr(error, "__notes__", [])
    parts = [part for part in parts if not any(part in note for note in notes)]  # a pass notes its own line
    if isinstance(error, NameError) and not isinstance(error, UnboundLocalError):
        parts.append("Is it spelled right? If the lesson defines it, run the cells above first.")
    return Verdict(
        Mark.WRONG, "✗ Not yet. " + "\n".join(filter(None, [*parts, *notes])), isinstance(error, OutOfTime)
    )


def _students_line(error: BaseException, block: Block) -> str:
    """The outermost and the innermost of the lines that are neither msnb's nor the check's, if any."""
    lines = users_lines(error)
    own = [each for each in lines if each.filename != block.filename or each.number < block.line]
    return "\n".join(map(str, dict.fromkeys(own[:1] + own[-1:])))
