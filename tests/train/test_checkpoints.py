"""The files in data/ were written by MindSpore 2.10, with scripts/compare_checkpoints.py."""

import os
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.train import formats

DATA = Path(__file__).with_name("data")
FORMATS = ["ckpt", "safetensors"]


def weights(net):
    return {each.name: each.tolist() for each in net.get_parameters()}


@pytest.mark.parametrize("name", ["plain.ckpt", "checked.ckpt", "plain.safetensors"])
def test_reads_what_mindspore_wrote(name):
    found = ms.load_checkpoint(DATA / name)
    assert found.pop("note", None) == ("héllo" if name.endswith("ckpt") else None)
    assert (found.pop("epoch").tolist(), found.pop("é").tolist()) == (3, 2.5)
    assert len(found) == 12
    for dtype, parameter in found.items():
        assert parameter.name == dtype
        assert_array_equal(parameter.asnumpy(), np.arange(6).reshape(2, 3).astype(dtype), strict=True)


def test_writes_mindspores_bytes_after_a_header(tmp_path):
    ms.save_checkpoint(ms.load_checkpoint(DATA / "plain.ckpt"), tmp_path / "again")
    assert (tmp_path / "again.ckpt").read_bytes()[7:] == (DATA / "plain.ckpt").read_bytes()


@pytest.mark.parametrize("format", FORMATS)
def test_round_trip(tmp_path, format, monkeypatch):
    monkeypatch.setattr(formats, "SLICE_BYTES", 8)
    array = np.arange(6.0).reshape(2, 3)
    given = {"turned": Tensor(array).T, "empty": Tensor(np.zeros(0)), "one": Tensor(2)}
    ms.save_checkpoint(given, tmp_path / "new" / "v1.2", format=format)
    assert os.listdir(tmp_path / "new") == [f"v1.2.{format}"]
    found = ms.load_checkpoint(tmp_path / "new" / f"v1.2.{format}")
    for name, tensor in given.items():
        assert_array_equal(found[name].asnumpy(), tensor.asnumpy(), strict=True)


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_cut_anywhere_is_refused(tmp_path, format):
    path = tmp_path / f"net.{format}"
    ms.save_checkpoint(nn.Dense(2, 2), path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=f"net.{format}: it is (cut short|empty)"):
            ms.load_checkpoint(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ckpt", pickle.dumps({"w": 1}), "pickle"),
        ("a.pth", b"PK\x03\x04" + bytes(40), "PyTorch"),
        ("a.safetensors", b"<html>Not found</html>", "not in the safetensors format"),
        ("a.ckpt", b"<html>Not found</html>", "not in the ckpt format"),
        ("a.ckpt", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("a.ckpt", b"\x02" + bytes(7) + b"{}", "should end in .safetensors"),
        ("a.ckpt", b"\xc2\x3e\x02\x08\x02", "version 2"),
        ("a.ckpt", b"\n\x11\n\x01w\x12\x0c\x12\x08HiFloat8\x1a\x00", "'w' is HiFloat8"),
        ("a.ckpt", b"\n\x0f\n\x01w\x12\n\x08\x09\x12\x04Int8\x1a\x00", r"shape \(9,\), but has 0 bytes"),
    ],
)
def test_a_foreign_file_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        ms.load_checkpoint(tmp_path / name)


def test_checksums(tmp_path):
    damaged = (DATA / "checked.ckpt").read_bytes().replace(b"\x04\x05", b"\x04\x06")
    (tmp_path / "a.ckpt").write_bytes(damaged)
    with pytest.raises(ValueError, match="checksum is wrong"):
        ms.load_checkpoint(tmp_path / "a.ckpt")
    with pytest.raises(ValueError, match="no checksum"):
        ms.load_checkpoint(DATA / "plain.ckpt", crc_check=True)


@pytest.mark.parametrize(("bias", "shown"), [(np.ones(3, "f"), r"float32\[3\]"), (np.ones(2, int), "int64")])
def test_a_failed_load_changes_nothing(bias, shown):
    net = nn.Dense(2, 2)
    before = weights(net)
    with pytest.raises(RuntimeError, match=rf"'bias': it is float32\[2\] in the net, but {shown}"):
        ms.load_param_into_net(net, {"weight": Parameter(np.ones((2, 2), "f")), "bias": Parameter(bias)})
    assert weights(net) == before


def test_names_that_do_not_match():
    net, ones = nn.Dense(1, 1), {"weight": Tensor([[1.0]], ms.float16), "bias": Tensor([1.0])}
    with pytest.warns(UserWarning, match="lacks 1 of the net's 2 Parameters, such as 'bias'"):
        found = ms.load_param_into_net(net, {"weight": ones["weight"], "moments.bias": ones["bias"]})
    assert found == (["bias"], ["moments.bias"])
    with pytest.raises(RuntimeError, match="float16"):
        ms.load_param_into_net(net, ones, strict_load=True)

    def under(**factors):
        return {f"{key}.{name}": x * factor for key, factor in factors.items() for name, x in ones.items()}

    assert ms.load_param_into_net(net, under(**{"m.net": 3, "net": 2})) == (
        [],
        ["m.net.weight", "m.net.bias"],
    )
    assert weights(net) == {"weight": [[2]], "bias": [2]}
    with pytest.raises(ValueError, match="both 'student.' and 'teacher.'"):
        ms.load_param_into_net(net, under(student=1, teacher=2))


def test_a_save_killed_midway_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.ckpt"
    ms.save_checkpoint({"w": Tensor(1)}, path)
    program = """if True:
        import os, sys, msnb
        os.fsync = lambda file: os._exit(9)
        msnb.save_checkpoint({"w": msnb.Tensor(2)}, sys.argv[1])"""
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == 9
    assert ms.load_checkpoint(path)["w"].item() == 1


def test_a_refused_save_leaves_no_file(tmp_path):
    for source, name in [({"w": None}, "a.ckpt"), ({"w": "text"}, "a.safetensors"), ([1], "a")]:
        with pytest.raises(TypeError):
            ms.save_checkpoint(source, tmp_path / name)
    with pytest.raises(ValueError, match="two things under the name 'bias'"):
        ms.save_checkpoint(nn.Dense(1, 1), tmp_path / "a", append_dict={"bias": 1})
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("level", ["O0", "O1"])
@pytest.mark.parametrize("format", FORMATS)
def test_resuming_gives_the_same_bits(tmp_path, mode, format, level):
    ms.set_context(jit_level=level)
    images, labels = ms.dataset.load_digits()
    x, y = Tensor(images[:96].reshape(6, 16, 64), ms.float32), Tensor(labels[:96].reshape(6, 16))

    def new_step(seed):
        ms.set_seed(seed)
        net = nn.SequentialCell(nn.Dense(64, 8), nn.BatchNorm1d(8), nn.Dropout(p=0.2), nn.Dense(8, 10))
        optimizer = nn.Adam(net.trainable_params(), nn.ExponentialDecayLR(0.01, 0.5, 2))
        return nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), optimizer).set_train()

    whole, path = new_step(0), tmp_path / f"half.{format}"
    for i in range(6):
        if i == 3:
            ms.save_checkpoint(whole, path, append_dict={"random": ops.random.get_rng_state()})
        whole(x[i], y[i])
    resumed = new_step(1)
    ops.random.set_rng_state(ms.load_checkpoint(path, resumed)["random"])
    for i in range(3, 6):
        resumed(x[i], y[i])
    assert weights(resumed) == weights(whole)


def zero():
    return nn.Dense(1, 1, "zeros", has_bias=False)


def numbered(*names):
    return {name: Tensor([[float(number)]]) for number, name in enumerate(names, 1)}


@pytest.mark.filterwarnings("ignore:the checkpoint lacks", "ignore:.*several prefixes")
@pytest.mark.parametrize(
    ("names", "body_and_head"),
    [
        (["net.body.weight"], [1, 0]),
        (["moments.net.body.weight", "net.body.weight", "moments.net.head.weight"], [2, 0]),
        (["a.body.weight", "b.head.weight"], [1, 2]),
        (["body.weight", "net.head.weight"], [1, 2]),
        (["body.weight", "moment1.head.weight"], [1, 0]),
        (["body.weight", "average.body.weight", "average.head.weight"], [1, 0]),
        (["body.weight", "a.head.weight", "b.head.weight"], [1, 0]),
    ],
)
def test_part_of_a_net_is_found_under_a_prefix(names, body_and_head):
    net = nn.CellDict({"body": zero(), "head": zero()})
    ms.load_param_into_net(net, numbered(*names))
    assert [each.item() for each in net.get_parameters()] == body_and_head


def test_mixing_prefixes_is_not_silent():
    net = nn.CellDict({"body": zero(), "head": zero()})
    with pytest.warns(UserWarning, match="'head.weight' from 'old.head.weight'"):
        ms.load_param_into_net(net, numbered("body.weight", "old.head.weight"))


@pytest.mark.parametrize("name", ["layers.0.weight", "0.weight"])
def test_a_cell_that_was_added_late_loads_under_our_name_or_mindspores(name):
    net = nn.CellDict({"layers": nn.CellList()})
    net["layers"].append(zero())
    assert ms.load_param_into_net(net, numbered(name), strict_load=True) == ([], [])
    assert weights(net) == {"layers.0.weight": [[1]]}


def test_a_name_that_two_cells_could_have_goes_to_neither():
    net = nn.CellDict({"a": nn.CellList(), "b": nn.CellList()})
    for cells in net.values():
        cells.append(zero())
    with pytest.raises(RuntimeError, match="none of the net's Parameters"):
        ms.load_param_into_net(net, numbered("0.weight"))


@pytest.mark.parametrize(
    "load", [ms.load_param_into_net, lambda net, saved: net.load_state_dict(saved, False)]
)
def test_loading_nothing_shows_both_sides(load):
    with pytest.raises(RuntimeError, match="net has 'weight'\n.*checkpoint has 'w0', .*'w5' and 3 more"):
        load(zero(), numbered(*(f"w{i}" for i in range(9))))


def test_a_name_loads_what_was_saved_under_it(tmp_path):
    (tmp_path / "best").write_bytes((DATA / "plain.ckpt").read_bytes())
    assert ms.load_checkpoint(tmp_path / "best")["epoch"].item() == 3
    ms.save_checkpoint({"epoch": 4}, tmp_path / "best")
    assert ms.load_checkpoint(tmp_path / "best")["epoch"].item() == 4


@pytest.mark.parametrize("format", FORMATS)
def test_only_chosen_entries_need_a_type_that_msnb_has(tmp_path, format):
    header = b'{"a":{"dtype":"I8","shape":[],"data_offsets":[0,1]},'
    header += b'"b":{"dtype":"F8_E5M2","shape":[],"data_offsets":[1,2]}}'
    (path := tmp_path / f"mixed.{format}").write_bytes(len(header).to_bytes(8, "little") + header + b"\x03\0")
    if format == "ckpt":
        ms.save_checkpoint({"a": np.int8(3), "b": np.float16(0)}, path)
        path.write_bytes(path.read_bytes().replace(b"Float16", b"Strange"))
    assert ms.load_checkpoint(path, choice_func=lambda name: name == "a")["a"].item() == 3
    with pytest.raises(ValueError, match="'b' is .*, which msnb cannot hold"):
        ms.load_checkpoint(path)


# As MindSpore 2.10 writes Tensor([1.5, 2], bfloat16) under the name "a"
BFLOAT16 = {
    "ckpt": b"\n\x17\n\x01a\x12\x12\x08\x02\x12\x08BFloat16\x1a\x04\xc0?\x00@",
    "safetensors": b'X\0\0\0\0\0\0\0{"__metadata__":{"format":"ms"},'
    b'"a":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}  \xc0?\x00@',
}


@pytest.mark.parametrize("format", FORMATS)
def test_bfloat16_is_read_and_written_as_mindspore_does(tmp_path, format):
    (path := tmp_path / f"a.{format}").write_bytes(BFLOAT16[format])
    found = ms.load_checkpoint(path)
    assert (found["a"].dtype, found["a"].tolist()) == (ms.bfloat16, [1.5, 2])
    ms.save_checkpoint(found, path)
    assert BFLOAT16[format][-30:].rstrip(b" \xc0?\x00@") in path.read_bytes()
    assert ms.load_checkpoint(path)["a"].tolist() == [1.5, 2]


@pytest.mark.parametrize("format", FORMATS)
def test_loading_needs_little_more_memory_than_the_weights(tmp_path, format):
    net = nn.Dense(1000, 1000, "ones")
    ms.save_checkpoint(net, path := tmp_path / f"net.{format}", crc_check=format == "ckpt")
    tracemalloc.start()
    try:
        ms.load_checkpoint(path, net)
        assert tracemalloc.get_traced_memory()[1] < 1.1 * path.stat().st_size
    finally:
        tracemalloc.stop()


def test_a_loaded_net_and_its_checkpoint_do_not_write_each_other(tmp_path):
    ms.save_checkpoint(zero(), tmp_path / "a")
    found = ms.load_checkpoint(tmp_path / "a", net := zero())
    net.weight[0, 0] = 1
    found["weight"][0, 0] += 2
    assert (net.weight.item(), found["weight"].item()) == (1, 2)


def test_prefixes_choose_entries(tmp_path):
    ms.save_checkpoint(numbered("a.x", "a.y", "b.x", "c"), path := tmp_path / "all")
    assert list(ms.load_checkpoint(path, None, False, "a.y", specify_prefix=["a", "c"])) == ["a.x", "c"]
    with pytest.raises(NotImplementedError, match="takes no key"):
        ms.load_checkpoint(path, dec_key=b"0123456789abcdef")


def test_pytorchs_names_become_the_nets():
    layers = {
        "words": nn.Embedding(1, 1),
        "conv": nn.Conv1d(1, 1, 1),
        "norm": nn.BatchNorm1d(1),
        "head": zero(),
    }
    net = nn.CellDict(layers)
    names = "words.weight conv.weight bn.weight bn.bias bn.running_mean bn.running_var fc.weight".split()
    shapes = [(1, 1), (1, 1, 1), 1, 1, 1, 1, (1, 1)]
    saved = {f"module.{name}": ops.full(shape, n + 1.0) for n, (name, shape) in enumerate(zip(names, shapes))}
    saved |= {"module.bn.num_batches_tracked": Tensor(9), "module.fc2.weight": Tensor(0.0)}
    renamed = ms.train.from_pytorch(saved, net, {"module": "", "bn": "norm", "fc": "head"})
    assert ms.load_param_into_net(net, renamed) == ([], ["fc2.weight"])
    assert {each.name: each.item() for each in net.get_parameters()} == {
        "words.embedding_table": 1, "conv.weight": 2, "norm.gamma": 3, "norm.beta": 4, "norm.moving_mean": 5,
        "norm.moving_variance": 6, "head.weight": 7,
    }  # fmt: skip
    with pytest.raises(ValueError, match="'fc3', which is no part"):
        ms.train.from_pytorch(saved, net, {"fc3": "head"})
    with pytest.raises(ValueError, match="two entries the name 'module.fc.weight'"):
        ms.train.from_pytorch(saved, net, {"fc2": "fc"})


def test_a_load_that_misses_pytorchs_names_says_what_to_do():
    net = nn.CellDict({"head": zero(), "norm": nn.LayerNorm((1,))})
    with pytest.warns(UserWarning, match="from_pytorch"):
        ms.load_param_into_net(net, numbered("head.weight") | {"norm.weight": Tensor([1.0])})


def trained_with(config, folder, batches):
    net = zero()
    model = ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    model.train(1, batches, ms.ModelCheckpoint("net", folder, config))


def test_a_run_that_fails_can_be_saved(tmp_path):
    x = Tensor([[1.0]])
    with pytest.raises(ValueError, match="a batch is"):
        trained_with(ms.CheckpointConfig(100, exception_save=True), tmp_path, [(x, x), (x,)])
    assert os.listdir(tmp_path) == ["net-1_2_breakpoint.ckpt"]


def test_files_of_one_period_replace_each_other(tmp_path):
    x = Tensor([[1.0]])
    trained_with(ms.CheckpointConfig(1, 0, 0, 60), tmp_path, [(x, x)] * 3)
    assert os.listdir(tmp_path) == ["net-1_3.ckpt"]
