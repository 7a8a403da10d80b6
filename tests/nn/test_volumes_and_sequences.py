"""Layers for volumes and sequences: in float16, at their edges, in loops and with unknown sizes."""

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, nn, ops


def normal(*shape, dtype=ms.float32):
    return Tensor(np.random.default_rng(sum(shape)).normal(size=shape), dtype)


@pytest.mark.parametrize(
    "layer",
    [
        nn.AvgPool3d(4),
        nn.AdaptiveAvgPool3d(1),
        nn.InstanceNorm3d(2),
        nn.LRN(1),
        nn.Upsample((5, 5, 5), mode="trilinear"),
        lambda x: ops.lp_pool2d(x[0], 4, 2),
        lambda x: ops.conv3d_transpose(x, Tensor(np.full((2, 1, 3, 1, 1), 0.01), x.dtype)),
    ],
)
def test_float16_is_computed_in_float32(layer):
    x = 3000 + 100 * normal(1, 2, 4, 4, 4, dtype=ms.float16)
    result = layer(x)
    assert result.dtype is ms.float16
    np.testing.assert_allclose(result.asnumpy(), layer(x.float()).asnumpy(), 1e-3, 1e-3)


def test_power_pooling_neither_overflows_nor_has_nan_at_zero():
    x = Tensor([[[3e30, 4e30, 0, 0]]])
    value, gradient = ms.value_and_grad(lambda x: nn.LPPool1d(2, 2)(x).sum())(x)
    np.testing.assert_allclose([value.item(), *gradient.asnumpy().flat], [5e30, 0.6, 0.8, 0, 0], 1e-6)


def test_unpooling_puts_the_maxima_of_a_volume_back(mode):
    x = normal(2, 2, 4, 2, 6)
    back = nn.MaxUnpool3d(2)(*nn.MaxPool3d(2, 2, return_indices=True)(x)).asnumpy()
    blocks = x.asnumpy().reshape(2, 2, 2, 2, 1, 2, 3, 2)
    expected = np.where(blocks == blocks.max((3, 5, 7), keepdims=True), blocks, 0)
    np.testing.assert_array_equal(back, expected.reshape(x.shape))


def test_one_graph_serves_volumes_of_any_size():
    net = nn.SequentialCell(
        nn.Conv3d(1, 2, 3, 2), nn.InstanceNorm3d(2), nn.Conv3dTranspose(2, 1, 2, 2), nn.AdaptiveMaxPool3d(2)
    )
    net.set_inputs(Tensor(shape=[None, 1, None, None, None], dtype=ms.float32))
    for x in normal(1, 1, 4, 5, 3), normal(2, 1, 7, 3, 4):
        np.testing.assert_allclose(net.compile_and_run(x).asnumpy(), net(x).asnumpy(), 1e-4, 1e-5)


def test_the_gradient_of_a_long_ctc_loss_is_its_derivative(mode):
    """The second target cannot fit its two steps, and `zero_infinity` forgives it."""
    x, step = normal(20, 2, 4, dtype=ms.float64), normal(20, 2, 4, 1, dtype=ms.float64)[..., 0]
    criterion, targets = nn.CTCLoss(zero_infinity=True), Tensor([[1, 1, 3], [2, 2, 0]])

    def loss(x):
        return criterion(x, targets, Tensor([18, 2]), Tensor([3, 2]))

    gradient = ms.grad(loss)(x)
    slope = (loss(x + 1e-6 * step) - loss(x - 1e-6 * step)) / 2e-6
    np.testing.assert_allclose((gradient * step).sum().item(), slope.item(), 1e-6)
    assert not gradient[:, 1].any() and not gradient[18:].any()


def test_the_lstm_operator_is_the_layer_with_its_weights_laid_flat():
    layer, x, h = nn.LSTM(3, 2, 2, bidirectional=True), normal(4, 2, 3), normal(4, 2, 2)
    names = [
        f"{kind}_{side}_l{number}{way}"
        for kind in ("weight", "bias")
        for number in (0, 1)
        for way in ("", "_reverse")
        for side in ("ih", "hh")
    ]
    flat = ops.concat([getattr(layer, name).ravel() for name in names])
    output, state = layer(x, (h, 2 * h))
    for given, expected in zip(ops.LSTM(3, 2, 2, True, True, 0.0)(x, h, 2 * h, flat), (output, *state)):
        np.testing.assert_allclose(given.asnumpy(), expected.asnumpy(), 1e-5, 1e-6)


def test_a_focal_loss_has_a_gradient_where_it_is_sure():
    loss = nn.FocalLoss(gamma=0.5)
    assert ms.grad(loss)(Tensor([[200.0, -np.inf]]), Tensor([[0]])).tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda: nn.Conv3d(1, 1, 3, pad_mode="valid")(ops.ones((1, 1, 2, 5, 5))), "does not fit"),
        (lambda: ops.conv3d(ops.ones((1, 2, 2, 2, 2)), ops.ones((1, 3, 1, 1, 1))), "takes 3 channels"),
        (lambda: ops.max_unpool1d(ops.ones((1, 2)), Tensor([[0, 4]]), 2), "index 4 is out of range"),
        (lambda: ops.max_unpool1d(ops.ones((1, 2)), Tensor([[0, 3]]), 2, output_size=(9,)), "`output_size`"),
        (lambda: ops.fold(ops.ones((1, 4, 5)), 3, 2), "4 windows"),
        (lambda: ops.grid_sample(ops.ones((1, 1, 2, 2)), ops.ones((1, 2, 2, 3))), "the grid"),
        (lambda: nn.ReflectionPad1d(3)(ops.ones((1, 3))), "cannot mirror"),
        (lambda: nn.FractionalMaxPool2d(2, 4)(ops.ones((1, 4, 4))), "do not fit"),
        (lambda: nn.CTCLoss()(ops.ones((2, 1, 3)), Tensor([[1]]), (3,), (1,)), "input_lengths"),
        (lambda: nn.AdaFactor(nn.Dense(1, 1).trainable_params(), 0.1), "not both"),
    ],
)
def test_a_mistake_is_named(use, words):
    with pytest.raises((ValueError, IndexError), match=words):
        use()
