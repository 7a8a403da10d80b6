"""What a Cell holds: buffers, its state as a dict, and Parameters that change their type."""

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn
from msnb.nn.initializers import Constant


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = self.again = nn.Dense(1, 1, 2.0, has_bias=False)
        self.register_buffer("shift", Tensor([1.0]))
        self.register_buffer("scratch", Tensor([0.0]), persistent=False)
        self.w = Parameter(Tensor([3.0]))

    def construct(self, x):
        return self.first(x) * self.w + self.shift


def test_a_state_dict_has_mindspores_names():
    net = Net()
    assert list(net.state_dict(prefix="net.")) == [
        "net.w",
        "net.shift",
        "net.first.weight",
        "net.again.weight",
    ]
    assert [name for name, _ in net.named_buffers()] == ["shift", "scratch"]
    assert net.get_buffer("shift") is net.shift and net.state_dict()["w"] is net.w
    assert repr(net.load_state_dict(net.state_dict())) == "<All keys matched successfully>"


def test_loading_writes_buffers_and_needs_a_shared_weight_once(mode):
    net, x = Net(), Tensor([[1.0]])
    assert net(x).item() == 7
    result = net.load_state_dict(
        {"shift": np.array([5.0]), "again.weight": [[4.0]], "other": 1}, strict=False
    )
    assert (result.missing_keys, result.unexpected_keys) == (["w"], ["other"])
    assert net(x).item() == 17


def test_extra_state_and_hooks_reach_the_state_dict():
    class Counting(nn.Cell):
        count = 0

        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            self.count = state

    net = nn.SequentialCell(Counting())
    net[0].register_state_dict_pre_hook(lambda cell, prefix, keep_vars: cell.set_extra_state(4))
    net.register_state_dict_post_hook(lambda cell, state, prefix, _: state.update(size=len(state)))
    assert net.state_dict() == {"0._extra_state": 4, "size": 1}
    net.load_state_dict({"0._extra_state": 9})
    assert net[0].count == 9


def test_a_library_can_replace_a_layer_through_cells(mode):
    net, x = Net(), Tensor([[1.0]])
    assert net(x).item() == 7
    net._cells["first"] = nn.Identity()
    assert net(x).item() == 4 and list(net._params) == ["w"]


def test_a_graph_follows_a_change_of_dtype_or_shape():
    w = Parameter(Tensor([1.0]), "w")
    third = ms.jit(lambda: w / 3)
    assert [third().dtype for _ in range(8)] == [ms.float32] * 8
    assert w.set_dtype(ms.float64) is ms.float64
    assert third().item() == 1 / 3
    assert "changed from 'float32[1]' to 'float64[1]'" in ms.cache_info(third).reasons[-1]
    w.set_data(Tensor([3.0, 6.0]), slice_shape=True)
    assert third().tolist() == [1, 2]
    with pytest.raises(TypeError, match="cannot change the dtype"):
        ms.jit(lambda: w.set_dtype(ms.float16))()


def test_to_converts_the_floats(mode):
    net = Net()
    net(Tensor([[1.0]]))
    assert net.to("cpu", dtype=ms.float16)(Tensor([[1.0]], ms.float16)).dtype is ms.float16
    with pytest.raises(ValueError, match="`device`"):
        net.to("Ascend")


def test_a_clone_can_take_an_initializer():
    assert Parameter(Tensor([1.0])).init_data().clone(Constant(4)).tolist() == [4]


def test_a_hook_can_go_first():
    net = nn.Identity()
    net.register_forward_hook(lambda cell, inputs, y: y * 2)
    net.register_forward_hook(lambda cell, inputs, y: y + 1, prepend=True)
    assert net(Tensor(1)).item() == 4


def test_hooks_can_mend_a_state_dict_and_see_what_was_left():
    def renamed(cell, state, prefix, *rest):
        state[f"{prefix}weight"] = state.pop("kernel")

    net, saved, left = nn.SequentialCell(nn.Dense(1, 1)), {"kernel": Tensor([[5.0]])}, []
    net[0].register_load_state_dict_pre_hook(renamed)
    net.register_load_state_dict_post_hook(lambda cell, keys: left.extend(keys.missing_keys))
    net.load_state_dict(saved, strict=False)
    assert (net[0].weight.item(), left, list(saved)) == (5, ["0.bias"], ["kernel"])
