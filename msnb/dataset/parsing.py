"""Reads UTF-8 text and CSV tables as people save them. A fault is named with its file and its line."""

from __future__ import annotations

import contextlib
import csv
import io
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from msnb.ir.callers import warn

Value = str | int | float
Line = tuple[int, list[str]]  # the number of its first line in the file, and its fields
_USUAL_DELIMITERS = ",;\t|"
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def read_text(path: str | os.PathLike[str]) -> str:
    """With a newline at the end of each line, whichever system wrote it."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"cannot read {path}: line {line} is not UTF-8 ({error.reason}). "
            "Save the file as UTF-8, or check that it is whole"
        ) from None
    if "\0" in text:
        raise ValueError(f"cannot read {path}: it has zero bytes, so it is damaged or is not UTF-8 text")
    return text


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _without_header(lines: list[Line]) -> list[Line]:
    """Files that were joined repeat their header. But a row may well equal one word, or pandas' `0,1`."""
    (_, header), *rest = lines
    names = [name for name in header if name.strip()]
    could_be_a_row = len(names) == 1 or all(map(_is_number, names))
    return rest if could_be_a_row else [line for line in rest if line[1] != header]


class Table:
    """One CSV file, as the names of its columns and lines with a field for each."""

    def __init__(self, path: str, delimiter: str, names: list[str]) -> None:
        self.path, self._delimiter = path, delimiter
        text = read_text(path)
        if text[:4] == "sep=" and text[5:6] == "\n":  # a line for Excel
            if text[4] != delimiter:
                raise self._error(1, f"it says that the delimiter is {text[4]!r}. Give that as `field_delim`")
            text = text[5:]
        first = next(self._lines(text, False), None)
        if first is None:
            raise ValueError(f"cannot read {path}: it is empty")
        # A space after each delimiter of the header shows that such spaces are not part of the fields.
        is_spaced = not names and len(first[1]) > 1 and all(each[:1] == " " for each in first[1][1:])
        lines = list(self._lines(text, is_spaced))
        self.names = names or self._header(*lines[0])
        rows = lines if names else _without_header(lines)
        self.lines = [(number, self._fitted(number, fields)) for number, fields in rows]
        if not self.lines:
            raise ValueError(f"cannot read {path}: it has a header and no rows")

    def _error(self, line: int, cause: str) -> ValueError:
        return ValueError(f"cannot read {self.path}, line {line}: {cause}")

    def _lines(self, text: str, is_spaced: bool) -> Iterator[Line]:
        reader = csv.reader(
            io.StringIO(text), delimiter=self._delimiter, skipinitialspace=is_spaced, strict=True
        )
        csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
        number = 1
        try:
            for fields in reader:
                if any(map(str.strip, fields)):
                    yield number, fields
                number = reader.line_num + 1
        except csv.Error as error:
            cause = f"a quote is not closed where it should be ({error}). Is the file cut short"
            raise self._error(number, f"{cause}, or is {self._delimiter!r} not its `field_delim`?") from None

    def _header(self, line: int, fields: list[str]) -> list[str]:
        names = [field.strip() for field in fields]
        while not names[-1]:
            names.pop()
        if len(names) == 1 and (hint := self._other_delimiter(names[0])):
            raise self._error(line, f"the header is the one name {names[0]!r}.{hint}")
        if "" in names[1:]:  # pandas leaves the first without a name
            raise self._error(
                line, f"column {names.index('', 1) + 1} has no name. The header must come first"
            )
        if twice := [name for name in names if names.count(name) > 1]:
            raise self._error(
                line, f"two columns are called {twice[0]!r}. For a file with no header, give `column_names`"
            )
        return names

    def _other_delimiter(self, text: str) -> str:
        others = [each for each in _USUAL_DELIMITERS if each in text and each != self._delimiter]
        return f" Try `field_delim={max(others, key=text.count)!r}`" if others else ""

    def _fitted(self, line: int, fields: list[str]) -> list[str]:
        """Spreadsheets leave empty fields at the end of a row."""
        width = len(self.names)
        if len(fields) >= width and not any(map(str.strip, fields[width:])):
            return fields[:width]
        hint = self._other_delimiter(fields[0]) if len(fields) == 1 else ""
        guess = "Is the file cut short?" if len(fields) < width else "Is there a title above the header?"
        raise self._error(
            line, f"it has {len(fields)} fields, but the columns are {self.names}.{hint or ' ' + guess}"
        )

    def rows(self, names: list[str], defaults: Sequence[Value]) -> list[list[Value]]:
        if sorted(names) != sorted(self.names):
            raise ValueError(f"{self.path} has the columns {self.names}, but the first file has {names}")
        columns = [(name, self.names.index(name), default) for name, default in zip(names, defaults)]
        for name, place, default in columns:
            empty = [line for line, fields in self.lines if not fields[place].strip()]
            if empty and not isinstance(default, str):
                where = f"{len(empty)} rows, first at line {empty[0]}"
                warn(f"{self.path} has no `{name}` in {where}. They get {default}")
        return [
            [self._value(line, name, fields[place], default) for name, place, default in columns]
            for line, fields in self.lines
        ]

    def _value(self, line: int, name: str, field: str, default: Value) -> Value:
        if isinstance(default, str):
            return field
        if not field.strip():
            return default
        with contextlib.suppress(ValueError):
            value = float(field)
            if isinstance(default, float) and not _LARGEST_FLOAT < abs(value) < math.inf:
                return value
            if value.is_integer() and -(2**31) <= value < 2**31:
                return int(value)
        kind = "an int32" if isinstance(default, int) else "a float32, written like 1234.5"
        raise self._error(line, f"`{name}` is {field!r}, but `column_defaults` asks for {kind}")
