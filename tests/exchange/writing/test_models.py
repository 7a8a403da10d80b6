"""Whole programs: onnxruntime gives what they give eagerly."""

import numpy as np
import pytest
from exchange.runtime import Exported, checked

import msnb as ms
from msnb import nn, ops


def normal(*shape):
    return ms.Tensor(np.random.default_rng(sum(shape)).standard_normal(shape, np.float32))


def with_random_weights(net):
    for number, parameter in enumerate(net.get_parameters()):
        parameter.set_data(
            ms.Tensor(np.random.default_rng(number).uniform(0.2, 1, parameter.shape), ms.float32)
        )
    return net


class Small(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 3, has_bias=True), nn.BatchNorm2d(4)
        self.pool, self.drop, self.head = nn.MaxPool2d(2, 2), nn.Dropout(p=0.5), nn.Dense(4, 2)

    def construct(self, image):
        x = self.pool(ops.relu(self.norm(self.conv(image))))
        return self.head(self.drop(ops.adaptive_avg_pool2d(x, 1).flatten(start_dim=1)))


def test_a_model_is_its_layers_by_their_names(tmp_path):
    exported = checked(tmp_path, with_random_weights(Small()), normal(2, 3, 6, 6))
    layers = ["Conv", "BatchNormalization", "Relu", "MaxPool", "GlobalAveragePool", "Reshape", "Gemm"]
    graph = exported.model.graph
    assert exported.operators == layers
    assert graph.node[0].name.startswith("/Small/conv/Conv")
    assert {"conv.weight", "norm.moving_mean", "head.bias"} <= {each.name for each in graph.initializer}
    assert [each.name for each in (*graph.input, *graph.output)] == ["image", "output"]


def test_unknown_sizes_stay_unknown(tmp_path):
    net = with_random_weights(Small())
    exported = Exported(tmp_path, net, ms.Tensor(shape=[None, 3, None, None], dtype=ms.float32))
    exported.agrees(net, normal(1, 3, 4, 8))
    exported.agrees(net, normal(5, 3, 7, 6))


LABELS, GAMMA, GRID = ms.Tensor([2, -100, 0], ms.int32), normal(5), normal(1, 3, 3, 2)
LAYERS = {
    "LayerNormalization": (lambda: nn.LayerNorm((5,)), (2, 3, 5)),
    "GroupNormalization": (lambda: nn.GroupNorm(2, 4), (2, 4, 3, 3)),
    "RMSNormalization": (lambda: lambda x: ops.rms_norm(x, GAMMA)[0], (2, 3, 5)),
    "LRN": (lambda: lambda x: ops.lrn(x, 1, 2.0, 0.3, 0.75), (2, 5, 3, 3)),
    "AveragePool": (lambda: nn.AvgPool2d(3, 2, "same"), (1, 2, 6, 7)),
    "MaxPool": (lambda: nn.MaxPool3d(2, 1, "pad", 1), (1, 2, 3, 4, 5)),
    "Conv": (lambda: nn.Conv3d(2, 4, 2, (1, 2, 1), dilation=(1, 1, 2)), (1, 2, 4, 5, 6)),
    "ConvTranspose": (lambda: nn.Conv2dTranspose(4, 6, 3, 2, group=2, has_bias=True), (2, 4, 3, 4)),
    "GridSample": (
        lambda: lambda x: ops.grid_sample(x, GRID, padding_mode="border"),
        (1, 2, 4, 5),
    ),
    "SoftmaxCrossEntropyLoss": (lambda: lambda x: ops.cross_entropy(x, LABELS), (3, 4)),
    "NegativeLogLikelihoodLoss": (lambda: lambda x: ops.nll_loss(x, LABELS, reduction="none"), (3, 4)),
    "Pad": (lambda: lambda x: ops.pad(x, (1, 2, 0, 1), value=3), (2, 3, 4)),
    "Gather": (lambda: lambda x: x[ms.Tensor([1, 0])], (2, 3)),
}


@pytest.mark.parametrize("operator", LAYERS)
def test_a_layer_is_one_operator_and_its_gradient_exports_too(operator, tmp_path):
    make, shape = LAYERS[operator]
    layer = with_random_weights(layer) if isinstance(layer := make(), nn.Cell) else layer
    assert operator in checked(tmp_path, layer, normal(*shape)).operators
    weights = layer.trainable_params() if isinstance(layer, nn.Cell) else []
    gradient = ms.grad(lambda x: ops.sin(layer(x)).sum(), 0, weights or None)
    checked(tmp_path, gradient, normal(*shape), tolerance=1e-3)


def test_norms_whose_squares_overflow_give_nan(tmp_path):
    batch = nn.BatchNorm2d(2)
    batch.moving_variance.set_data(ops.full((2,), np.inf))
    layers = batch, nn.LayerNorm((2,)), nn.GroupNorm(1, 2), nn.InstanceNorm2d(2), nn.LRN(1)

    def normalized(x):
        return *(layer(x) for layer in layers), ops.rms_norm(x, ops.ones(2))[0]

    x = normal(1, 2, 2, 2) * 1e25
    assert np.isnan(Exported(tmp_path, normalized, x)(x)).all()


def test_norms_do_not_cancel(tmp_path):
    x = normal(1, 4, 4, 4) + 3000
    deviations = x.asnumpy().astype(float) - x.asnumpy().astype(float).mean()
    [actual] = Exported(tmp_path, nn.GroupNorm(1, 4), x)(x)
    np.testing.assert_allclose(actual, deviations / deviations.std(), atol=2e-3)
    x = np.float32([1e5, 1, 1, 1, 1]).reshape(1, 5, 1, 1)
    [actual] = Exported(tmp_path, nn.LRN(1), ms.Tensor(x))(x)
    np.testing.assert_allclose(actual.ravel()[2:], [4**-0.5, 4**-0.5, 3**-0.5], rtol=1e-6)


def test_a_layer_that_onnx_would_take_otherwise_is_spelled_out(tmp_path):
    def pooled(x):
        return ops.avg_pool2d(x, 3, 2, 1, ceil_mode=True), ops.adaptive_avg_pool2d(x, 4)

    assert "AveragePool" not in checked(tmp_path, pooled, normal(1, 2, 6, 6)).operators


def test_a_transformer_with_a_query_that_may_see_no_key(tmp_path):
    ms.set_seed(0)
    net = nn.Transformer(8, 2, 1, 1, 16, batch_first=True)
    hidden = ms.Tensor([[False, False, True, True], [True] * 4])

    def call(source, target):
        causal = ops.ones((3, 3), ms.bool_).triu(1)
        return net(source, target, tgt_mask=causal, src_key_padding_mask=hidden)

    assert checked(tmp_path, call, normal(2, 4, 8), normal(2, 3, 8)).operators.count("Attention") == 3


def test_a_masked_row_of_a_softmax_is_no_nan(tmp_path):
    x = ms.Tensor([[-np.inf, -np.inf], [0, -np.inf]], ms.float32)
    [weights, logs] = Exported(tmp_path, lambda x: (ops.softmax(x), ops.log_softmax(x)), x)(x)
    assert (weights.tolist(), logs.tolist()) == ([[0, 0], [1, 0]], x.tolist())


def grow(x, w):
    y, passes = x, 0
    while y.sum() < 100:
        if y[0] > 3:
            y = ops.sin(y) + y * w
        else:
            for _ in range(y[1].astype(ms.int32)):
                y = y * w
                if y[1] > 30:
                    break
        passes += 1
    return y.sum() / (passes + 1)


@pytest.mark.parametrize("function", [grow, ms.value_and_grad(grow, (0, 1))], ids=["value", "gradient"])
def test_one_file_serves_every_path_through_loops_and_branches(function, tmp_path):
    exported = Exported(tmp_path, function, ms.Tensor([1.0, 2.0]), ms.Tensor(2.0))
    assert "Loop" in exported.operators
    for x, w in [([1.0, 2.0], 2.0), ([0.1, 1.5], 1.7), ([5.0, 1.0], 3.0), ([90.0, 20.0], 2.0)]:
        exported.agrees(function, ms.Tensor(x), ms.Tensor(w))


def test_the_gradient_of_a_loop_agrees_with_calculus(tmp_path):
    def power(x, n):
        y = ops.ones_like(x)
        for _ in range(n):
            y = y * x
        return y

    slope = Exported(tmp_path, ms.grad(power), ms.Tensor(1.0, ms.float64), ms.Tensor(1))
    assert [slope(1.5, n)[0] for n in range(5)] == [n * 1.5 ** (n - 1) for n in range(5)]


def test_a_loop_whose_tensor_grows_and_its_gradient(tmp_path):
    def doubled(x):
        while x.sum() < 40:
            x = ops.concat([x, x * x])
        return (x * x).sum()

    checked(tmp_path, ms.value_and_grad(doubled), ms.Tensor([1.2, 1.1]))


def test_dropout_in_training_draws_anew(tmp_path):
    x = ops.ones(4000)
    exported = Exported(tmp_path, nn.Dropout(p=0.25).set_train(), x)
    [first], [second] = exported(x), exported(x)
    assert set(first.round(3).tolist()) == {0, np.float32(1.333).item()} and (first != second).any()
    assert abs((first == 0).mean() - 0.25) < 0.05


def test_the_gradient_of_a_sparse_lookup_is_dense(tmp_path):
    table = with_random_weights(nn.EmbeddingLookup(5, 2, sparse=True))
    checked(
        tmp_path,
        ms.grad(lambda ids: (table(ids) ** 2).sum(), None, table.trainable_params()),
        ms.Tensor([1, 3, 1]),
    )


def test_results_come_in_the_order_of_the_call(tmp_path):
    kept = {}

    def several(pair, scale):
        kept["last"] = pair[0] * 7
        return {"b": pair[1] * scale, "a": (pair[0], pair[0]), "n": int(pair[0].sum())}

    pair = ms.Tensor([1.0, 2.0]), ms.Tensor(3.0)
    results = Exported(tmp_path, several, pair, 2)(*pair)
    assert [each.tolist() for each in results] == [6, [1, 2], [1, 2], 3]


def test_a_list_that_grows_and_its_gradient(tmp_path):
    def trail(x):
        points = [x]
        while points[-1].sum() < 20:
            points.append(points[-1] * points[0] + 1)
        return (ops.stack(points) ** 2).sum() + ops.concat(points)[-3]

    both = ms.value_and_grad(trail)
    exported = Exported(tmp_path, both, ms.Tensor([1.0, 2.0]))
    for x in [1.2, 1.1], [3.0, 4.0]:
        exported.agrees(both, ms.Tensor(x))
