"""Places in the user's source code."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass


@dataclass(frozen=True, eq=False, slots=True)
class SourceFile:
    """A file or a notebook cell, as it was when it was compiled."""

    name: str  # what the user calls it: a path, or "Cell In[4]"
    lines: tuple[str, ...]  # without line endings
    cell_id: str | None = None  # the notebook cell that holds it, if the front end told us


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of source. Lines count from 1; columns count characters from 0."""

    file: SourceFile
    line: int
    column: int
    end_line: int
    end_column: int
    function: str = ""

    @property
    def line_text(self) -> str:
        return self.file.lines[self.line - 1] if 0 < self.line <= len(self.file.lines) else ""

    @property
    def text(self) -> str:
        """The source that the span covers on its first line."""
        return self.line_text[self.column : self.end_column if self.end_line == self.line else None]

    def excerpt(self) -> str:
        """The place, its line, and carets under the span, laid out as in a Python traceback."""
        if not self.line_text:
            return f"  {self}"
        before = self.line_text[: self.column].lstrip().replace("\t", " ")
        line = self.line_text.strip().replace("\t", " ")
        return f"  {self}\n    {line}\n    {' ' * _width(before)}{'^' * max(_width(self.text), 1)}"

    def __str__(self) -> str:
        return f"{self.file.name}, line {self.line}" + (f", in {self.function}" if self.function else "")


def _width(text: str) -> int:
    """Columns on a terminal: a Chinese character takes two, a combining accent none."""
    visible = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)


NOWHERE = Span(SourceFile("<msnb>", ()), 0, 0, 0, 0)
"""The source of a node that no line of the user's led to."""
