"""Damaged input either loads or gets a clear error, and takes memory in proportion to its size.

The inputs are the same on every run. For a longer search: `MSNB_FUZZ=100000 pytest tests/fuzz`.
"""

import contextlib
import gzip
import json
import os
import random
import re
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, ops
from msnb.dataset.mnist import read_idx
from msnb.ir import CompileError, parse
from msnb.notebook.options import FLAGS, VIEWS, OptionError, parse_options
from msnb.train.wire import field, message

RUNS = int(os.environ.get("MSNB_FUZZ", 300))
MEMORY = 20 * 2**20
LARGE = ["2147483648", "4294967295", "9223372036854775807", "18446744073709551615", "9" * 30, "9" * 5000]
ODD_WORDS = [*LARGE, "0", "1", "-1", "100000000", "1e999", "nan", "-inf", "", "\x00", "é", "²", "٣", "\udc80"]


@contextlib.contextmanager
def loads_or_raises(error_class, given):
    """Gives a list that holds the error afterwards, if there was one."""
    errors = []
    tracemalloc.start()
    try:
        yield errors
    except error_class as error:
        assert len(str(error)) < 1000 + 3 * len(given), given
        errors.append(error)
    except Exception as error:
        error.add_note(f"The input was {given!r}")
        raise
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < MEMORY, given


def damaged(samples, spares):
    """Samples with a few pieces dropped, repeated, swapped or replaced. A sample is a list of pieces."""
    rng = random.Random(0)
    for _ in range(RUNS):
        pieces = list(rng.choice(samples))
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            at, other = rng.randrange(len(pieces) + 1), rng.choice(samples)
            start = rng.randrange(len(other))
            change = rng.choice([[], [rng.choice(spares)], other[start : start + rng.choice([1, 1, 8])]])
            pieces[at : at + rng.choice([0, 1, 1, 1, 1, 4, len(pieces)])] = change
        yield pieces


def damaged_bytes(samples):
    spares = [bytes([each]) for each in (0, 1, 8, 0x7F, 0x80, 0xFF, *b'9-"[{')]
    spares += [b"\xff" * 9 + b"\x01", b"\xff" * 8 + b"\x7f", b"\x00" * 4, b"\x08\x00", b"\x08\x01" * 70]
    return map(b"".join, damaged([[bytes([each]) for each in sample] for sample in samples], spares))


# IR text


@pytest.fixture(scope="module")
def graphs():
    table, p = Parameter(ops.ones((4, 2)), "table"), Parameter(2.0, "p")

    def halve(x):
        return x if x < 1 else halve(x / 2)

    def flow(x):
        while x < 9:
            if x > p:
                break
            print(ops.assign(p, x))
        return x

    def rows(x):
        return ops.SparseGatherV2()(table, Tensor([3, 0]), 0).T[::-1] @ x.astype(ms.float32).reshape(
            1, 1
        ).tile((2, 1))

    functions = [halve, flow, ms.grad(rows, None, [table]), lambda x: ops.exp(x * 2).sum()]
    compilations = [ms.explain(function, Tensor(1.0)) for function in functions]
    return [str(graph) for each in compilations for graph in (each.stages["parse"], each.graph)]


def check_ir(text):
    with loads_or_raises(CompileError, text) as errors:
        printed = str(parse(text))
        assert re.sub(" +# line .*", "", str(parse(printed))) == re.sub(" +# line .*", "", printed)
    assert all(error.source.line >= 1 for error in errors), text
    return not errors


def test_ir_text_with_any_damage(graphs):
    samples = [re.findall(r'"[^"]*"|[\w.]+|\s+|.', text) for text in graphs]
    spares = [*ODD_WORDS, *'%^"\\#?()[]{}<>,:=', "True", "None", "stack()", "unset(", "host(", '"\\ud800"']
    assert 0 < sum(check_ir("".join(pieces)) for pieces in damaged(samples, spares)) < RUNS


def test_ir_nodes_with_wrong_operands_and_attributes(graphs):
    """These are grammatical, so they reach the verifier and every type rule."""
    rng = random.Random(0)
    names = sorted({*ms.primitives.OPS, "call", "UpdateState", "Depend"})
    keys = sorted(
        {*re.findall(r"(\w+)=", "".join(graphs)), "label", "graph", "inputs", "names", "axis", "kind"}
    )
    numbers = ["0", "1", "-1", "2", "True", "0.5", "None", *LARGE[:5]]
    values = [*numbers, '"g"', '"float32"', 'host("f")', "()", "(0,)", "(1, 0)", "((1, 1), (1, 1))"]
    operands = [*numbers, "%v", "%m", "%i", "%p", "%n", "%h", "stack()", f"float32[{LARGE[0]}](0)"]
    head = "graph g(%v: float32[2], %m: float32[2, ?], %i: int64[], %p: ref<float32[2]>, %n: int, "
    head += f"%h: int8[{LARGE[2]}])"
    for _ in range(RUNS):
        attrs = " ".join(f"{rng.choice(keys)}={rng.choice(values)}" for _ in range(rng.randrange(3)))
        node = f"{rng.choice(names)}({', '.join(rng.choices(operands, k=rng.randrange(4)))}) {attrs}"
        check_ir(f"{head} -> () {{ %y: float32[2] = {node} return }}")


@pytest.mark.parametrize(
    "body",
    [
        "if(True) then {" * 5000,
        "block ^1() do {" * 199 + "unreachable }" * 199,
        "%y: float32[" + "1, " * 5000 + "] = neg(float32[" + "1, " * 5000 + "](0))",
        "%y: float32[" + "9999999999, " * 5000 + "] = neg(float32[" + "9999999999, " * 5000 + "](0, 1))",
        '"' + '\\"' * 5000,
        "1." * 20_000,
        "-1" * 20_000,
    ],
    ids=["open regions", "deep regions", "many axes", "many large axes", "open string", "dots", "minuses"],
)
def test_extreme_ir_text(body):
    check_ir(f"graph g() -> () {{ {body} return }}")


# Files


@pytest.mark.parametrize("format", ["ckpt", "safetensors"])
def test_checkpoints(format, tmp_path):
    path = tmp_path / f"net.{format}"
    entries = {"w": ops.ones((2, 1)), "empty": ops.ones((0, 3)), "n": Tensor(3), "on": Tensor([True])}
    ms.save_checkpoint(entries | ({"note": "é"} if format == "ckpt" else {}), path)
    samples = [path.read_bytes(), (Path(__file__).parents[1] / f"train/data/plain.{format}").read_bytes()]
    for data in damaged_bytes(samples):
        path.write_bytes(data)
        with loads_or_raises(ValueError, data) as errors:
            for name, value in ms.load_checkpoint(path).items():
                assert isinstance(name, str) and isinstance(value, str | Parameter)
        assert all(str(error).startswith(f"cannot load {path}: ") for error in errors), (errors, data)


@pytest.mark.parametrize("format", ["ckpt", "safetensors"])
@pytest.mark.parametrize(
    "shape", [[1] * 65, [0, 2**62, 2**62], [0, 2**62], [2**62] * 50_000, [-1, -4]], ids=len
)
def test_checkpoints_with_impossible_shapes(format, shape, tmp_path):
    path, content = tmp_path / f"net.{format}", b"" if 0 in shape else bytes(4)
    if format == "ckpt":
        tensor = b"".join(field(1, size) for size in shape) + message(b"Float32", content, first=2)
        path.write_bytes(field(1, message(b"w", tensor)))
    else:
        header = json.dumps(
            {"w": {"dtype": "F32", "shape": shape, "data_offsets": [0, len(content)]}}
        ).encode()
        path.write_bytes(struct.pack("<Q", len(header)) + header + content)
    with loads_or_raises(ValueError, b"") as errors:
        ms.load_checkpoint(path)
    assert str(errors[0]).startswith(f"cannot load {path}: ")


def test_a_checkpoint_with_a_checksum_is_never_misread(tmp_path):
    path = tmp_path / "net.ckpt"
    ms.save_checkpoint({"w": Tensor([1.0, 2.0])}, path, crc_check=True)
    for data in damaged_bytes([path.read_bytes()]):
        path.write_bytes(data)
        with loads_or_raises(ValueError, data):
            loaded = ms.load_checkpoint(path, crc_check=True)
            assert {name: value.tolist() for name, value in loaded.items()} == {"w": [1, 2]}


def test_idx_files(tmp_path):
    path, plain = tmp_path / "images", struct.pack(">4I", 0x803, 2, 2, 1) + bytes([1, 2, 3, 4])
    inside = [gzip.compress(data, mtime=0) for data in damaged_bytes([plain])]
    claims = [struct.pack(">4I", 0x803, 1000, 1000, 1000), struct.pack(">4I", 0x803, 0, 2**30, 1)]
    bomb = gzip.compress(plain + bytes(2 * MEMORY))
    for data in [*damaged_bytes([plain, gzip.compress(plain, mtime=0)]), *inside, *claims, bomb]:
        path.write_bytes(data)
        with loads_or_raises(ValueError, data) as errors:
            array = read_idx(path, 3)
            whole = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
            assert whole == struct.pack(">4I", 0x803, *array.shape) + array.tobytes()
        assert all(str(error).startswith(f"cannot read {path}: ") for error in errors), (errors, data)


# Options


def test_magic_options():
    lines = ["--grad x,w --show grad --name c", "--interact a=0:1:0.1, b=-1:1 --devices 4 # why"]
    samples = [re.findall(r"[\w.-]+|.", line) for line in lines]
    spares = [*FLAGS, *VIEWS, *ODD_WORDS, *"'\"\\#=:,-@% ", "--", "-h", "1e308", "-1e308", "None"]
    for line in map("".join, damaged(samples, spares)):
        with loads_or_raises(OptionError, line):
            options = parse_options(line)
            assert options.show in (None, *VIEWS) and (options.name is None or options.name.isidentifier())
            for each in options.interact:
                assert 0 < each.high - each.low < np.inf and (each.step is None or each.step > 0)
