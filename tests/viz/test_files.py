"""`msnb view`."""

import webbrowser

import pytest
from exchange.written import normal, saved

from msnb.cli import main
from msnb.viz.files import explorer_of

IR = "graph twice(%x: float32[2]) -> (float32[2]) {\n  %y: float32[2] = add(%x, %x)  # é\n  return %y\n}\n"
MODEL = "g (float[N, 2] x) => (float[] y) { a = own.Magic(x) b = MatMul(a, w) c = Reshape(b, x) y = Relu(c) }"


@pytest.fixture(autouse=True)
def opened(monkeypatch, tmp_path):
    addresses = []
    monkeypatch.setattr(webbrowser, "open", addresses.append)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return addresses


def test_a_model_is_written_as_a_page_and_opened(tmp_path, opened, capsys):
    assert main(["view", str(saved(tmp_path, MODEL, w=normal(2, 3)))]) == 0
    [page] = tmp_path.glob("*/model.html")
    assert opened == [page.as_uri()] and capsys.readouterr().out == f"{page}\n"
    assert page.read_text().startswith("<!doctype html>")


def test_every_node_is_drawn_whatever_is_wrong_with_it(tmp_path):
    picture = explorer_of(saved(tmp_path, MODEL, w=normal(2, 3)), {"x": (7, 2)}).to_dot()
    assert all(word in picture for word in ("own.Magic", "MatMul", "Reshape", "Relu", "7"))


def test_sizes_that_a_model_only_claims_take_no_memory(tmp_path):
    text = """g (float[1000000, 1000000] x) => (float[] y, float[] z) { s = Shape(x) a = ConstantOfShape(s)
        b = Exp(a) y = Add(x, b) n = Cast<to=7>(a) z = Reshape(x, n) }"""
    assert "1000000" in explorer_of(saved(tmp_path, text), {}).to_dot()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ir_text_is_drawn_as_it_is(encoding, tmp_path, opened):
    (path := tmp_path / "twice.ir").write_text(IR, encoding, newline="\r\n")
    assert main(["view", str(path), "--no-browser", "-o", str(tmp_path / "page.html")]) == 0
    assert not opened and "<title>twice</title>" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("a.ir", IR.replace("add", "plus").encode(), [], "a.ir, line 2"),
        ("a.ir", IR.encode("latin-1"), [], "line 2 of"),
        ("a.ir", IR.encode(), ["-o", "a.ir"], "would replace"),
        ("a.ir", IR.encode(), ["--shape", "x=1"], "only for an ONNX model"),
        ("a.onnx", b"\x08\x0a\x3a\xff", [], "cut short"),
        ("a.mindir", b"", [], "ONNX"),
        ("a.onnx", None, [], "cannot open a.onnx"),
    ],
)
def test_a_file_that_cannot_be_drawn_gets_one_message(
    name, data, options, message, tmp_path, monkeypatch, capsys, opened
):
    monkeypatch.chdir(tmp_path)
    if data is not None:
        (tmp_path / name).write_bytes(data)
    assert main(["view", name, *options]) == 2
    assert message in capsys.readouterr().err and not opened
