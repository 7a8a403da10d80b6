"""Reads notebooks, and finds the exercises in a teacher's."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

_OPENS_A_CHECK = re.compile(r"^with\s+(\w+\.)*check\(", re.MULTILINE)
_IMPORTS_CHECKS = re.compile(
    r"^(?:from msnb\.exercises import (?:\([^)]*\)|.*)|(?:import msnb\.|from msnb import )exercises\b.*)",
    re.MULTILINE,
)


class BadNotebook(Exception):
    """Says what is wrong with a file, without naming it."""


class Cell(NamedTuple):
    number: int  # from 1, counting cells of text too
    id: str
    is_code: bool
    source: str
    tags: frozenset[str]


class Exercise(NamedTuple):
    answer: Cell | None
    check: Cell


@dataclass(frozen=True)
class Original:
    """A notebook as the teacher gave it out."""

    path: Path
    cells: Sequence[Cell]
    exercises: Sequence[Exercise]

    @property
    def imports(self) -> str:
        """The lines that give `check` and its helpers their names."""
        code = (cell.source for cell in self.cells if cell.is_code)
        return "\n".join(dict.fromkeys(line for source in code for line in _IMPORTS_CHECKS.findall(source)))


def read_cells(path: Path) -> list[Cell]:
    """It asks for no more than it needs, since Jupyter too opens notebooks that break the format's rules."""
    try:
        if path.exists() and not path.is_file():  # reading a pipe would never end
            raise BadNotebook("it is not a file")
        notebook = json.loads(path.read_bytes())
    except OSError as error:
        raise BadNotebook(f"cannot open it: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadNotebook(f"it is not a notebook, since it is not JSON: {error}") from None
    try:
        return [_cell(number, cell) for number, cell in enumerate(notebook["cells"], 1)]
    except (TypeError, KeyError, AttributeError):
        raise BadNotebook("it is not a notebook of format 4, with a list of cells") from None


def _cell(number: int, cell: Any) -> Cell:
    if cell["cell_type"] not in ("code", "markdown", "raw"):  # to pass over it might cost an answer
        raise BadNotebook(f"cell {number} is of the unknown type {cell['cell_type']!r}")
    source = "\n".join(re.split(r"\r\n?", "".join(cell.get("source") or "")))
    tags = frozenset((cell.get("metadata") or {}).get("tags") or ())
    return Cell(number, str(cell.get("id") or ""), cell["cell_type"] == "code", source, tags)


def read_original(path: Path) -> Original:
    cells, exercises, answer = read_cells(path), [], None
    for cell in (cell for cell in cells if cell.is_code):
        if "check" in cell.tags or _OPENS_A_CHECK.search(cell.source):
            _require_no_answer(cell)
            exercises.append(Exercise(answer, cell))
            answer = None
        elif "exercise" in cell.tags or not (answer and "exercise" in answer.tags):
            answer = cell
    if not exercises:
        raise BadNotebook("it has no cell with a `with check():`")
    return Original(path, cells, exercises)


def _require_no_answer(check: Cell) -> None:
    """The teacher's cell would replace the student's answer, and so give the whole class one mark."""
    try:
        tree = ast.parse(check.source)
    except SyntaxError:  # it may have magics
        return
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    given = [call.args for call in calls if ast.unparse(call.func).split(".")[-1] in ("check", "tried")]
    answers = {ast.unparse(getattr(each, "func", each)) for arguments in given for each in arguments}
    for statement in (each for each in tree.body if not isinstance(each, ast.With)):
        nodes = [*ast.walk(statement)]
        names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        computes = any(isinstance(node, ast.Call) for node in nodes)  # as `got = solve(3)` does
        defined = {statement.name} if isinstance(statement, ast.FunctionDef) else set() if computes else names
        if defined & answers or re.search(r"(=|return) \.\.\.|^\s+\.\.\.$", ast.unparse(statement), re.M):
            raise BadNotebook(f"cell {check.number} has both an answer and its check. Give each its own cell")


def lines_of(*cells: Cell) -> set[str]:
    return {line.strip() for cell in cells for line in cell.source.splitlines()} - {""}


def original_of(cells: Sequence[Cell], originals: Sequence[Original]) -> Original:
    """By its text, since students rename files. Lines that several originals have tell nothing."""
    if len(originals) == 1:
        return originals[0]
    own, texts = lines_of(*cells), [lines_of(*each.cells) for each in originals]
    counts = [len(own & text.difference(*(other for other in texts if other is not text))) for text in texts]
    second, best = sorted(counts)[-2:]
    if best <= 2 * second:
        raise BadNotebook("cannot tell which notebook it is a copy of. Name that one with --original")
    return originals[counts.index(best)]
