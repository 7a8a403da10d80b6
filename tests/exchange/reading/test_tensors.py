"""Files that are damaged, or that claim more than they have."""

import os

import numpy as np
import onnx
import pytest
from exchange.written import model_of, normal, saved

import msnb as ms
from msnb import nn

TEXT = "g (float[4] x) => (float[4] y) { a = Mul(x, w) y = Relu(a) }"
W = np.float32([1, 2, 3, 4])


def with_data_at(folder, location, dims=(4,), **place):
    model = model_of(TEXT)
    tensor = model.graph.initializer.add(name="w", data_type=1, dims=dims, data_location=1)
    for key, value in {"location": location, **place}.items():
        tensor.external_data.add(key=key, value=str(value))
    return saved(folder, model)


@pytest.fixture
def inner(tmp_path):
    """The model's folder. There are weights both in it and beside it."""
    (tmp_path / "inner" / "parts").mkdir(parents=True)
    (tmp_path / "outside.data").write_bytes(W.tobytes())
    (tmp_path / "inner" / "parts" / "w.data").write_bytes(bytes(8) + W.tobytes())
    return tmp_path / "inner"


def test_data_is_read_from_the_models_folder_wherever_that_is(inner, monkeypatch):
    (inner / "near").symlink_to(inner / "parts" / "w.data")
    (inner.parent / "shortcut").symlink_to(inner)
    monkeypatch.chdir(inner.parent)
    for location in "parts/w.data", "./parts/w.data", "parts\\w.data", "near":
        with_data_at(inner, location, offset=8)
        assert nn.GraphCell(ms.load("shortcut/model.onnx")).w.tolist() == W.tolist()


@pytest.mark.parametrize(
    "location", ["../outside.data", "parts/../../outside.data", "{}", "link", "up/outside.data"]
)
def test_data_outside_the_folder_is_not_read(location, inner):
    (inner / "link").symlink_to(inner.parent / "outside.data")
    (inner / "up").symlink_to(inner.parent)
    with pytest.raises(ValueError, match="only from inside the model's own folder"):
        ms.load(with_data_at(inner, location.format(inner.parent / "outside.data")))


@pytest.mark.parametrize(
    ("location", "more", "message"),
    [
        ("gone.data", {}, "gone.data, and the model's folder has no such file"),
        ("parts", {}, "no such file"),
        ("pipe", {}, "no such file"),
        ("parts/w.data", {"offset": 12}, "w.data is cut short"),
        ("parts/w.data", {"offset": -4}, "its data is not"),
        ("parts/w.data", {"length": "all"}, "its data is not"),
        ("parts/w.data", {"dims": [2**40]}, "cut short"),
        ("parts/w.data", {"dims": [2**40], "length": 16}, "its data is not"),
    ],
)
def test_data_that_is_not_there(location, more, message, inner):
    os.mkfifo(inner / "pipe")
    with pytest.raises(ValueError, match=message):
        ms.load(with_data_at(inner, location, **more))


def test_tensors_cannot_take_more_memory_than_their_file_has(inner):
    model = onnx.load(with_data_at(inner, "parts/w.data"), load_external_data=False)
    other = model.graph.initializer.add()
    other.CopyFrom(model.graph.initializer[0])
    other.name = "v"
    other.external_data.add(key="offset", value="4")
    with pytest.raises(ValueError, match="`v` overlaps"):
        ms.load(saved(inner, model))


@pytest.mark.parametrize("dims", [[2**40], [2**62, 2**62], [-1], [3], []])
def test_a_size_is_not_believed_without_the_data(dims, tmp_path):
    model = model_of(TEXT, w=W)
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(ValueError, match="cannot load .*model.onnx as ONNX: `w`"):
        ms.load(saved(tmp_path, model))


def test_a_file_that_is_cut_short_anywhere(tmp_path):
    model = model_of(TEXT, w=W)
    del model.opset_import[1]
    data = (path := saved(tmp_path, model)).read_bytes()
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match="cannot load .* as ONNX"):
            ms.load(path)


def test_a_file_with_a_byte_changed_loads_or_is_refused(tmp_path):
    text = """g (float[1, 1, 4] x) => (float[] y) {
        a = Conv<pads=[1, 1]>(x, w) c = Constant<value_ints=[-1]>() y = Reshape(a, c) }"""
    data, random, refused = (
        (path := saved(tmp_path, text, w=normal(1, 1, 2))).read_bytes(),
        np.random.default_rng(0),
        0,
    )
    for _ in range(600):
        changed = bytearray(data)
        changed[random.integers(len(data))] = random.integers(256 if random.random() < 0.5 else 16)
        path.write_bytes(changed)
        try:
            nn.GraphCell(ms.load(path))
        except ValueError as error:
            assert "as ONNX" in str(error)
            refused += 1
    assert 100 < refused < 600


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g (float x) => (float y) { y = Add(x, z) }", "uses `z`, which nothing before it gives"),
        ("g (float x) => (float y) { a = Relu(y) y = Relu(a) }", "uses `y`"),
        ("g (float x) => (float y) { y = Relu(x) y = Neg(x) }", "two values are named `y`"),
        ("g (float x) => (float y) { a = Relu(x) }", "result uses `y`"),
    ],
)
def test_a_graph_that_is_wired_wrongly(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        ms.load(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\x03\x04", "torch.onnx"),
    ],
)
def test_a_file_of_another_kind_is_named(data, message, tmp_path):
    (tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        ms.load(tmp_path / "model.onnx")
