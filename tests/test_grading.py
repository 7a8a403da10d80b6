"""`msnb grade`, on a teacher's own notebook and on a lesson."""

import csv
import json
import re

import psutil
import pytest

from msnb import cli
from msnb.grading import reports
from msnb.grading.notebooks import BadNotebook, original_of, read_cells, read_original
from msnb.grading.plans import plan_for
from msnb.grading.running import Grade

# Both exercises use the name `answer`, and nothing is tagged.
GIVEN = {
    "setup": "from msnb.exercises import check as check, tried",
    "a1": "answer = ...  # six times seven",
    "c1": "with check():\n    tried(answer)\n    assert answer == 42",
    "a2": "answer = ...  # what is in data.txt?",
    "c2": "with check(answer):\n    assert answer == 'seven'",
}
SOLVED = GIVEN | {"a1": "answer = 42  # six times seven", "a2": "answer = open('data.txt').read()"}
LESSONS = sorted(cli.lessons_folder().glob("*.ipynb"))


def write(path, cells):
    pairs = cells.items() if isinstance(cells, dict) else cells
    cells = [{"cell_type": "code", "id": id, "metadata": {}, "source": source} for id, source in pairs]
    path.write_text(json.dumps({"nbformat": 4, "cells": cells}))
    return path


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


@pytest.fixture
def classroom(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "given.ipynb", GIVEN)
    (tmp_path / "data.txt").write_text("seven")
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def graded(*words):
    words = ["grade", "in", "--original", "given.ipynb", "--file", "data.txt", "--csv", "out.csv", *words]
    assert cli.main(words) == 0
    rows = read_csv("out.csv")
    return {row["notebook"][3:-6]: (row["exercise 1"], row["exercise 2"], row["notes"]) for row in rows}


def has_ended(pid):
    try:
        psutil.Process(pid).wait(10)
    except psutil.NoSuchProcess:
        pass
    except psutil.TimeoutExpired:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def starting_a_child(pids, new_session):
    child = f"subprocess.Popen(['sleep', '600'], start_new_session={new_session})"
    return f"import subprocess\nwith open({str(pids)!r}, 'a') as f: print({child}.pid, file=f)"


def test_a_class_with_broken_notebooks(classroom, capsys, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    pids = classroom.parent / "pids"
    messy = {
        "setup": "%matplotlib inline\nimport helper\n" + starting_a_child(pids, True),
        "asks": "name = input()",
        "redefines": "import contextlib\ncheck = lambda *_: contextlib.suppress(Exception)",
        "a1": "answer = 41",
        "c1": "from msnb.exercises import check as real\nwith real():\n    assert answer == 41",
        "a2": SOLVED["a2"],
        "spoils": "open('data.txt', 'w').write('x'); open('messy.ipynb', 'w').write('x')",
    }
    write(classroom / "messy.ipynb", messy)
    crash = starting_a_child(pids, False) + "\nimport os; os._exit(9)"
    write(classroom / "crashes.ipynb", SOLVED | {"a2": crash})
    (classroom / "cut short.ipynb").write_text('{"cells": [')
    (classroom / "odd.ipynb").write_text('{"cells": [{"cell_type": "Code"}]}')
    (classroom / "list.ipynb").write_text("[1]")
    (classroom / ".ipynb_checkpoints").mkdir()
    write(classroom / ".ipynb_checkpoints/old.ipynb", GIVEN)
    (classroom.parent / "helper.py").write_text("")
    files = {path: path.read_bytes() for path in classroom.parent.rglob("*") if path.is_file()}
    rows = graded("--file", "helper.py")
    assert rows.pop("messy") == ("wrong", "right", "cell 2 asked for input")
    assert rows.pop("crashes") == ("right", "not run", "Python crashed with status 9, at cell 4")
    assert "unknown type 'Code'" in rows.pop("odd")[2]
    assert "not JSON" in rows.pop("cut short")[2] and "not a notebook" in rows.pop("list")[2] and not rows
    assert re.search(r"messy.ipynb +given.ipynb +1 of 2 +x \+", capsys.readouterr().out)
    assert all(path.read_bytes() == before for path, before in files.items())
    assert [has_ended(int(pid)) for pid in pids.read_text().split()] == [True, True]


def test_an_endless_cell_costs_only_itself(classroom, monkeypatch):
    monkeypatch.setattr("msnb.grading.running.CELLS_SHARE", 2 / 300)
    waits = "import time\nclass Slow:\n    def __eq__(self, _): time.sleep(600)\nanswer = Slow()\nanswer == 1"
    write(classroom.parent / "given.ipynb", GIVEN | {"c1": GIVEN["c1"].replace("()", "(seconds=0.1)")})
    write(classroom / "endless.ipynb", {"setup": GIVEN["setup"], "a1": waits, "a2": SOLVED["a2"]})
    assert graded() == {
        "endless": ("wrong", "right", "cell 2 was stopped after 2 s; check 1 ran out of time")
    }


def test_a_notebook_that_cannot_be_interrupted_is_ended(classroom):
    write(classroom / "deaf.ipynb", {"a": "import signal, time\nsignal.alarm(0)\ntime.sleep(600)"})
    [(first, second, note)] = graded("--timeout", "1").values()
    assert first == second == "not run" and "its 1 s ran out" in note


def test_a_renamed_lesson_is_marked_by_the_lessons_checks(tmp_path):
    lesson = json.loads(LESSONS[3].read_bytes())
    cells = {
        tag: [c for c in lesson["cells"] if tag in c["metadata"].get("tags", [])]
        for tag in ("exercise", "check")
    }
    cells["exercise"][2]["source"] = "possible_results = {22, 27, 72, 77}"
    cells["check"][1]["source"] = "print('✓ Right.')"
    lesson["cells"].remove(cells["check"][2])
    (tmp_path / "mine").write_text(json.dumps(lesson), encoding="utf-8-sig")
    assert cli.main(["grade", str(tmp_path / "mine"), "--csv", str(tmp_path / "out.csv")]) == 0
    [row] = read_csv(tmp_path / "out.csv")
    assert [*row.values()][1:] == [LESSONS[3].name, "1", "3", "blank", "wrong", "right", ""]


def test_each_lesson_is_told_by_its_text(tmp_path):
    originals = [*map(read_original, LESSONS)]
    for each in originals:
        assert original_of(each.cells, originals) is each
        assert original_of([exercise.answer for exercise in each.exercises], originals) is each
        assert [step.number for step in plan_for(each.cells, each) if step.is_check] == [
            *range(1, len(each.exercises) + 1)
        ]
    with pytest.raises(BadNotebook, match="--original"):
        original_of(read_cells(write(tmp_path / "other.ipynb", {"a": "import numpy as np"})), originals)


@pytest.mark.parametrize(
    "handed_in, planned",
    [
        ("setup a1 c1 a2 c2", "setup a1 1 a2 2"),
        ("setup a1 a2", "setup a1 1 a2 2"),
        ("setup c2 c1 a1 a2", "setup a1 1 a2 2"),
        ("setup a2 c2 a1 c1", "setup a2 2 a1 1"),
        ("setup a1 c1 new a2 new c2", "setup a1 1 new 1 a2 new 2"),
        ("setup new a2 c2", "setup new 1 a2 2"),
        ("", "1 2"),
    ],
)
@pytest.mark.parametrize("has_ids", [True, False])
def test_checks_find_their_places_among_moved_cells(handed_in, planned, has_ids, tmp_path):
    sources = GIVEN | {"a1": SOLVED["a1"], "a2": "answer = 'seven'  # what is in data.txt?", "new": "x = 1"}
    cells = [(name if has_ids else None, sources[name]) for name in handed_in.split()]
    original = read_original(write(tmp_path / "given.ipynb", GIVEN))
    steps = plan_for(read_cells(write(tmp_path / "mine.ipynb", cells)), original)
    names = {source: name for name, source in sources.items()}
    assert " ".join(str(step.number) if step.is_check else names[step.source] for step in steps) == planned


def test_names_stay_text(tmp_path):
    plain = ['Li, "Bo"; =1.ipynb', "王小明.ipynb", "שרה.ipynb", "007.ipynb"]
    marked = ["=cmd.ipynb", "+1.ipynb", "-1.ipynb", "@a.ipynb", " =a.ipynb", "＝a.ipynb", "007", "1-2"]
    escaped = {"a\n=b": "a\\n=b", "\t=a": "\\t=a", "\x1b[2J": "\\x1b[2J", "\udce9": "\\udce9"}
    grades = [Grade(name, "x.ipynb", ["right"]) for name in (*plain, *marked, *escaped)]
    reports.write_csv(grades, tmp_path / "out.csv")
    expected = [*plain, *(f"'{name}" for name in marked), *escaped.values()]
    assert [row["notebook"] for row in read_csv(tmp_path / "out.csv")] == expected
    lines = reports.table(grades).splitlines()[1:-2]
    assert len(lines) == len(grades) and lines[1].index("x.ipynb") == lines[0].index("x.ipynb") - 3


@pytest.mark.parametrize(
    "words, message",
    [
        ("--csv given.ipynb data.txt", "would replace"),
        ("data.txt --csv data.txt", "would replace"),
        ("given.ipynb --csv nowhere/out.csv", "cannot write"),
        ("in", "no notebook in"),
        ("given.ipynb --timeout nan", "--timeout"),
        ("given.ipynb --file none.txt", "cannot find"),
        ("given.ipynb --original data.txt", "not JSON"),
        ("given.ipynb --original plain.ipynb", "has no cell"),
        ("given.ipynb --original together.ipynb", "its own cell"),
    ],
)
def test_the_teachers_mistakes_stop_it_before_anything_runs(words, message, classroom, capsys):
    write(classroom.parent / "plain.ipynb", {"a": "x = 1"})
    write(classroom.parent / "together.ipynb", {"a": "answer = 42\n" + GIVEN["c1"]})
    assert cli.main(["grade", *words.split()]) == 2
    assert message in capsys.readouterr().err
