"""Norms, softmax, attention, pooling and optimizers at the edges, against plain NumPy in float64."""

import numpy as np
import pytest
from scipy import stats

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.nn import distributions


@pytest.fixture(params=["eager", "compiled", "native"])
def run(request):
    return {"eager": lambda f: f, "compiled": ms.jit, "native": lambda f: ms.jit(f, jit_level="O1")}[
        request.param
    ]


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def standardized(x, axes, eps=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def log_softmax(x):
    return x - np.logaddexp.reduce(x, -1, keepdims=True)


def attend(x):
    layer = nn.MultiheadAttention(2, 1, has_bias=False, dtype=x.dtype)
    layer.in_proj_weight.set_data(Tensor(np.tile(np.eye(2), (3, 1)), x.dtype))
    layer.out_proj.weight.set_data(Tensor(np.eye(2), x.dtype))
    return lambda x: layer(x, x, x)[0]


LABELS = np.arange(70_000) % 2

# name: shape, what makes the function for an input, and its value in float64
FUNCTIONS = {
    "layer_norm": (
        (2, 40_000),
        lambda _: lambda x: ops.layer_norm(x, (40_000,)),
        lambda x: standardized(x, 1),
    ),
    "batch_norm": (
        (70_000, 2),
        lambda _: lambda x: ops.batch_norm(x, None, None, training=True),
        lambda x: standardized(x, 0),
    ),
    "group_norm": (
        (2, 4, 9_000),
        lambda _: lambda x: ops.group_norm(x, 1),
        lambda x: standardized(x, (1, 2)),
    ),
    "rms_norm": (
        (2, 512),
        lambda _: lambda x: ops.rms_norm(x, ops.ones(512, x.dtype))[0],
        lambda x: x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6),
    ),
    "log_softmax": ((2, 70_000), lambda _: ops.log_softmax, log_softmax),
    "softmax": ((70_000, 2), lambda _: lambda x: ops.softmax(x, 0), lambda x: np.exp(log_softmax(x.T)).T),
    "cross_entropy": (
        (70_000, 2),
        lambda _: lambda x: ops.cross_entropy(x, Tensor(LABELS)),
        lambda x: -log_softmax(x)[np.arange(len(x)), LABELS].mean(),
    ),
    "avg_pool2d": (
        (1, 1, 16, 16),
        lambda _: lambda x: ops.avg_pool2d(x, 16),
        lambda x: x.mean((2, 3), keepdims=True),
    ),
    "adaptive_avg_pool2d": (
        (1, 2, 4_000),
        lambda _: lambda x: ops.adaptive_avg_pool2d(x, (1, 2)),
        lambda x: x.reshape(1, 2, 2, -1).mean((1, 3))[:, None],
    ),
    "attention": ((5, 2), attend, lambda x: np.exp(log_softmax(x @ x.T / np.sqrt(2))) @ x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(
    "dtype, centre, spread, tolerance",
    [(np.float16, 300, 300, 2e-3), (np.float16, 0, 1e-3, 2e-3), (np.float32, 30, 1, 1e-4)],
)
def test_values_that_overflow_vanish_or_cancel_on_the_way(run, name, dtype, centre, spread, tolerance):
    shape, make, exact = FUNCTIONS[name]
    x = Tensor((centre + spread * normal(*shape)).astype(dtype))
    result, expected = run(make(x))(x), exact(x.asnumpy().astype(np.float64))
    assert result.dtype == x.dtype
    least = max(tolerance * np.abs(expected).max(), np.finfo(dtype).smallest_subnormal)
    np.testing.assert_allclose(result.asnumpy(), expected, tolerance, least)


def test_a_constant_row_has_the_slopes_of_a_division_by_the_root_of_eps(run):
    weights = np.array([1.0, 2.0, 6.0])

    def f(x):
        return (ops.layer_norm(x, (3,), eps=0.25) * Tensor(weights, ms.float32)).sum()

    first, second = run(lambda x: (ms.grad(f)(x), ms.grad(lambda x: ms.grad(f)(x)[0])(x)))(
        ops.full((3,), 5.0)
    )
    np.testing.assert_allclose(first.asnumpy(), (weights - 3) / 0.5, 1e-6)
    assert second.tolist() == [0, 0, 0]  # the function is odd about a constant row


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (ops.softmax(x) ** 2)[:, :2].sum(),
        lambda x: ops.log_softmax(x)[0, 0],
        lambda x: ops.cross_entropy(x, Tensor([1, -100])),
        lambda x: ops.cross_entropy(x, Tensor([[0.5, 0.5, 0], [0, 0, 0]])[:, : x.shape[1]], reduction="sum"),
        lambda x: ops.cross_entropy(x[:1], Tensor([0]), Tensor([1.0, 2.0, 0.0])[: x.shape[1]]),
    ],
)
def test_masked_scores_are_as_good_as_absent(run, f):
    def to_second_order(x):
        return f(x), ms.grad(f)(x), ms.grad(lambda x: (ms.grad(f)(x) ** 2).sum())(x)

    masked = run(to_second_order)(Tensor([[1.0, 2.0, -np.inf], [-np.inf] * 3]))
    value, *slopes = to_second_order(Tensor([[1.0, 2.0], [-np.inf] * 2]))
    assert np.isfinite(value.item()) and masked[0].item() == pytest.approx(value.item())
    for found, slope in zip(masked[1:], slopes):
        expected = np.pad(slope.asnumpy()[:1], [(0, 1), (0, 1)])
        np.testing.assert_allclose(found.asnumpy(), expected, 1e-5, 1e-7, equal_nan=False)


def test_softmax_of_a_row_that_is_all_masked_is_zeros_and_of_a_nan_is_nan(run):
    weights = run(ops.softmax)(Tensor([[-np.inf, -np.inf], [np.nan, 0], [0, -np.inf]]))
    np.testing.assert_array_equal(weights.asnumpy(), [[0, 0], [np.nan, np.nan], [1, 0]])


def first_step_of(operator, *settings):
    def make(weights):
        states = [weights[0].clone("zeros") for _ in range(2)]
        return lambda gradients: operator(weights[0], *states, *settings, gradients[0])

    return make


@pytest.mark.parametrize("size", [1e-4, 3e3])
@pytest.mark.parametrize(
    "make, steps",
    [
        (lambda weights: nn.Adam(weights, 0.1), 3),
        (lambda weights: nn.AdamWeightDecay(weights, 0.01), 3),
        (lambda weights: nn.RMSProp(weights, 0.1, decay=0.0), 3),
        (lambda weights: nn.Adagrad(weights, 0.0, 0.1), 3),
        (lambda weights: nn.Momentum(weights, 0.1, 0.9, loss_scale=1e4), 3),
        (first_step_of(ops.Adam(), 0.9, 0.999, 0.1, 0.9, 0.999, 1e-8), 1),
        (first_step_of(ops.ApplyAdadelta(), 10.0, 0.9, 1e-6), 1),
    ],
)
def test_float16_weights_step_as_float64_ones_do(run, make, steps, size):
    def trained(dtype):
        weight = Parameter(np.zeros(3, dtype), "w")
        optimizer, gradient = make([weight]), Tensor(np.float16([size, -size, 0]).astype(dtype))
        step = run(lambda g: optimizer((g,)))
        for _ in range(steps):
            step(gradient)
        return weight.asnumpy()

    np.testing.assert_allclose(trained(np.float16), trained(np.float64), 3e-3, 1e-7, equal_nan=False)


def test_log_probabilities_keep_their_digits_in_the_tails(run):
    x, bell = np.array([-30, -6, 0, 8], "f"), distributions.Normal(0.0, 1.0)
    np.testing.assert_allclose(
        run(lambda x: bell.log_cdf(x))(Tensor(x)).asnumpy(), stats.norm.logcdf(x), 2e-5
    )
    np.testing.assert_allclose(bell.log_survival(Tensor(x)).asnumpy(), stats.norm.logsf(x).astype("f"), 2e-5)
    assert distributions.Exponential(2.0).log_survival(200.0).item() == -400


def test_a_float16_row_is_shortened_though_its_squares_overflow():
    lookup = nn.EmbeddingLookup(2, 4, 300.0, max_norm=1.0, dtype=ms.float16)
    rows = lookup(Tensor([0]))
    assert rows.dtype == ms.float16 and rows.tolist() == [[0.5] * 4]


def test_unsigned_scores_are_ranked_by_their_size():
    assert nn.Top1CategoricalAccuracy()(np.array([[0, 5, 3]], np.uint8), [1]) == 1
