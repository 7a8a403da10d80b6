import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

from msnb import cli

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
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    private = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("RUNTIME", "CONFIG")}
    (tmp_path / "CONFIG").mkdir()
    (tmp_path / "CONFIG/jupyter_server_config.json").write_text('{"ServerApp": {"allow_root": true}}')
    command = [MSNB, "lab", "--no-browser", "--port", str(port)]
    server = subprocess.Popen(command, cwd=tmp_path, env=os.environ | private, stderr=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 120
        while not (pages := list(tmp_path.glob("RUNTIME/jpserver-*-open.html"))):
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        info = json.loads(next(tmp_path.glob("RUNTIME/jpserver-*.json")).read_text())
        assert info["hostname"] == "127.0.0.1"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while True:
            try:
                listing = json.load(direct.open(f"{info['url']}api/contents?token={info['token']}"))
                break
            except OSError:
                assert time.monotonic() < deadline
                time.sleep(0.1)
        assert f"/lab/tree/{cli.TOUR}" in pages[0].read_text()
    finally:
        server.terminate()
        server.wait(60)
    served = {entry["name"] for entry in listing["content"]}
    assert served >= {path.name for path in cli.lessons_folder().glob("*.ipynb")}
    assert (folder / cli.TOUR).read_text() == "my edits"
