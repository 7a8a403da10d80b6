"""Numbers are computed with care: in the tails, at infinities, in float16 and over long axes, in each tier.

The expected values are closed forms, mpmath's, or NumPy's in float64.
"""

import functools
import math
from math import cos, exp, inf, log, pi, sin, sqrt

import mpmath as mp
import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, mint, nn, ops


@pytest.fixture(params=["eager", "python", "native"])
def run(request, monkeypatch, always_native):
    """Calls a function of tensors on arrays, and gives an array."""
    monkeypatch.setattr("msnb.backends.tiers.HOT_AFTER", 0)

    def call(function, *arrays):
        if request.param != "eager":
            function = ms.jit(function, jit_level="O1" if request.param == "native" else None)
        return function(*map(Tensor, arrays)).asnumpy()

    return call


def assert_close(actual, expected, roundings=16):
    """Relative to each number's own size, however small, as far as the dtype reaches."""
    limits = np.finfo(actual.dtype)
    with np.errstate(over="ignore"):
        expected = np.asarray(expected, float).astype(actual.dtype).astype(float)
    rtol, atol = roundings * float(limits.eps), 4 * float(limits.smallest_subnormal)
    np.testing.assert_allclose(actual.astype(float), expected, rtol, atol, equal_nan=False)


def slope(function):
    return ms.grad(lambda x: function(x).sum())


# Functions of each element: the points, and the function with its first two derivatives


def sinc_and_derivatives(x):
    if abs(x) < 1e-3:
        return 1 - (pi * x) ** 2 / 6, -(pi**2) * x / 3 * (1 - (pi * x) ** 2 / 10), -(pi**2) / 3
    value = sin(pi * x) / (pi * x)
    first = (cos(pi * x) - value) / x
    return value, first, -(pi**2) * value - 2 * first / x


def bell(x):
    return 2 / sqrt(pi) * exp(-x * x)


NEAR_ONE = [0, 1e-10, -0.3, 0.9, 1 - 2**-10, 2**-20 - 1]
FAR = [0, 1e-10, -0.5, 300, -1e12, 1e30]

# fmt: off
CURVES = {
    "asin": (ops.asin, NEAR_ONE, lambda x: (math.asin(x), (1 - x * x) ** -0.5, x * (1 - x * x) ** -1.5)),
    "acos": (ops.acos, NEAR_ONE, lambda x: (math.acos(x), -(1 - x * x) ** -0.5, -x * (1 - x * x) ** -1.5)),
    "atanh": (ops.atanh, NEAR_ONE, lambda x: (math.atanh(x), 1 / (1 - x * x), 2 * x / (1 - x * x) ** 2)),
    "atan": (ops.atan, FAR, lambda x: (math.atan(x), 1 / (1 + x * x), -2 * x / (1 + x * x) ** 2)),
    "asinh": (ops.asinh, FAR, lambda x: (math.asinh(x), (1 + x * x) ** -0.5, -x * (1 + x * x) ** -1.5)),
    "acosh": (ops.acosh, [1 + 2**-10, 2, 300, 1e30],
              lambda x: (math.acosh(x), (x * x - 1) ** -0.5, -x * (x * x - 1) ** -1.5)),
    "atan2": (lambda y: ops.atan2(y, 300), [0, -100, 1000, 1e25],
              lambda y: (math.atan2(y, 300), 300 / (9e4 + y * y), -600 * y / (9e4 + y * y) ** 2)),
    "hypot": (lambda x: ops.hypot(x, 400), [0, 1e-10, -300, 500],
              lambda x: (math.hypot(x, 400), x / math.hypot(x, 400), 16e4 / math.hypot(x, 400) ** 3)),
    "hypot of equals": (lambda x: ops.hypot(x, -x), [1e-30, 300, 1e30], lambda x: (sqrt(2) * x, sqrt(2))),
    "erfc": (ops.erfc, [0, 1e-10, -2, 3, 300], lambda x: (math.erfc(x), -bell(x), 2 * x * bell(x))),
    "expm1": (ops.expm1, [0, 1e-10, -30, 8], lambda x: (math.expm1(x), exp(x), exp(x))),
    "log1p": (ops.log1p, [0, 1e-10, -0.9, 1e12], lambda x: (math.log1p(x), 1 / (1 + x), -1 / (1 + x) ** 2)),
    "log2": (ops.log2, [1e-2, 1, 1e12], lambda x: (math.log2(x), 1 / x / log(2), -1 / x**2 / log(2))),
    "log10": (ops.log10, [1e-2, 1, 1e12], lambda x: (math.log10(x), 1 / x / log(10), -1 / x**2 / log(10))),
    "logit": (ops.logit, [1e-10, 0.1, 0.5, 0.5 + 2**-20, 0.7, 1 - 2**-20],
              lambda x: (math.log1p((2 * x - 1) / (1 - x)) if x > 0.3 else log(x / (1 - x)),
                         1 / (x * (1 - x)), (2 * x - 1) / (x * (1 - x)) ** 2)),
    "sinc": (ops.sinc, [0, 1e-10, -0.011, 0.2, 0.3, -2.25, 500.25], sinc_and_derivatives),
    "sigmoid": (ops.sigmoid, [0, -12, -80, 8, 30],
                lambda x: (s := 1 / (1 + exp(-x)), s / (1 + exp(x)), s / (1 + exp(x)) * (1 - 2 * s))),
    "logaddexp": (lambda x: ops.logaddexp(x, 0), [-80, -12, 0, 1],
                  lambda x: (math.log1p(exp(x)), s := 1 / (1 + exp(-x)), s * (1 - s))),
}
# fmt: on


def with_derivatives(function, count):
    def stacked(x):
        versions = [function, slope(function), slope(slope(function))]
        return ops.stack([version(x) for version in versions[:count]], -1)

    return stacked


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", CURVES)
def test_a_function_and_its_derivatives_keep_their_digits(name, dtype, run):
    function, points, exactly = CURVES[name]
    if dtype == "float16":
        points = [x for x in points if x == 0 or 1e-3 < abs(x) < 6e4 and not 0 < 1 - abs(x) < 2**-10]
    x = np.array(points, dtype)
    expected = np.array([exactly(each) for each in x.tolist()])
    actual = run(with_derivatives(function, expected.shape[1]), x)
    assert actual.dtype == dtype
    assert_close(actual, expected, 6 if dtype == "float16" else 32)


def mp_sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def mp_softplus(x):
    return mp.log1p(mp.exp(x))


def mp_gelu_by_tanh(x):
    return x * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (x + 0.044715 * x**3))) / 2


def against(loss, target, **settings):
    return lambda x: loss(x, ops.ones_like(x) * target, reduction="none", **settings)


TAILS = [-1e30, -300, -40, -9, -0.5, -1e-10, 1e-10, 2e-3, 0.7, 4, 40, 300, 1e30]
CHANCES = [1e-18, 1e-10, 1e-2, 0.5, 1 - 2**-7, 1 - 2**-20]

# fmt: off
DEFINITIONS = {
    "silu": (ops.silu, TAILS, lambda x: x * mp_sigmoid(x)),
    "fast_gelu": (ops.fast_gelu, TAILS, lambda x: x * mp_sigmoid(1.702 * x)),
    "gelu": (ops.gelu, TAILS, lambda x: x * mp.ncdf(x)),
    "gelu by tanh": (nn.GELU(), TAILS, mp_gelu_by_tanh),
    "mish": (ops.mish, TAILS, lambda x: x * mp.tanh(mp_softplus(x))),
    "hardswish": (ops.hardswish, TAILS, lambda x: x * min(max(x + 3, 0), 6) / 6),
    "elu": (ops.elu, TAILS, lambda x: x if x > 0 else mp.expm1(x)),
    "celu": (nn.CELU(3.0), TAILS, lambda x: x if x > 0 else 3 * mp.expm1(x / 3)),
    "softplus": (lambda x: ops.softplus(x, 0.1, inf), TAILS, lambda x: mp_softplus(0.1 * x) / 0.1),
    "logsigmoid": (ops.logsigmoid, TAILS, lambda x: -mp_softplus(-x)),
    "softsign": (ops.softsign, [*TAILS, 1e6], lambda x: x / (1 + abs(x))),
    "tanhshrink": (ops.tanhshrink, [-1e-10, 1e-3, 0.1, -0.99, 1, 300], lambda x: x - mp.tanh(x)),
    "huber": (against(ops.huber_loss, 0), TAILS, lambda x: x * x / 2 if abs(x) < 1 else abs(x) - 0.5),
    "soft margin": (against(ops.soft_margin_loss, -1), TAILS, mp_softplus),
    "logits of a no": (against(ops.binary_cross_entropy_with_logits, 0), TAILS, mp_softplus),
    "logits of a yes": (against(ops.binary_cross_entropy_with_logits, 1), TAILS, lambda x: mp_softplus(-x)),
    "chance of a no": (against(ops.binary_cross_entropy, 0), CHANCES, lambda p: -mp.log1p(-p)),
    "chance of a yes": (against(ops.binary_cross_entropy, 1), CHANCES, lambda p: -mp.log(p)),
}
# fmt: on


@functools.cache
def by_mpmath(name, x):
    with mp.workdps(120):
        return [float(each) for each in mp.diffs(DEFINITIONS[name][2], mp.mpf(x), 2, h=mp.mpf(1e-30))]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", DEFINITIONS)
def test_activations_and_losses_follow_their_definitions(name, dtype, run):
    function, points, _ = DEFINITIONS[name]
    if dtype == "float16":
        points = [x for x in points if 1e-3 < abs(x) < 6e4 and not 0 < 1 - abs(x) < 2**-10]
    x = np.array(points, dtype)
    actual = run(with_derivatives(function, 3), x)
    assert actual.dtype == dtype
    # In a tail, `exp` magnifies the rounding of its argument.
    assert_close(actual, [by_mpmath(name, each) for each in x.tolist()], 4 if dtype == "float16" else 64)


GATED = [ops.silu, ops.gelu, nn.GELU(), ops.fast_gelu, ops.mish, ops.hardswish, ops.softplus, nn.LeakyReLU(0)]


@pytest.mark.parametrize("function", GATED)
def test_what_is_like_relu_is_relu_at_infinity(function, run):
    assert run(with_derivatives(function, 3), np.float32([-inf, inf])).tolist() == [[0, 0, 0], [inf, 1, 0]]


@pytest.mark.parametrize("dtype, steepest", [("f2", 65504), ("f4", 1e12), ("f8", 1e12)])
def test_a_wholly_wrong_probability_has_a_finite_loss_and_a_steep_slope(dtype, steepest, run):
    p, y = np.array([0, 1, 0, 1], dtype), np.array([1, 0, 0, 1], dtype)
    assert run(nn.BCELoss(reduction="none"), p, y).tolist() == [100, 100, 0, 0]
    assert_close(run(ms.grad(nn.BCELoss(reduction="sum")), p, y), [-steepest, steepest, 1, -1])


def test_the_bound_on_a_loss_leaves_its_slope(run):
    assert_close(run(ms.grad(nn.BCELoss()), np.array([1e-60]), np.ones(1)), -1e60)


@pytest.mark.parametrize(
    "function, point, limits",
    [
        (ops.atan, -inf, [-pi / 2, 0, 0]),
        (ops.asinh, inf, [inf, 0, 0]),
        (ops.acosh, inf, [inf, 0, 0]),
        (ops.erf, -inf, [-1, 0, 0]),
        (ops.sinc, inf, [0, 0, 0]),
        (ops.tanh, inf, [1, 0, 0]),
        (ops.sigmoid, -inf, [0, 0, 0]),
        (lambda x: ops.atan2(x, 2), inf, [pi / 2, 0, 0]),
        (lambda x: ops.atan2(x, x), 0, [0, 0, 0]),
        (lambda x: ops.hypot(x, 2), -inf, [inf, -1, 0]),
        (lambda x: ops.hypot(x, 0), 0, [0, 0, 0]),
        (lambda x: ops.logaddexp(x, 1), -inf, [1, 0, 0]),
        (lambda x: ops.pow(inf, x), -1, [0, 0, 0]),
        (lambda y: ops.xlogy(y * 0, y), 0, [0, 0, 0]),
        (lambda x: ops.logsumexp(ops.stack([x, x - inf, x * 0]), 0), 0, [log(2), 1 / 2, 1 / 4]),
        (lambda x: ops.logsumexp(ops.stack([x - inf, x - inf]), 0), 0, [-inf, 0, 0]),
        (lambda x: ops.logsumexp(ops.stack([x, ops.ones_like(x)]), 0), inf, [inf, 1, 0]),
        (lambda x: ops.vector_norm(ops.stack([x, x * 0 + 4]), 0.5, 0), 0, [4, 0, 0]),
        (lambda x: ops.vector_norm(ops.stack([x, x * 0 + 4]), 3, 0), 0, [4, 0, 0]),
        (lambda x: ops.std(x.tile((1000, 1)), 0), 0.1, [0, 0, 0]),
        (lambda x: ops.cdist(x[None], x[None])[0], 1, [0, 0, 0]),
        (lambda x: ops.clip_by_global_norm(x), 0, [0, 1, 0]),
        (ops.softsign, -inf, [-1, 0, 0]),
        (ops.softsign, 0, [0, 1, 0]),
        (ops.tanhshrink, 0, [0, 0, 0]),
        (ops.tanhshrink, inf, [inf, 1, 0]),
        (ops.selu, -inf, [-1.7580993408473766, 0, 0]),
        (ops.logsigmoid, -inf, [-inf, 1, 0]),
        (lambda slope: ops.prelu(Tensor([inf]), slope), 0.25, [inf, 0, 0]),
        (against(ops.huber_loss, 0), inf, [inf, 1, 0]),
        (against(ops.binary_cross_entropy_with_logits, 0), -inf, [0, 0, 0]),
        (against(ops.binary_cross_entropy_with_logits, 1), inf, [0, 0, 0]),
        (against(ops.binary_cross_entropy_with_logits, 1, weight=Tensor([0.0])), -inf, [0, 0, 0]),
        (against(ops.kl_div, 0), -inf, [0, 0, 0]),
        (lambda x: mint.nn.functional.kl_div(x, x, "none", log_target=True), -inf, [0, 0, 0]),
        (lambda x: nn.RMSELoss()(x, ops.ones(1))[None], 1, [0, 0, 0]),
        (lambda x: ops.cosine_similarity(x[None], ops.ones((1, 1))), 0, [0, 1e8, 0]),
        (lambda x: ops.L2Normalize()(x), 0, [0, 100, 0]),
    ],
)
def test_edge_points_get_their_limits(function, point, limits, run):
    assert_close(run(with_derivatives(function, 3), np.float32([point]))[0], limits)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_what_has_an_exact_answer_gets_it(dtype, run):
    assert run(ops.log2, 2 ** np.arange(-60, 60, dtype=dtype)).tolist() == list(range(-60, 60))
    assert run(ops.log10, (10.0 ** np.arange(8)).astype(dtype)).tolist() == list(range(8))
    assert run(ops.norm, np.array([5, 12], dtype)) == 13
    ends = np.array([1e20, 1e20], dtype), np.array([1, 1], dtype)
    assert run(ops.lerp, *ends, np.array([0, 1], dtype)).tolist() == [ends[0][0], 1]


# Long axes. Equal terms are the worst case, since their roundings all go one way.

N = 1_000_003
TENTH = float(np.float32(0.1))

LAYOUTS = {
    "columns": ((N, 2), lambda x: x.sum(0)),
    "rows": ((2, N), lambda x: x.sum(1)),
    "transposed": ((N, 2), lambda x: x.T.sum(1)),
    "every other": ((N, 4), lambda x: x[::-1, ::2].sum(0)),
    "all of a part": ((N, 3), lambda x: x[:, :2].sum()[None] / 2),
    "channels first": ((N // 6 + 1, 2, 6), lambda x: x.sum((0, 2)) * (N / (N // 6 + 1) / 6)),
    "channels last": ((100, 100, 100, 2), lambda x: x.sum((0, 1, 2)) * (N / 1e6)),
    "broadcast": ((2,), lambda x: x.broadcast_to((N, 2)).sum(0)),
    "mean": ((N, 2), lambda x: x.mean(0) * N),
    "cumsum": ((N, 2), lambda x: x.cumsum(0)[-1]),
    "dot": ((N,), lambda x: (x @ ops.ones(N))[None]),
    "vector by matrix": ((N, 2), lambda x: ops.ones(N) @ x),
    "matrices by vector": ((N, 2), lambda x: (x.T[:, None] @ ops.ones(N)).ravel()),
    "einsum": ((N, 2), lambda x: ops.einsum("nc,n->c", x, ops.ones(N))),
    "vmap": ((N, 2), lambda x: ms.vmap(ops.sum, 1)(x)),
    "bincount": ((N,), lambda x: ops.bincount(ops.zeros(N, ms.int32), x)),
    "gradient of a broadcast": ((N, 2), lambda x: slope(lambda bias: (x + bias) * x)(x[0])),
    "gradient of a lookup": ((N, 2), lambda x: slope(lambda rows: rows[ops.zeros(N, int)] * x)(x[:1])),
    "gradient of a cumsum": ((N,), lambda x: slope(lambda y: y.cumsum(0) * x)(x)[:1]),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_error_of_a_sum_does_not_grow_with_its_length(name, run):
    shape, total = LAYOUTS[name]
    np.testing.assert_allclose(run(total, np.full(shape, TENTH, "f4")), TENTH * N, rtol=3e-5)


@pytest.mark.parametrize("seed", range(20))
def test_a_sum_in_pieces_takes_each_term_once(seed):
    random = np.random.default_rng(seed)
    whole = random.integers(-9, 9, random.permutation([random.integers(257, 900), 17, random.integers(1, 4)]))
    order, axes = random.permutation(3).tolist(), tuple(random.permutation(3)[: 1 + seed % 3].tolist())
    total = Tensor(whole, ms.float32).permute(order)[::-1].sum(axes, keepdims=seed % 2 == 0)
    assert total.tolist() == whole.transpose(order)[::-1].sum(axes, keepdims=seed % 2 == 0).tolist()


@pytest.mark.parametrize(
    "left, right", [((), (3,)), ((2, 3), ()), ((2, 1, 1), (2,)), ((1,), (1,)), ((2,), (2,))]
)
def test_a_long_product_has_the_usual_shape_and_gradient(left, right, run):
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype("f4") for shape in ((*left, 40_001), (40_001, *right)))
    assert run(ops.matmul, a, b).tolist() == (a @ b).tolist()
    gradient = run(ms.grad(lambda a, b: (a @ b).sum()), a, b)
    np.testing.assert_array_equal(gradient, np.broadcast_to(b.reshape(40_001, -1).sum(1), a.shape))


def test_a_gradient_of_unknown_size_is_summed_with_care(run):
    def of_chosen_rows(x):
        return slope(lambda bias: (x[x[:, 0] > 0] + bias) * 0.1)(x[0])

    np.testing.assert_allclose(run(of_chosen_rows, np.ones((N, 2), "f4")), 0.1 * N, rtol=3e-5)


# Statistics, whose squares may not fit where the result does


def norm(x, order=2):
    return np.abs(x).max(0) * np.linalg.norm(x / np.abs(x).max(0), order, 0)


STATISTICS = {
    "norm": (lambda x: ops.norm(x, dim=0), norm),
    "3-norm": (lambda x: ops.vector_norm(x, 3, 0), lambda x: norm(x, 3)),
    "40-norm": (lambda x: ops.vector_norm(x, 40, 0), lambda x: norm(x, 40)),
    "negative order": (lambda x: ops.vector_norm(x, -2, 0), lambda x: norm(x, -2)),
    "std": (lambda x: x.std(0), lambda x: norm(x - x.mean(0)) / sqrt(len(x))),
    "cdist": (lambda x: ops.cdist(x.T[:1], x.T[1:])[0, 0], lambda x: norm(x[:, 0] - x[:, 1])),
    "normalize": (lambda x: mint.nn.functional.normalize(x, dim=0, eps=0), lambda x: x / norm(x)),
    "L2Normalize": (ops.L2Normalize(epsilon=0), lambda x: x / norm(x)),
    "RMSELoss": (lambda x: nn.RMSELoss()(x, -x), lambda x: 2 * norm(x.ravel()) / sqrt(x.size)),
    "cosine": (
        lambda x: ops.cosine_similarity(x, x[::-1], 0, eps=0),
        lambda x: (x / norm(x) * (x / norm(x))[::-1]).sum(0),
    ),
    "gradient of norm": (slope(lambda x: ops.norm(x, dim=0)), lambda x: x / norm(x)),
    "clipping": (
        lambda x: ops.clip_by_global_norm((x, x), 0.5)[0],
        lambda x: x * min(1, 0.5 / sqrt(2) / norm(x.ravel())),
    ),
}
SIZES = [("f2", 1e-3), ("f2", 3e3), ("f4", 1e-30), ("f4", 1e30), ("f8", 1e-200), ("f8", 1e200)]


@pytest.mark.parametrize("name", STATISTICS)
def test_statistics_of_very_small_and_very_large_numbers(name, run):
    function, exactly = STATISTICS[name]
    for dtype, size in SIZES:
        x = (size * np.random.default_rng(0).uniform(1, 2, (20, 2))).astype(dtype)
        actual = run(function, x)
        assert actual.dtype == dtype
        assert_close(actual, exactly(x.astype(float)), 1 if dtype == "f2" else 8)


def test_a_spread_far_from_zero(run):
    x = (1e6 + np.random.default_rng(0).normal(size=(5000, 2))).astype("f4")
    wide = x.astype(float)
    assert_close(run(lambda x: x.var(0), x), wide.var(0))
    np.testing.assert_allclose(run(lambda x: ops.cov(x.T), x), np.cov(wide.T), atol=1e-5)
    np.testing.assert_allclose(
        run(slope(lambda x: x.std(0) * 5000), x), (wide - wide.mean(0)) / wide.std(0), 0, 1e-5
    )


def ones(*shape):
    return np.ones(shape)


@pytest.mark.parametrize(
    "function, operands, expected",
    [
        (lambda x: x.sum(0), [ones(5000, 2)], 5000),
        (lambda x: x.sum(0), [[[6e4], [6e4], [-6e4]]], 6e4),
        (lambda x: x.mean(0), [ones(70_000, 2) * 3], 3),
        (lambda x: x.nanmean(0), [ones(70_000, 2) * 3], 3),
        (lambda x: x.cumsum(0)[-1], [ones(5000)], 5000),
        (lambda x: x.prod(0), [[[512], [512], [1 / 1024]]], 256),
        (lambda x: x.cumprod(0)[-1], [[512, 512, 1 / 1024]], 256),
        (lambda x: x.var(0), [[300, -300] + [0] * 98], 1800),
        (lambda x: ops.cov(x), [[300, -300] + [0] * 99], 1800),
        (lambda x: x.logsumexp(0), [ones(70_000, 2)], 1 + log(70_000)),
        (lambda x: ops.trapz(x, dx=0.25), [[6e4, 6e4]], 15_000),
        (lambda x: ops.addn([x, x, -x]), [[6e4]], 6e4),
        (lambda x: ops.addcmul(x, x, x, 1e-2), [[300]], 1200),
        (lambda x: ops.lerp(-x, x, 0.75), [[6e4]], 3e4),
        (lambda x: ops.addmm(x, x, x, alpha=1e-2), [[[300]]], 1200),
        (lambda x: ops.logit(x, 1e-6), [[0]], log(1e-6)),
        (lambda x: mint.nn.functional.normalize(x), [[[0, 0]]], 0),
        (lambda x: ops.einsum("i,i,i", x, x, 1 / x), [[512]], 512),
        (ops.vecdot, [[300, 300], [300, -299]], 300),
        (ops.matmul, [ones(2, 5000), ones(5000, 2)], 5000),
        (ops.matmul, [ones(N) * 3 / 32, ones(N) * 7 / 64], N * 21 / 2048),
        (lambda x: slope(lambda bias: x + bias)(x[0]), [ones(5000, 2)], 5000),
        (lambda x: slope(lambda rows: rows[ops.zeros(5000, int)])(x), [ones(1, 2)], 5000),
        (lambda x: ops.ReduceProd()(x, 0), [[[512], [512], [1 / 1024]]], 256),
        (lambda x: ms.numpy.average(x, weights=x), [ones(500) * 300], 300),
        (ms.numpy.median, [[6e4, 6e4]], 6e4),
        (slope(ops.tanh), [[4]], 1 / math.cosh(4) ** 2),
        (lambda x: ops.round(x, 2), [[1000]], 1000),
        (ops.L2Loss(), [[300]], 45_000),
        (nn.MSELoss(), [[300, 0], [0, 0]], 45_000),
        (ms.grad(nn.MSELoss()), [ones(N) * 1000, ones(N)], 1998 / N),
        (nn.L1Loss(), [[6e4, 0], [-6e4, 0]], 6e4),
        (lambda x, y: ops.mse_loss(input=x, target=y), [[300, 0], [0, 0]], 45_000),
        (nn.HuberLoss(delta=500.0), [[400, 0], [0, 0]], 40_000),
        (lambda x: nn.NLLLoss()(x, ops.zeros(40_000, int)), [ones(40_000, 2) * -3], 3),
        (nn.KLDivLoss("batchmean"), [ones(40_000, 1) * -3, ones(40_000, 1)], 3),
        (ops.gaussian_nll_loss, [[300], [0], [100]], (log(100) + 900) / 2),
        (ops.gaussian_nll_loss, [[0], [0], [0]], log(1e-6) / 2),
        (ops.cosine_similarity, [[[0, 0]], [[1, 1]]], 0),
        (ops.triplet_margin_loss, [[[0, 0]], [[6e4, 6e4]], [[6e4, -6e4]]], 1),
        (lambda x: x / 100_000, [[5e4]], 0.5),
        (lambda x: x / Tensor([100_000]), [[5e4]], 0.5),
        (lambda x: 1e-8 * x, [[5e4]], 5e-4),
    ],
)
def test_float16_is_worked_on_in_float32(function, operands, expected, run):
    actual = run(function, *(np.array(each, "f2") for each in operands))
    assert actual.dtype == np.float16
    assert_close(actual, expected, 1)


def test_a_normalization_whose_squares_overflow_does_not_look_right():
    x, running = Tensor([[1e20, -1e20], [-1e20, 1e20]]), (ops.zeros(2), ops.ones(2))
    results = [
        ops.layer_norm(x, (2,)),
        ops.rms_norm(x, Tensor([1.0, 1]))[0],
        ops.lrn(x[..., None], 1),
        ops.batch_norm(x, *running, training=True),
        ops.batch_norm(x, *running),  # whose running variance has now overflowed
        mint.batch_norm_stats(x, 1e-5)[1],
        mint.batch_norm_gather_stats_with_counts(x, x, ops.ones_like(x))[1],
    ]
    assert [bool(each.isnan().all()) for each in results] == [True] * len(results)


def test_large_integers_that_differ_are_not_close():
    assert not ops.isclose(Tensor(2**30), Tensor(2**30 + 1), rtol=0)
