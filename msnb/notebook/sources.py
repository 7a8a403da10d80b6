"""Tells the front end which notebook cell some code came from, with the line numbers of the editor.

IPython runs a cell only after rewriting it, and a magic such as `%%time` runs its body under a name of its
own. So each cell is kept as it was typed, and taken apart into the pieces of Python that it can run.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import functools
import linecache
import re
import types
import warnings
from collections.abc import Iterator
from typing import Any

from msnb.frontend.objects.source import Listing
from msnb.ir.source import SourceFile, Span
from msnb.notebook.reloading import listing_of_patched

_CALLS_A_MAGIC = ("run_cell_magic", "run_line_magic")


class Piece(Listing):
    """Python from a cell. Its lines may sit further right in the editor, as after `%time `."""

    @functools.cached_property
    def _lines(self) -> list[bytes]:
        return self.text.encode().splitlines()

    def _column(self, line: int, offset: int) -> int:
        index = line - 1 - self.line_offset
        if not (0 <= index < len(self._lines) and line <= len(self.file.lines)):
            return 0
        own = self._lines[index]
        shift = max(self.file.lines[line - 1].rfind(own.decode().rstrip()), 0)
        return shift + len(own[:offset].decode(errors="ignore"))

    def made(self, code: types.CodeType) -> bool:
        """Whether compiling this text gives that very code."""
        flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        try:
            with warnings.catch_warnings(action="ignore"):
                waiting = [compile(self.text, "", "exec", flags, dont_inherit=True)]
        except SyntaxError:
            return False
        for each in waiting:
            waiting += [constant for constant in each.co_consts if isinstance(constant, types.CodeType)]
        return code in waiting


class StandIn(Listing):
    """Python that a magic wrote for a line of a cell. All of it belongs to the whole of that line."""

    def span(self, node: Any, function: str) -> Span:
        return Span(self.file, node.lineno, 0, node.lineno, len(self.file.lines[node.lineno - 1]))


class TypedCell:
    """One run of a cell, as the user typed it."""

    def __init__(self, shell: Any, text: str, number: int, cell_id: str | None = None) -> None:
        self.shell, self.text, self.number = shell, text, number
        self.file = SourceFile(f"Cell In[{number}]", tuple(re.split(r"\r\n|\r|\n", text)), cell_id)

    @functools.cached_property
    def pieces(self) -> list[Piece]:
        """The cell as Python, and then what each magic in it was given."""
        return list(self._pieces(self.text, 0))

    def _pieces(self, text: str, lines_before: int) -> Iterator[Piece]:
        # Most of what magics are given is not Python at all, and then there is nothing to find in it.
        with contextlib.suppress(SyntaxError, ValueError, RuntimeError):
            python = self.shell.input_transformer_manager.transform_cell(text)
            yield (piece := Piece(python, self.file, lines_before + _leading_blank_lines(text)))
            with warnings.catch_warnings(action="ignore"):
                calls = [node for node in ast.walk(piece.tree) if isinstance(node, ast.Call)]
            for call in calls:
                if getattr(call.func, "attr", "") in _CALLS_A_MAGIC and len(call.args) > 1:
                    is_body = len(call.args) == 3
                    line = piece.line_offset + call.lineno
                    yield from self._pieces(str(ast.literal_eval(call.args[-1])), line - 1 + is_body)

    def line_of(self, magic: str, rest: str = "") -> int | None:
        """The line that calls a magic, with `rest` among its arguments."""
        calls = re.compile(rf"(^\s*%*|%){magic}(\s|$)")
        lines = enumerate(self.file.lines, 1)
        return next((number for number, line in lines if calls.search(line) and rest in line), None)


def _leading_blank_lines(text: str) -> int:
    return text[: len(text) - len(text.lstrip())].count("\n")


class Sources:
    """The cells that a shell has run."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.cells: list[TypedCell] = []
        self.registered: dict[str, Listing] = {}  # what our magics compiled, by file name

    def catch_up(self) -> None:
        """Add the cells that ran while msnb was not loaded."""
        history = enumerate(self.shell.history_manager.input_hist_raw)
        last = self.cells[-1].number if self.cells else -1
        self.cells += [TypedCell(self.shell, text, number) for number, text in history if number > last]

    def before_cell(self, info: Any) -> None:
        is_part_of_last = not info.store_history and info.raw_cell.strip() in self.cells[-1].text
        if not is_part_of_last:  # `%%capture` runs its body as a cell of its own
            number = len(self.shell.history_manager.input_hist_raw)
            self.cells.append(TypedCell(self.shell, info.raw_cell, number, info.cell_id))

    def listing_of(self, code: types.CodeType) -> Listing | None:
        """A provider of source for the front end. Of identical cells, it names the one that ran last."""
        name = code.co_filename
        if name in self.registered:
            return self.registered[name]
        pieces = (piece for cell in reversed(self.cells) for piece in cell.pieces)
        if self.shell.compile.format_code_name(name):
            text = "".join(linecache.getlines(name)).rstrip().splitlines()
            return next((piece for piece in pieces if piece.text.rstrip().splitlines() == text), None)
        if name.startswith("<timed") and code.co_name == "<module>":  # it is running now
            pieces = (piece for piece in reversed(self.cells[-1].pieces))
            return next((piece for piece in pieces if all(n in piece.text for n in code.co_names)), None)
        if name.startswith("<"):
            return next(
                (piece for piece in pieces if code.co_name in piece.text + "<lambda>" and piece.made(code)),
                None,
            )
        return listing_of_patched(code) if "autoreload" in self.shell.magics_manager.magics["line"] else None

    def place_of(self, magic: str, line: str, body: str = "") -> tuple[TypedCell, int]:
        """The cell and the line where a running magic was typed."""
        first_line = body.strip().partition("\n")[0].strip()
        for cell in reversed(self.cells):  # not the last one, if the magic is inside a function
            if (number := cell.line_of(magic, line.strip())) and first_line in cell.text:
                return cell, number
        return self.as_if_typed(magic, line, body)

    def as_if_typed(self, magic: str, line: str, body: str) -> tuple[TypedCell, int]:
        """A place for a magic that a program called."""
        typed = f"%%{magic} {line}\n{body}" if body else f"%{magic} {line}"
        return TypedCell(self.shell, typed, self.cells[-1].number), 1

    def register(
        self, cell: TypedCell, python: str, lines_before: int, kind: type[Listing] = Piece
    ) -> tuple[Listing, str]:
        """The listing of some Python in a cell, and a file name under which tracebacks show it too."""
        padded = "\n" * lines_before + python
        unique = f"{padded}\n# {cell.number} {cell.file.cell_id}"
        filename = self.shell.compile.cache(padded, cell.number, raw_code=unique)
        self.registered[filename] = kind(padded, cell.file)
        return self.registered[filename], filename

    def register_body(self, cell: TypedCell, line: int, body: str) -> tuple[Listing, str]:
        """The same, for the body of the cell magic on `line`."""
        python = self.shell.input_transformer_manager.transform_cell(body)
        return self.register(cell, python, line + _leading_blank_lines(body))


def span_in(cell: TypedCell, line: int, text: str = "") -> Span:
    """Where `text` is on a line; the whole line if it is not there."""
    whole = cell.file.lines[line - 1]
    text = text if text and text in whole else whole.strip()
    start = whole.rfind(text)
    return Span(cell.file, line, start, line, start + len(text))
