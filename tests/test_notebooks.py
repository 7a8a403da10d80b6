"""Runs each lesson once in a real kernel: first as a student's "Run all" would, then with wrong answers,
and then with its solutions.

The cells of an exercise are tagged "exercise", "check" and "solution", in that order. A cell that shows an
error on purpose is tagged "raises-exception", which also lets JupyterLab's "Run all" go past it.
"""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

import nbformat
import pytest
from kernels import PATIENCE, execute
from nbformat.v4 import new_code_cell
from wrong_answers import ALL, ENDLESS, WRONG

FOLDER = Path(__file__).parent.parent / "notebooks"
LESSONS = sorted(path.name for path in FOLDER.glob("*.ipynb"))
TOUR = "01-tour.ipynb"

# Scores the tour's network with NumPy, and makes sure that none of the digits scored was trained on.
SCORE_THE_TOUR = """
import numpy as np
assert len(test_y) >= 300 and len(train_y) + len(test_y) == 1797
assert not {row.tobytes() for row in np.asarray(train_x)} & {row.tobytes() for row in np.asarray(test_x)}
print(np.mean(net(Tensor(test_x)).asnumpy().argmax(1) == np.asarray(test_y)))
"""


def read(name):
    return nbformat.read(FOLDER / name, as_version=4)


def tags(cell):
    return cell.metadata.get("tags", [])


def tagged(cells, tag):
    return [cell for cell in cells if tag in tags(cell)]


def outputs(cell, kind):
    return [output for output in cell.get("outputs", []) if output.output_type == kind]


def printed(cell, stream="stdout"):
    return "".join(output.text for output in outputs(cell, "stream") if output.name == stream)


def verdict(cell):
    return printed(cell).strip()


def code_of(solution):
    [code] = re.findall(r"```python\n(.*?)```", solution.source, re.DOTALL)
    return code


@dataclass
class Attempt:
    answer: str
    checker: object
    hint: str | None  # None for the solution


@dataclass
class Run:
    cells: list  # the lesson's own
    restarted: list  # its checks, run before all else
    attempts: list
    score: object


def limiting_checks(seconds):
    return new_code_cell(f"__import__('msnb.exercises').exercises.SECONDS = {seconds}")


def answers_to(name, number, solution):
    """Wrong answers with their hints, and then the solution."""
    for old, new, hint in WRONG[int(name[:2]), number]:
        assert old is ALL or old in solution
        yield new if old is ALL else solution.replace(old, new), hint
    yield solution, None


def run_lesson(name, folder):
    notebook = read(name)
    cells = list(notebook.cells)
    restarted = [new_code_cell(checker.source) for checker in tagged(cells, "check")]
    score = new_code_cell(SCORE_THE_TOUR if name == TOUR else "")
    notebook.cells = [limiting_checks(PATIENCE), *restarted, *cells, score]
    attempts = []
    exercises = zip(*(tagged(cells, tag) for tag in ("exercise", "check", "solution")), strict=True)
    for number, (blank, checker, solution) in enumerate(exercises, 1):
        for code, hint in answers_to(name, number, code_of(solution)):
            attempts.append(Attempt(code, new_code_cell(checker.source), hint))
            limit = limiting_checks(0.3 if hint == ENDLESS else PATIENCE)
            notebook.cells += [limit, new_code_cell(blank.source), new_code_cell(code), attempts[-1].checker]
    execute(notebook, folder)
    return Run(cells, restarted, attempts, score)


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_runs_and_its_exercises_tell_right_from_wrong(name, tmp_path):
    run = run_lesson(name, tmp_path)
    for cell in run.cells:
        assert bool(outputs(cell, "error")) == ("raises-exception" in tags(cell)), cell.source
        assert bool(printed(cell, "stderr")) == ("warns" in tags(cell)), (cell.source, cell.get("outputs"))
    shown = [output.data for cell in run.cells for output in cell.get("outputs", []) if "data" in output]
    assert any("image/svg+xml" in data for data in shown)
    for blank in tagged(run.cells, "check"):
        assert verdict(blank).startswith(("○", "✗")), blank.source
    for early in run.restarted:
        assert "Run the cells above" in verdict(early), early.source
    for attempt in run.attempts:
        said = verdict(attempt.checker)
        if attempt.hint is None:
            assert said == "✓ Right.", attempt.answer
        else:
            assert said.startswith(("○", "✗")) and attempt.hint in said, (attempt.answer, said)
    if name == TOUR:
        assert float(printed(run.score)) >= 0.95
    assert not list(tmp_path.iterdir()), "a lesson leaves no files behind"


@pytest.mark.parametrize("name", LESSONS)
def test_each_exercise_has_a_check_and_a_folded_solution(name):
    notebook = read(name)
    nbformat.validate(notebook)
    parts = ["exercise", "check", "solution"]
    found = [tag for cell in notebook.cells for tag in tags(cell) if tag in parts]
    assert found and found == parts * (len(found) // 3)
    for solution in tagged(notebook.cells, "solution"):
        assert solution.cell_type == "markdown" and solution.source.startswith("<details>")


@pytest.mark.parametrize("name", [name for name in LESSONS if name != TOUR])
def test_a_lesson_is_stored_without_its_answers(name):
    assert not any(cell.get("outputs") for cell in read(name).cells)


def test_the_index_lists_every_lesson_in_order_and_links_lead_somewhere():
    link = re.compile(r"\]\(([^):]+\.ipynb)\)")
    assert link.findall((FOLDER / "README.md").read_text(encoding="utf-8")) == LESSONS
    for name in LESSONS:
        assert {target for cell in read(name).cells for target in link.findall(cell.source)} <= {*LESSONS}


@pytest.mark.parametrize("number", range(1, len(LESSONS) + 1))
def test_a_lesson_has_its_number_and_the_indexs_title_and_leads_to_the_next(number):
    name, cells = LESSONS[number - 1], read(LESSONS[number - 1]).cells
    [title] = re.findall(rf"^# {number}\. (.*)", cells[0].source)
    assert name.startswith(f"{number:02}-")
    assert f"| {number} | [{title}]({name}) |" in (FOLDER / "README.md").read_text(encoding="utf-8")
    assert f"]({[*LESSONS, 'README.md'][number]})" in cells[-1].source


@pytest.mark.parametrize("name", LESSONS)
def test_a_check_does_nothing_outside_its_block_where_an_error_would_show_it(name):
    for checker in tagged(read(name).cells, "check"):
        imports, block = ast.parse(checker.source).body
        assert imports.module == "msnb.exercises" and ast.unparse(block.items[0]) == "check()"


def test_the_tour_is_stored_with_its_pictures_and_no_paths():
    cells = read(TOUR).cells
    for cell in cells:
        if cell.cell_type == "code" and cell.source.startswith(("%%graph_mode", "%ir")):
            assert any("image/svg+xml" in output.get("data", {}) for output in cell.outputs), cell.source
        assert not outputs(cell, "error") and not printed(cell, "stderr")
    assert not re.search(r"site-packages|ipykernel_\d|/(home|Users|tmp|work|root)/", str(cells))
