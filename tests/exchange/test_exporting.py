"""What `export` refuses, and how it treats the file."""

import importlib.util

import numpy as np
import pytest
from exchange.runtime import Exported, session_of

import msnb as ms
from msnb import nn, ops

X = ms.Tensor([1.0, 2.0])
COUNT = ms.Parameter(0.0, "count")


def noisy(x):
    return x + ms.Tensor(np.random.randn(2), ms.float32)


def talking(x):
    print(x)
    return x


def counting(x):
    ops.assign_add(COUNT, 1)
    return x * COUNT


def halving(x):
    return x if x.sum() < 1 else halving(x / 2) + 1


def special(x):
    return ops.digamma(x)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (noisy, "runs Python"),
        (talking, "`print`"),
        (counting, "writes `count`"),
        (halving, "recursion"),
        (special, "no operator"),
    ],
)
def test_what_a_model_cannot_hold_is_refused_by_its_line(function, words, tmp_path):
    with pytest.raises(ms.CompileError, match=words) as caught:
        ms.export(function, X, file_name=tmp_path / "model", file_format="ONNX")
    assert caught.value.source.line == function.__code__.co_firstlineno + 1
    assert not [*tmp_path.iterdir()] and COUNT.item() == 0


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"file_format": "MINDIR"}, NotImplementedError, 'file_format="ONNX"'),
        ({"file_format": "onnx"}, ValueError, '"ONNX"'),
        ({"file_format": "ONNX", "enc_key": b"0" * 16}, NotImplementedError, "enc_key"),
    ],
)
def test_other_formats_and_settings_are_refused(settings, error, words, tmp_path):
    with pytest.raises(error, match=words):
        ms.export(nn.ReLU(), X, file_name=str(tmp_path / "model"), **settings)
    assert not [*tmp_path.iterdir()]


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ModuleNotFoundError, match="pip install onnx"):
        ms.export(nn.ReLU(), X, file_name=tmp_path / "model", file_format="ONNX")


def test_a_save_that_fails_leaves_the_earlier_file(monkeypatch, tmp_path):
    name = str(tmp_path / "new folder" / "net.v1")
    ms.export(nn.ReLU(), X, file_name=name, file_format="ONNX")
    [path] = (tmp_path / "new folder").iterdir()
    before = path.read_bytes()

    def disk_is_full(model, draft, *_):
        draft.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr("onnx.save_model", disk_is_full)
    with pytest.raises(OSError, match="No space"):
        ms.export(nn.Tanh(), X, file_name=name, file_format="ONNX")
    assert (path.name, path.read_bytes(), [*path.parent.iterdir()]) == ("net.v1.onnx", before, [path])


def test_weights_that_are_too_large_for_the_file_lie_beside_it(monkeypatch, tmp_path):
    monkeypatch.setattr("msnb.exchange.writing.models.MOST_BYTES", 1000)
    net, x = nn.SequentialCell(nn.Dense(40, 30), nn.Dense(30, 20)), ops.ones((2, 40))
    exported = Exported(tmp_path, net, x)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".data", ".onnx"]
    assert exported.path.stat().st_size < 2000
    [result] = session_of(exported.path).run(None, {exported.model.graph.input[0].name: x.asnumpy()})
    np.testing.assert_allclose(result, net(x).asnumpy(), atol=1e-5)
