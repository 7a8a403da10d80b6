"""Cell's interface and the containers. Names, orders and printed text are MindSpore 2.10's."""

import copy
import pickle
from collections import OrderedDict

import numpy as np
import pytest
from helpers import ops_of

import msnb as ms
from msnb import Parameter, Tensor, nn


class Scale(nn.Cell):
    def __init__(self, by):
        super().__init__()
        self.by = Parameter(Tensor(float(by)))

    def construct(self, x):
        return x * self.by


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = Parameter(Tensor([1.0]), name="ww")
        self.seq = nn.SequentialCell(nn.Dense(2, 3), nn.ReLU(), nn.SequentialCell([nn.BatchNorm1d(3)]))
        self.more = nn.CellList()
        self.more.append(Scale(2))
        self.named = nn.CellDict({"a": Scale(3)})

    def construct(self, x):
        return self.named["a"](self.more[0](self.seq(x))) * self.w


def names(parameters):
    return [parameter.name for parameter in parameters]


def test_parameters_are_named_by_their_paths():
    net = Net()
    frozen = ["seq.2.0.moving_mean", "seq.2.0.moving_variance"]
    first, last = (
        ["ww", "seq.0.weight", "seq.0.bias"],
        ["seq.2.0.gamma", "seq.2.0.beta", "more.0.by", "named.a.by"],
    )
    assert list(net.parameters_dict()) == first + frozen + last
    assert names(net.trainable_params()) == first + last
    assert names(net.untrainable_params()) == frozen
    assert names(net.trainable_params(recurse=False)) == ["ww"]
    assert list(net.state_dict())[:2] == ["w", "seq.0.weight"]
    net.update_parameters_name("net.")
    assert names(net.get_parameters())[:2] == ["net.w", "net.seq.0.weight"]


def test_a_shared_cell_counts_once_and_a_repeated_name_is_an_error():
    shared = Scale(2)
    assert len(nn.SequentialCell(shared, shared).trainable_params()) == 1
    with pytest.raises(ValueError, match="two Parameters named 'by'"):
        nn.CellList([Scale(1), Scale(2)], auto_prefix=False).parameters_dict()


def test_holding_an_optimizer_does_not_rename_the_networks_parameters():
    step = nn.Cell()
    step.network = Scale(2)
    step.optimizer = nn.Momentum(step.network.trainable_params(), 0.1, 0.9)
    assert step.network.by.name == "network.by" and step.optimizer.global_step.name == "optimizer.global_step"


def test_traversal_and_apply():
    net, seen = Net(), []
    assert [path for path, _ in net.seq.cells_and_names()] == ["", "0", "1", "2", "2.0"]
    assert net.cells() == [net.seq, net.more, net.named]
    assert net.get_sub_cell("seq.2.0") is net.seq[2][0]
    net.seq.apply(lambda cell: seen.append(cell.cls_name))
    assert seen == ["Dense", "ReLU", "BatchNorm1d", "SequentialCell", "SequentialCell"]


def test_inserting():
    net = Net()
    net.insert_child_to_cell("extra", Scale(4))
    net.insert_param_to_cell("p", Parameter(Tensor(1.0)))
    assert {"extra.by", "p"} <= set(net.parameters_dict())
    for name in ("a.b", "", "construct", "w"):
        with pytest.raises(KeyError):
            net.insert_child_to_cell(name, Scale(1))
    with pytest.raises(TypeError, match="expected a Parameter"):
        net.insert_param_to_cell("q", Tensor(1.0))


def test_printing():
    assert repr(nn.SequentialCell(nn.Dense(2, 3, activation="relu"), nn.Dropout(p=0.5))) == (
        "SequentialCell(\n  (0): Dense(\n    input_channels=2, output_channels=3, has_bias=True\n"
        "    (activation): ReLU()\n  )\n  (1): Dropout(p=0.5)\n)"
    )


def test_flags():
    net = Net().add_flags_recursive(deep=1).add_flags(top=2).set_grad()
    assert (net.get_flags(), net.seq[0].get_flags(), net.requires_grad) == (
        {"deep": 1, "top": 2},
        {"deep": 1},
        True,
    )


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_is_equal_and_apart(clone, mode):
    net, x = Net(), Tensor([[1.0, -2.0], [-3.0, 1.0]])
    net.twin = net.more[0]
    before = net(x).asnumpy()
    other = clone(net)
    assert other.twin is other.more[0] and list(other.parameters_dict()) == list(net.parameters_dict())
    other.w.set_data(2.0)
    np.testing.assert_allclose(other(x).asnumpy(), 2 * before)
    np.testing.assert_array_equal(net(x).asnumpy(), before)


def test_a_failed_load_changes_nothing():
    net = nn.SequentialCell(Scale(1), Scale(2))
    with pytest.raises(RuntimeError, match=r"shape \(2,\) into `1.by`"):
        net.load_state_dict({"0.by": Tensor(5.0), "1.by": Tensor([1.0, 2.0])})
    with pytest.raises(RuntimeError, match=r"missing \['1.by'\]"):
        net.load_state_dict({"0.by": Tensor(5.0)})
    assert net(Tensor(1.0)) == 2
    assert net.load_state_dict({"0.by": Tensor(5.0), "z": 0}, strict=False) == (["1.by"], ["z"])
    assert net(Tensor(1.0)) == 10


def test_changing_a_container_is_seen_by_the_next_call(mode):
    seq, x = nn.SequentialCell(OrderedDict(first=Scale(2), second=Scale(3))), Tensor(1.0)
    assert seq(x) == 6
    assert seq.append(Scale(5))(x) == 30
    seq[0] = Scale(7)
    assert seq(x) == 105
    del seq[1]
    assert seq(x) == 35 and seq[1:](x) == 5
    assert names(seq.get_parameters()) == ["first.by", "1.by"]


def test_cell_list_and_cell_dict_behave_like_their_models():
    cells = nn.CellList([Scale(1), Scale(3)])
    cells.insert(1, Scale(2))
    cells += [Scale(4)]
    assert [(cell.by.name, cell.by.item()) for cell in cells] == [(f"{i}.by", i + 1) for i in range(4)]
    table = nn.CellDict([("a", cells[0]), ("b", cells[-1])])
    assert table.pop("a") is cells[0] and list(table) == ["b"] and "a" not in table and len(table) == 1
    with pytest.raises(TypeError, match=r"Call it to make one: `ReLU\(\)`"):
        nn.SequentialCell(nn.ReLU)
    with pytest.raises(NotImplementedError, match="cannot be called"):
        cells(Tensor(1.0))


class Experts(nn.Cell):
    def __init__(self):
        super().__init__()
        self.experts = nn.CellList([Scale(2), Scale(3), Scale(5)])
        self.table = nn.CellDict({"a": Scale(7)})

    def construct(self, x, which):
        for cell in self.table.values():
            x = cell(x)
        for cell in self.experts[: len(self.experts) - 2]:
            x = cell(x)
        return self.experts[which](x)


def test_a_tensor_picks_a_cell_from_a_list(mode):
    net = Experts()
    assert [net(Tensor(1.0), Tensor(i)).item() for i in (0, 1, 2, -1)] == [28, 42, 70, 70]
    assert ms.cache_info(net).compilations == (mode == ms.GRAPH_MODE)
    gradients = ms.grad(net, None, net.experts.trainable_params())(Tensor(1.0), Tensor(1))
    assert [gradient.item() for gradient in gradients] == [21, 14, 0]
    with pytest.raises(IndexError):
        net(Tensor(1.0), Tensor(3))


def test_scopes_follow_the_paths():
    scopes = {node.scope for node in Net().compile(Tensor([[1.0, 2.0]])).graph.nodes()}
    assert {"Net/seq/0", "Net/seq/2/0", "Net/more.0", "Net/named.a"} <= scopes


def test_freezing_a_parameter_is_seen_by_compiled_code():
    net = nn.SequentialCell(Scale(2), Scale(3))
    gradients = ms.jit(lambda x: ms.grad(net, None, net.trainable_params())(x))
    assert len(gradients(Tensor(1.0))) == 2
    net[0].by.requires_grad = False
    assert len(gradients(Tensor(1.0))) == 1


def test_set_train_reaches_inside_and_recompiles(mode):
    net, x = nn.SequentialCell(nn.SequentialCell(nn.Dropout(p=0.75))), Tensor(np.ones(2000, np.float32))
    assert net(x).sum() == 2000
    first, second = net.set_train()(x).asnumpy(), net(x).asnumpy()
    assert set(first) == {0, 4} and 0.2 < first.mean() / 4 < 0.3 and (first != second).any()
    assert (net.set_train(False)(x) == 1).all()


def test_to_float_computes_in_that_type_and_keeps_the_parameters(mode):
    net = nn.SequentialCell(nn.Dense(2, 2, "ones", "zeros"), Scale(1 / 3)).to_float(ms.float16)
    x = Tensor([[1.0, 2.0]])
    assert net(x).dtype == ms.float16 and net(x)[0, 0] == np.float16(3) * np.float16(1 / 3)
    assert {g.dtype for g in ms.grad(net, None, net.trainable_params())(x)} == {ms.float32}
    assert "cast" in ops_of(net.compile(x).graph)
    net[1].to_float(ms.float32)
    assert net(x).dtype == ms.float32
    with pytest.raises(ValueError, match="dst_type"):
        net.to_float(ms.int32)


def test_to_float_reaches_a_jitted_construct():
    class Jitted(Scale):
        @ms.jit
        def construct(self):
            return self.by * 2

    net = Jitted(1)
    assert [net().dtype, net.to_float(ms.float16)().dtype] == [ms.float32, ms.float16]


def test_forward_hooks(mode, capsys):
    net, x = nn.SequentialCell(Scale(2)), Tensor(1.0)
    assert net(x) == 2
    before = net[0].register_forward_pre_hook(lambda cell, inputs: inputs[0] + 10)
    net[0].register_forward_hook(lambda cell, inputs, output: output + inputs[0] * cell.by)
    net.register_forward_hook(lambda cell, inputs, output: print("out", output))
    assert [net(x), net(x), ms.grad(net)(x)] == [44, 44, 4]
    assert capsys.readouterr().out == "out 44.0\n" * 3
    before.remove()
    assert net(x) == 4


def test_forward_hooks_with_keywords_and_a_list_outside(mode):
    net, seen = Scale(2), []
    net.register_forward_pre_hook(lambda cell, args, kwargs: (args, {"x": kwargs["x"] + 1}), with_kwargs=True)
    net.register_forward_hook(lambda cell, args, kwargs, output: seen.append(output), with_kwargs=True)
    assert [net(x=Tensor(1.0)), net(x=Tensor(2.0))] == seen == [4, 6]


def test_backward_hooks(mode, capsys):
    net, x = nn.SequentialCell(Scale(2), Scale(3), Scale(5)), Tensor(7.0)
    handle = net[1].register_backward_hook(
        lambda cell, of_inputs, of_outputs: (of_inputs[0] + of_outputs[0],)
    )
    assert ms.grad(net)(x) == (15 + 5) * 2
    handle.remove()
    net[1].register_backward_pre_hook(lambda cell, of_outputs: (of_outputs[0] * 10,))
    net[0].register_backward_hook(lambda cell, of_inputs, of_outputs: print(of_inputs[0], of_outputs[0]))
    for _ in range(2):
        assert [g.item() for g in ms.grad(net, None, net.trainable_params())(x)] == [1050, 700, 42]
    assert capsys.readouterr().out == "300.0 150.0\n" * 2


def test_a_missing_name_says_what_is_nearest():
    with pytest.raises(AttributeError, match="Conv4d.*Conv[123]d"):
        nn.Conv4d  # noqa: B018
    with pytest.raises(AttributeError, match="only part of MindSpore's API$"):
        ms.quantization  # noqa: B018
    with pytest.raises(AttributeError, match="Gradients come from `msnb.grad`"):
        Tensor(1.0).backward()
