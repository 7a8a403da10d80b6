"""What the comparison with the peers cannot show: graphs, unknown sizes, and errors."""

import numpy as np
import pytest
from helpers import ops_of

import msnb as ms
from msnb import RowTensor, Tensor, nn


def rand(*shape):
    return Tensor(np.random.default_rng(len(shape)).normal(size=shape), ms.float32)


@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
def test_time_stays_a_loop_in_the_graph(layer):
    net = layer(2, 3)

    def graph(steps):
        return ops_of(ms.explain(ms.grad(lambda x: net(x)[0]), rand(steps, 1, 2)).graph)

    assert "loop" in graph(20) and len(graph(20)) == len(graph(60))
    assert len(graph(400)) == len(graph(2000))


@pytest.mark.parametrize(
    "make, shape",
    [
        (lambda: nn.LSTM(3, 2, bidirectional=True), (None, None, 3)),
        (lambda: nn.TransformerEncoderLayer(4, 2, 5), (None, None, 4)),
        (lambda: nn.Pad(((1, 0), (1, 2)), "REFLECT"), (None, None)),
        (
            lambda: nn.SequentialCell(
                nn.Conv2d(1, 2, 3),
                nn.BatchNorm2d(2).set_train(),
                nn.MaxPool2d(2, 2),
                nn.Flatten(),
                nn.Dense(8, 2),
            ),
            (None, 1, 4, 4),
        ),
    ],
)
def test_one_graph_serves_every_size(make, shape):
    net = make()
    inputs = [rand(*(size if each is None else each for each in shape)) for size in (3, 5)]
    expected = [net(x)[0].asnumpy() for x in inputs]
    ms.set_context(mode=ms.GRAPH_MODE)
    net.set_inputs(Tensor(shape=shape, dtype=ms.float32))
    for x, wanted in zip(inputs, expected):
        np.testing.assert_allclose(net(x)[0].asnumpy(), wanted, atol=1e-5)
    assert ms.cache_info(net).compilations == 1


def test_running_statistics_are_effects_that_a_gradient_applies_once(mode):
    norm, x = nn.BatchNorm1d(1).set_train(), Tensor([[1.0], [5.0]])
    ms.grad(norm)(x)
    assert (norm.moving_mean.item(), norm.moving_variance.item()) == pytest.approx((0.1 * 3, 0.9 + 0.1 * 8))
    assert ops_of(norm.compile(x).graph).count("Assign") == 2
    assert "Assign" not in ops_of(norm.set_train(False).compile(x).graph)


def test_channels_last(mode):
    x = rand(2, 3, 4, 5)
    for make in (
        lambda layout: nn.BatchNorm2d(3, data_format=layout).set_train(),
        lambda layout: nn.MaxPool2d(2, 2, data_format=layout),
        lambda layout: nn.AvgPool2d(2, 1, data_format=layout),
        lambda layout: nn.Conv2d(3, 2, 2, weight_init="ones", data_format=layout),
    ):
        last = make("NHWC")(x.transpose(0, 2, 3, 1))
        np.testing.assert_allclose(last.transpose(0, 3, 1, 2).asnumpy(), make("NCHW")(x).asnumpy(), atol=1e-5)


def test_a_lookup_has_a_sparse_gradient(mode):
    table = nn.EmbeddingLookup(1000, 2)
    [gradient] = ms.grad(table, None, table.trainable_params())(Tensor([[7, 3]]))
    assert isinstance(gradient, RowTensor) and gradient.indices.tolist() == [7, 3]


def test_max_norm_shortens_only_long_rows(mode):
    table = nn.EmbeddingLookup(2, 2, Tensor([[3.0, 4.0], [0.3, 0.4]]), max_norm=1.0)
    rows, [gradient] = ms.value_and_grad(table, None, table.trainable_params())(Tensor([[0, 1]]))
    np.testing.assert_allclose(rows.asnumpy(), [[[0.6, 0.8], [0.3, 0.4]]], rtol=1e-6)
    # The gradient of sum(v) / |v| is 1 / |v| - v * sum(v) / |v|**3.
    np.testing.assert_allclose(gradient.to_dense().asnumpy(), [[0.032, -0.024], [1, 1]], rtol=1e-5)


def test_dropout_drops_whole_channels(mode):
    for layer, shape in (nn.Dropout1d, (20, 10, 3)), (nn.Dropout2d, (20, 10, 3, 2)):
        channels = layer(0.5).set_train()(Tensor(np.ones(shape))).asnumpy().reshape(200, -1)
        assert set(channels.min(1)) == {0, 2} and (channels.min(1) == channels.max(1)).all()


def test_compiled_code_makes_layers_but_no_parameters():
    def without(x):
        return nn.SequentialCell(nn.Flatten(), nn.LeakyReLU(0.5), nn.Dropout(p=0.5))(x)

    assert ms.jit(without)(Tensor([[[-2.0], [2.0]]])).tolist() == [[-1, 2]]
    with pytest.raises(TypeError, match="cannot make a Parameter"):
        ms.jit(lambda x: nn.Dense(2, 2)(x))(rand(1, 2))


@pytest.mark.parametrize("shape", [(5,), (2, 3, 5), (2, 1, 3, 5)])
def test_softmax_cross_entropy_is_over_the_last_axis(shape, mode):
    logits, labels = rand(*shape), np.random.default_rng(0).integers(5, size=shape[:-1])
    chances = np.exp(logits.asnumpy()) / np.exp(logits.asnumpy()).sum(-1, keepdims=True)
    one_hot = np.eye(5, dtype=np.float32)[labels]
    for sparse, given in ((True, labels), (False, one_hot)):
        losses, gradient = ms.value_and_grad(nn.SoftmaxCrossEntropyWithLogits(sparse))(logits, Tensor(given))
        np.testing.assert_allclose(losses.asnumpy(), -np.log((chances * one_hot).sum(-1)), rtol=1e-5)
        np.testing.assert_allclose(gradient.asnumpy(), chances - one_hot, atol=1e-6)


@pytest.mark.parametrize("label", [3, -1])
@pytest.mark.parametrize(
    "loss", [nn.CrossEntropyLoss, nn.NLLLoss, lambda: nn.SoftmaxCrossEntropyWithLogits(True)]
)
def test_a_label_out_of_range(loss, label, mode):
    for function in (loss(), ms.grad(loss())):
        with pytest.raises(ValueError, match=f"label {label} is out of range.*less than 3"):
            function(rand(2, 3), Tensor([0, label]))


def test_a_loss_of_your_own(mode):
    class Cubes(nn.LossBase):
        def construct(self, x):
            return self.get_loss(x**3, 2.0)

    assert [Cubes(how)(Tensor([1.0, 2.0])).tolist() for how in ("mean", "sum", "none")] == [9, 18, [2, 16]]


@pytest.mark.parametrize(
    "call, error, message",
    [
        (
            lambda: nn.Dense(3, 2)(rand(4, 5)),
            ValueError,
            r"size 3 at its last axis, not one of shape \(4, 5\)",
        ),
        (lambda: nn.SequentialCell(nn.ReLU(), nn.Dense(3, 2))(rand(5)), ValueError, "the Dense `1` takes"),
        (lambda: nn.Conv2d(3, 2, 3)(rand(3, 8, 8)), ValueError, "4 axes"),
        (lambda: nn.Conv2d(3, 2, 3)(rand(1, 8, 8, 3)), ValueError, "size 3 at axis 1"),
        (lambda: nn.BatchNorm2d(3)(rand(2, 3)), ValueError, "4 axes"),
        (lambda: nn.LayerNorm((2, 3))(rand(4, 2, 3)), ValueError, "begin_params_axis"),
        (lambda: nn.Embedding(3, 2)(Tensor([0, -1])), IndexError, "id -1 is out of range"),
        (lambda: nn.EmbeddingLookup(3, 2)(Tensor([3])), IndexError, "id 3 is out of range"),
        (lambda: nn.Embedding(3, 2)(Tensor([1.0])), TypeError, "must be an integer"),
        (lambda: nn.LSTM(3, 2)(rand(4, 1, 3), rand(1, 1, 2)), TypeError, r"tuple \(h, c\)"),
        (lambda: nn.GRU(3, 2)(rand(4, 5, 3), rand(1, 1, 2)), ValueError, r"shape \(1, 5, 2\)"),
        (lambda: nn.TransformerEncoderLayer(4, 2, 4)(rand(3, 1, 4), rand(1, 3)), ValueError, "attn_mask"),
        (
            lambda: nn.SoftmaxCrossEntropyWithLogits()(rand(3, 3), Tensor([0, 1, 2])),
            ValueError,
            "sparse=True",
        ),
        (lambda: nn.Pad(((2, 0),), "REFLECT")(rand(2)), ValueError, "cannot mirror"),
    ],
)
def test_a_wrong_input(call, error, message, mode):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    "make, error, message",
    [
        (lambda: nn.Dense(2.5, 3), TypeError, "`in_channels` must be an int"),
        (lambda: nn.Dense(2, 3, activation="rellu"), ValueError, "'relu'"),
        (lambda: nn.Conv2d(1, 1, 3, padding=1), ValueError, 'pad_mode="pad"'),
        (lambda: nn.Conv2d(3, 4, 3, group=2), ValueError, "divisible"),
        (lambda: nn.MaxPool2d(2, 2, ceil_mode=True), ValueError, 'pad_mode="pad"'),
        (lambda: nn.Dropout(0.0), ValueError, "keep_prob"),
        (lambda: nn.Dropout(0.4, 0.5), ValueError, "not both"),
        (lambda: nn.MultiheadAttention(5, 2), ValueError, "divisible"),
        (lambda: nn.MSELoss("average"), ValueError, "`reduction` must be one of"),
    ],
)
def test_a_wrong_setting(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_a_subclass_can_call_its_layers_operators(mode):
    class Doubling(nn.Conv2d):
        def construct(self, x):
            return self.bias_add(self.conv2d(x, 2 * self.weight), self.bias) + super().construct(x)

    class ByColumn(nn.LayerNorm):
        def construct(self, x):
            return self.layer_norm(x.T, self.gamma, self.beta)[0].T

    conv, norm = Doubling(1, 1, 3, 2, "pad", 1, 1, 1, True, "ones", "ones"), ByColumn((2,))
    for _ in range(3):
        assert conv(ms.ops.ones((1, 1, 4, 4))).tolist() == [[[[14, 20], [20, 29]]]]
        np.testing.assert_allclose(norm(Tensor([[1.0], [5.0]])).asnumpy(), [[-1], [1]], 1e-6)
    assert ms.cache_info(conv).compilations <= 1
