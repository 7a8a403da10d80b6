"""`msnb.compare`: it finds a planted difference, and none between programs that only look different."""

import copy

import numpy as np
import pytest
from real_models import GPT, ResNet18, mlp, noise, tokens

import msnb as ms
from msnb import Parameter, Tensor, nn, ops


@pytest.fixture(scope="module")
def gpt():
    ms.set_seed(0)
    return GPT()


def test_a_transposed_weight_in_block_7_of_12(gpt):
    other = copy.deepcopy(gpt)
    weight = other.blocks[7].proj.weight
    weight.set_data(weight.T.copy())
    found = ms.compare(gpt, other, tokens(2, 16))
    assert (found.ok, found.what, found.layer) == (False, "values", "GPT.blocks.7.proj")
    assert "`blocks.7.proj.weight` of b is the transpose of that of a" in repr(found)
    assert found.first.source.text.startswith("self.proj(")


def test_one_wrong_element_in_a_part_of_a_fused_layer(gpt):
    other = copy.deepcopy(gpt)
    other.blocks[3].qkv.bias[-1] += 1  # of the values, so the queries and keys that follow still agree
    found = ms.compare(gpt, other, tokens(8, 16))
    assert found.layer == "GPT.blocks.3.qkv" and "`blocks.3.qkv.bias` of b differs" in found.cause


def test_copies_agree_and_stay_as_they_were():
    net = nn.SequentialCell(nn.Dropout(p=0.5), ResNet18(2)).set_train()
    before = [each.tolist() for each in net.get_parameters()]
    found = ms.compare(net, copy.deepcopy(net), noise(4, 3, 32, 32))
    assert found and repr(found) == "The values and the gradients agree."
    assert [each.tolist() for each in net.get_parameters()] == before


def by_hand(net, epsilon=1e-5, squash=np.tanh):
    """The same weights, kept as NumPy users keep them, and another way to each result."""
    w1, b1, _, _, w2, b2 = (
        Parameter(each.T.copy(), f"p{n}") for n, each in enumerate(net.trainable_params())
    )

    def model(x):
        h = b1 + x @ w1
        centred = h - h.mean(-1, keepdims=True)
        h = centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + epsilon)
        h = squash(h)
        e = np.exp(h @ w2 + b2)
        return e / e.sum(-1, keepdims=True)

    return model


def test_a_port_that_is_written_differently():
    ms.set_seed(0)
    net = nn.SequentialCell(
        nn.Dense(5, 8), nn.LayerNorm((8,), epsilon=1e-5), nn.Tanh(), nn.Dense(8, 3), nn.Softmax()
    )
    same = ms.compare(net, by_hand(net), noise(6, 5))
    assert same.ok and "Only `a` trains a Parameter like `1.gamma` and `1.beta`" in repr(same)
    found = ms.compare(net, by_hand(net, squash=np.sin), noise(6, 5))
    assert (found.a.layer, found.b.source.text) == ("SequentialCell.2", "squash(h)")
    found = ms.compare(net, by_hand(net, epsilon=0.1), noise(6, 5))
    assert found.a.layer == "SequentialCell.1" and "epsilon" in found.b.source.text


def test_a_layer_that_one_lacks():
    net = mlp(nn.ReLU, 3)
    other = copy.deepcopy(net)
    other[3] = nn.Identity()
    assert [ms.compare(*pair, noise(4, 16)).layer for pair in [(net, other), (other, net)]] == [
        "SequentialCell.3"
    ] * 2
    found = ms.compare(net, lambda x: ops.sqrt(net(x)), noise(4, 16))
    assert found.a is None and found.b.source.text == "ops.sqrt(net(x))"


def test_gradients_that_part_where_values_agree():
    class Bad(nn.Tanh):
        def bprop(self, x, out, dout):
            return (dout * (1 - out),)

    net = nn.SequentialCell(mlp(nn.Tanh, 3), nn.Softmax())
    other = copy.deepcopy(net)
    other[0][3] = Bad()
    found = ms.compare(net, other, noise(4, 16))
    assert (found.what, found.layer) == ("gradients", "SequentialCell.0.3")
    assert "the gradient of `tanh`" in str(found.a) and len(found.differences) == 5  # x, and two Dense layers
    found = ms.compare(lambda x: ops.sin(x) * x, lambda x: ops.stop_gradient(ops.sin(x)) * x, noise(3))
    assert found.what == "gradients" and "The gradient by argument 0 differs" in repr(found)


def test_the_pass_of_a_loop_is_named():
    def fall(limit):
        def run(x):
            while x < 50:
                x = x + ops.minimum(x, limit) / 4
            return x

        return run

    found = ms.compare(fall(100.0), fall(10.0), Tensor(1.0))  # 1.25 ** 11 is the first power above 10
    assert "`minimum`, in iteration 12 of the loop" in str(found.b)


def test_steps_are_compared_by_what_they_write():
    def stepper(rate):
        w = Parameter([1.0, 2.0], "w")
        return lambda x: (ops.assign_sub(w, rate * x), x.sum())[1]

    assert ms.compare(stepper(0.1), stepper(0.1), noise(2)).ok
    assert "The new value of `w` differs" in repr(ms.compare(stepper(0.1), stepper(0.2), noise(2)))


@pytest.mark.parametrize(
    ("a", "b", "text"),
    [
        (lambda x: x * 2, lambda x: (x * 2, x), "`a` gives 1 results, and `b` 2"),
        (lambda x: x * 2, lambda x: x[:2] * 2, "shape [3] in a, and [2] in b"),
        (lambda x: x, lambda x: x + 1, "differs by up to 1,"),
        (lambda x: x.argmax(), lambda x: x.argmin(), "differs in 1 of 1 elements"),
        (lambda x: {"y": ops.sqrt(x), "n": 1}, lambda x: {"y": ops.sqrt(x), "n": 2}, "Result 1 differs"),
        (ops.abs, lambda x: ops.sqrt(x) ** 2, "has a NaN or an infinity in one"),
        (
            lambda x: (ops.sqrt(x), "same", x.argmax()),
            lambda x: (x**0.5, "same", x.argmax()),
            "gradients agree",
        ),
    ],
)
def test_results_of_all_kinds(a, b, text):
    assert text in repr(ms.compare(a, b, Tensor([1.0, -2.0, 3.0])))


def test_the_tolerance_and_bad_arguments():
    a, b, x = lambda x: x * 1.001, lambda x: x * 1.0, noise(3)
    assert not ms.compare(a, b, x) and ms.compare(a, b, x, tolerance=0.01) and ms.compare(a, b, x.half())
    with pytest.raises(ValueError, match="`tolerance` must be a number"):
        ms.compare(a, b, x, tolerance=-1)
    with pytest.raises(TypeError, match="expected a function"):
        ms.compare(a, x)


def test_mixed_precision_is_held_to_its_narrowest_float_and_an_argument_may_hold_constants():
    net = mlp(nn.Tanh, 2)
    assert ms.compare(net, copy.deepcopy(net).to_float(ms.float16), noise(32, 16)).ok
    batch = {"x": noise(3), "scale": 3, "labels": tokens(2)}
    assert ms.compare(lambda d: d["x"] * d["scale"], lambda d: d["scale"] * d["x"], batch).ok
