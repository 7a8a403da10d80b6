import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from kernels import running_lab

from msnb import cli
from msnb.grading.notebooks import original_of, read_cells, read_original

MSNB = str(Path(sys.executable).with_name("msnb"))

SCRIPT = """\
import pickle, sys
import mindspore as ms
import neighbour

class Thing: pass

@ms.jit
def größe(x):
\treturn x * neighbour.TWO  # é

pickle.dumps(Thing())
print(__name__, sys.argv[1:], größe(ms.Tensor(3.)).tolist(), ascii("é"))
sys.exit(7)
"""


def run(*words):
    return subprocess.run([MSNB, *map(str, words)], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    "saved",
    [SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"), ("# coding: latin-1\n" + SCRIPT).encode("latin-1")],
    ids=["bom and crlf", "latin-1"],
)
def test_run_is_like_python(tmp_path, saved):
    (tmp_path / "my script.py").write_bytes(saved)
    (tmp_path / "neighbour.py").write_text("TWO = 2")
    done = run("run", tmp_path / "my script.py", "--help", "--", "a b")
    assert (done.stdout, done.stderr, done.returncode) == (
        "__main__ ['--help', '--', 'a b'] 6.0 '\\xe9'\n",
        "",
        7,
    )


def test_run_shows_only_the_scripts_frames(tmp_path):
    (tmp_path / "bad.py").write_text("from mindspore import ops\nops.ones(2) @ ops.ones(3)\n")
    done = run("run", tmp_path / "bad.py")
    assert done.returncode == 1 and done.stderr.count("File ") == 1 and 'bad.py", line 2' in done.stderr


def test_a_missing_script_and_an_unusable_folder(tmp_path, capsys):
    assert cli.main(["run", str(tmp_path / "none.py")]) == 2
    (tmp_path / "file").write_text("")
    assert cli.main(["lab", str(tmp_path / "file")]) == 2
    said = capsys.readouterr().err
    assert "cannot open" in said and "cannot put the lessons" in said


def test_lab_serves_the_lessons_and_keeps_edits(tmp_path):
    folder = tmp_path / "msnb-lessons"
    folder.mkdir()
    (folder / cli.TOUR).write_text("my edits")
    with running_lab([MSNB, "lab", "--allow-root", "--ip", "127.0.0.1"], tmp_path, folder) as server:
        listing = server.get("api/contents")
        [info], [page] = server.runtime.glob("jpserver-*.json"), server.runtime.glob("jpserver-*-open.html")
        assert json.loads(info.read_text())["hostname"] == "127.0.0.1"
        assert f"/lab/tree/{cli.TOUR}" in page.read_text()
    served = {entry["name"] for entry in listing["content"]}
    assert served >= {path.name for path in cli.lessons_folder().glob("*.ipynb")}
    assert (folder / cli.TOUR).read_text() == "my edits"
    assert f"Your work is kept in {folder}\n" in (tmp_path / "log").read_text()
    assert not (folder / cli.HOME).exists()


def test_lab_finds_the_work_that_it_is_started_in(tmp_path):
    renamed, downloads = tmp_path / "my course", tmp_path / "downloads"
    cli.copy_lessons(cli.lessons_folder(), renamed)
    (renamed / "data").mkdir()
    downloads.mkdir()
    (downloads / cli.TOUR).write_text("")
    assert cli.find_work(renamed) == cli.find_work(renamed / "data") == renamed
    for elsewhere in tmp_path, downloads, cli.lessons_folder():
        assert cli.find_work(elsewhere) == elsewhere / cli.HOME


RELEASED = """tour from-python-to-ir control-flow side-effects reverse-mode forward-mode hunt-a-nan simulation
sparse-gradients recompiling train-a-cnn write-a-pass machine-code sharding""".split()


def test_a_folder_with_an_earlier_numbering_keeps_it_and_gains_only_the_new_lessons(
    tmp_path, monkeypatch, capsys
):
    work = {f"{number:02}-{topic}.ipynb": f"my {topic}" for number, topic in enumerate(RELEASED, 1)}
    for name, text in work.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", lambda options: None)
    assert cli.main(["lab"]) == cli.main(["lab"]) == 0

    assert {name: (tmp_path / name).read_text() for name in work} == work
    added = sorted({path.name for path in tmp_path.rglob("*.ipynb")} - {*work})
    assert added == [
        "15-build-your-own-autodiff.ipynb",
        "16-differentiate-numpy.ipynb",
        "17-look-inside-a-model.ipynb",
        "18-trade-time-for-memory.ipynb",
    ]
    assert capsys.readouterr().out.count(f"Added {', '.join(added)}") == 1
    texts = {name: (tmp_path / name).read_text(encoding="utf-8") for name in [*added, "README.md"]}
    assert all((tmp_path / link).exists() for link in re.findall(r"\]\((\S+\.ipynb)\)", str(texts)))
    assert "| 7 | [Hunt a NaN](07-hunt-a-nan.ipynb)" in texts["README.md"]
    assert "a rule of your own, as in lesson 9" in texts["16-differentiate-numpy.ipynb"]
    originals = [*map(read_original, sorted(cli.lessons_folder().glob("*.ipynb")))]
    for name in added:
        cells = read_cells(tmp_path / name)
        assert cells[0].source.startswith(f"# {name[:2]}. ")
        assert original_of(cells, originals).path.name[2:] == name[2:]


def test_a_deleted_lesson_comes_back_as_it_was(tmp_path):
    lessons = sorted(cli.lessons_folder().glob("*.ipynb"))
    cli.copy_lessons(cli.lessons_folder(), tmp_path)
    for path in lessons[6::4]:
        (tmp_path / path.name).unlink()
    (tmp_path / "07-my-notes.ipynb").write_text("")
    assert cli.copy_lessons(cli.lessons_folder(), tmp_path) == [path.name for path in lessons[6::4]]
    assert all((tmp_path / path.name).read_bytes() == path.read_bytes() for path in lessons)


@pytest.mark.parametrize(
    "words, passed, dropped",
    [
        ("--allow-root mine", ["--allow-root", "--ip=127.0.0.1"], []),
        (
            "--ip localhost --port 9 mine --debug",
            ["--ip=localhost", "--port=9", "--debug"],
            ["--ip=127.0.0.1"],
        ),
        ("mine --ServerApp.ip=::1", ["--ServerApp.ip=::1"], ["--ip=127.0.0.1"]),
    ],
)
def test_lab_passes_jupyters_options_on(words, passed, dropped, tmp_path, monkeypatch):
    options = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jupyterlab.labapp.LabApp.launch_instance", options.extend)
    assert cli.main(["lab", *words.split()]) == 0
    assert {*options} >= {*passed, f"--ServerApp.root_dir={tmp_path / 'mine'}"} and not {*options} & {
        *dropped
    }
    assert cli.main(["lab", "--notebook-dir", "other"]) == 2
