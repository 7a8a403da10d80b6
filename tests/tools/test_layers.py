"""`msnb.layers`: what it counts, what it measures, and what it makes of that."""

import json

import numpy as np
import pytest
from real_models import GPT, ResNet18, mlp, noise, tokens

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.backends.statistics import Statistics


def with_loss(net):
    return lambda x: (net(x) ** 2).mean()


def kinds(layers):
    return [(finding.kind, finding.layer.removeprefix("SequentialCell.")) for finding in layers.findings]


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, 0.0, batch_first=True), 2)


# From PyTorch 2.13 for the same models: `numel` of `parameters()`, and FlopCounterMode forward and backward.
@pytest.mark.parametrize(
    ("model", "x", "expected"),
    [
        (ResNet18, noise(1, 3, 32, 32), (11_689_512, 75_046_912, 145_276_928)),
        (GPT, tokens(2, 16), (156_224, 10_428_416, 20_856_832)),
        (encoder, noise(2, 10, 32), (17_088, 706_560, 1_290_240)),
    ],
)
def test_parameters_and_flops_are_pytorchs(model, x, expected):
    net = model()
    layers = ms.layers(lambda x: ops.sin(net(x)).mean(), x)
    assert (layers.parameters, layers.flops, layers.backward_flops) == expected
    assert (layers[0].parameters, layers[0].flops, layers[0].backward_flops) == expected
    assert not layers.findings


def test_the_rows_are_the_tree_of_calls(mode):
    layers = ms.layers(ResNet18(width=4), noise(2, 3, 32, 32))
    block = [row for row in layers if row.is_inside(layers["blocks.0"])]
    assert [row.name for row in block] == ["conv1", "bn1", "relu", "conv2", "bn2", "down", "relu#2"]
    assert {(row.shape, row.depth) for row in block} == {((2, 4, 8, 8), 3)}
    assert (block[5].class_name, block[5].seconds) == ("Identity", 0)
    assert (block[1].parameters, block[1].untrainable) == (8, 8)
    assert (layers["fc"].flops, layers["fc"].other_flops) == (2 * 2 * 32 * 1000, 2 * 1000)
    assert layers[0].seconds > layers["blocks"].seconds > layers["blocks.0"].seconds > 0
    assert all(row.gradient is None for row in layers) and "give a call whose result is a loss" in repr(
        layers
    )
    assert json.loads(json.dumps(layers.to_dicts()))[-1]["shapes"] == [[2, 1000]]
    with pytest.raises(KeyError, match="8 layers have a path that ends in 'conv1'"):
        layers["conv1"]


def test_statistics_are_those_of_calculus():
    net, x = nn.SequentialCell(nn.Dense(3, 4), nn.Tanh(), nn.Dense(4, 2)), noise(5, 3) * 6
    w1, b1, w2, b2 = (each.asnumpy().astype(float) for each in net.trainable_params())
    h = np.tanh(z := x.asnumpy() @ w1.T + b1)
    d_y = 2 * (y := h @ w2.T + b2) / y.size
    d_z = (d_h := d_y @ w2) * (1 - h * h)
    rows = ms.layers(with_loss(net), x)[1:]
    found = [(row.mean, row.std, row.gradient_norm) for row in rows]
    expected = [(a.mean(), a.std(), np.linalg.norm(g)) for a, g in [(z, d_z), (h, d_h), (y, d_y)]]
    assert np.allclose(found, expected, rtol=1e-4, atol=1e-6)
    by_weights = np.hypot(np.linalg.norm(d_z.T @ x.asnumpy()), np.linalg.norm(d_z.sum(0)))
    assert rows[0].weight_gradient == pytest.approx(by_weights, 1e-4)
    assert rows[1].saturated == np.mean(1 - h * h < 0.04)


def test_a_layer_is_charged_with_what_its_backward_pass_needs():
    net = nn.SequentialCell(nn.Dense(8, 64), nn.ReLU(), nn.Dense(64, 32), nn.Dense(32, 1))
    # The input is the caller's, ReLU's result serves the next layer too, and the last needs its own input.
    assert [row.saved_bytes for row in ms.layers(net, noise(10, 8))] == [3840, 0, 2560, 0, 1280]


def test_a_vanishing_and_an_exploding_gradient_are_found():
    ms.set_seed(0)
    layers = ms.layers(with_loss(mlp(nn.Sigmoid, 20)), noise(32, 16))
    [(kind, last)] = kinds(layers)
    norms = [row.gradient_norm for row in layers[1:]]
    assert kind == "vanishing" and norms[int(last)] < norms[-1] / 1000 <= norms[int(last) + 1]
    assert "The gradient vanishes" in repr(layers)
    steep = mlp(nn.Identity, 10, weight_init=ms.nn.initializers.Normal(1.0))
    assert kinds(ms.layers(with_loss(steep), noise(32, 16)))[0][0] == "exploding"


@pytest.mark.parametrize("activation", [nn.ReLU, nn.ReLU6])
def test_dead_units_are_found(activation):
    ms.set_seed(0)
    net = mlp(activation, 3)
    assert kinds(ms.layers(with_loss(net), noise(32, 16))) == []
    net[2].bias.set_data(Tensor([-9.0] * 14 + [2.0] * 2))
    layers = ms.layers(with_loss(net), noise(32, 16))
    assert kinds(layers) == [("dead", "3")] and layers["3"].dead == 14 / 16


def test_an_activation_that_is_a_function_counts_for_the_layer_before_it():
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.c = (
                nn.Dense(4, 4, bias_init=50.0),
                nn.Dense(4, 4),
                nn.Dense(4, 4, bias_init=-99.0),
            )

        def construct(self, x):
            return ops.relu(self.c(ops.silu(self.b(ops.tanh(self.a(x))))))

    layers = ms.layers(Net(), noise(16, 4))
    assert [(row.dead, row.saturated) for row in layers] == [(None, None), (None, 1), (None, None), (1, None)]


def test_a_cut_and_a_nan_are_placed():
    net = mlp(nn.Tanh, 2)
    cut = ms.layers(lambda x: net[2](ops.stop_gradient(net[0](x))).sum(), noise(4, 16))
    assert kinds(cut) == [("no gradient", "Dense")] and cut[1].path == "Dense#2"
    net[2].bias.set_data(float("nan"))
    assert kinds(ms.layers(with_loss(net), noise(4, 16))) == [("not finite", "2")]


def test_a_training_step_has_its_own_gradients_and_changes_nothing(capsys):
    net, x = (
        nn.SequentialCell(nn.Dense(16, 4), nn.Dropout(p=0.5), nn.BatchNorm1d(4)).set_train(),
        noise(8, 16),
    )
    optimizer, loss = nn.Adam(net.trainable_params()), lambda x: (net(x) ** 3).mean()

    def step(x):
        value, gradients = ms.value_and_grad(loss, None, optimizer.parameters)(x)
        optimizer(gradients)
        print("stepped")
        return value

    before = [each.tolist() for each in net.get_parameters()]
    stepped, plain = ms.layers(step, x), ms.layers(loss, x)
    assert [row.gradient_norm for row in stepped[:4]] == pytest.approx([row.gradient_norm for row in plain])
    assert (stepped["Adam"].parameters, stepped["Adam"].weight_gradient) == (0, None)
    assert stepped.parameters == 16 * 4 + 4 + 8 and [each.tolist() for each in net.get_parameters()] == before
    assert capsys.readouterr().out == "stepped\n"


def test_a_layer_in_a_loop_counts_for_every_pass_and_one_in_the_other_arm_for_none():
    cell, unused = nn.Dense(4, 4, has_bias=False, weight_init=Tensor(np.eye(4) * 2, ms.float32)), nn.ReLU()

    def grow(x):
        while x.sum() < 100:
            x = cell(x)
        return (x if x.sum() > 0 else unused(x)).sum()

    row, other = ms.layers(grow, ops.ones((1, 4)))
    assert (row.flops, row.mean, row.parameters) == (5 * 32, np.mean([2, 4, 8, 16, 32]), 16)
    assert row.gradient_norm == pytest.approx(np.linalg.norm([[1, 2, 4, 8, 16]] * 4))
    assert (other.shape, other.seconds) == (None, 0)


def test_a_program_with_no_cells_has_its_functions_as_layers():
    w = Parameter(np.ones((3, 3), np.float32), "w")

    def layer(x):
        return np.tanh(x @ w)

    def model(x):
        return layer(layer(x)).sum(), "more"

    layers = ms.layers(model, noise(2, 3))
    assert [(row.path, row.flops) for row in layers] == [
        ("model", 72),
        ("model.layer", 36),
        ("model.layer#2", 36),
    ]
    assert layers["layer#2"].gradient_norm == pytest.approx(6**0.5)


def test_calls_with_no_gradient_or_under_vmap():
    layers = ms.layers(nn.Flatten(), Tensor(np.ones((2, 3, 4), np.float32), const_arg=True))
    assert "It has no backward pass" in repr(layers)
    row = ms.layers(ms.vmap(nn.Dense(3, 2)), noise(5, 4, 3))[0]
    assert (row.shape, row.flops) == ((5, 4, 2), 2 * 5 * 4 * 3 * 2)


def test_statistics_keep_their_digits_and_count_what_is_not_finite():
    array = 1e6 + np.random.default_rng(0).standard_normal(200_000)
    found = Statistics.of(np.broadcast_to(np.append(array, [np.nan, np.inf]), (3, 200_002)))
    assert (found.count, found.nans, found.infinities, found.max) == (600_000, 3, 3, array.max())
    assert (found.mean, found.std) == pytest.approx((array.mean(), array.std()), 1e-9)
