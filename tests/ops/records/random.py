"""Random draws. Each test starts from the same seed."""

import importlib

import numpy as np
from ops.records.kit import (
    case,
    fixed,
    record,
    state,
)

MANY = np.ones((40, 50), "f4")


def is_uniform(low, high):
    def holds(draws):
        counts, _ = np.histogram(draws, 4, (low, high))
        return draws.shape == MANY.shape and counts.sum() == draws.size and np.allclose(counts, 500, atol=75)

    return holds


def is_normal(mean, deviation):
    def holds(draws):
        below = [((draws - mean) / deviation < z).mean() for z in (-2, -1, 0, 1, 2)]
        return draws.shape == MANY.shape and np.allclose(below, [0.023, 0.159, 0.5, 0.841, 0.977], atol=0.04)

    return holds


def has_shares(shares):
    """Only these values are drawn, each about that often."""

    def holds(draws):
        values, counts = np.unique(draws, return_counts=True)
        return values.tolist() == list(shares) and np.allclose(
            counts / draws.size, [*shares.values()], atol=0.04
        )

    return holds


def is_shuffled(draws):
    return sorted(draws) == list(range(20)) != list(draws)


def drops_channels(result):
    channels = result.reshape(MANY.size, -1)
    return (channels == channels[:, :1]).all() and has_shares({0: 0.2, 1.25: 0.8})(channels)


record("Tensor.uniform_", case(MANY, 2, 4), holds=is_uniform(2, 4))
record("Tensor.normal_", case(MANY, 2, 3), holds=is_normal(2, 3))
record(
    "functional.dropout",
    case(MANY, 0.2),
    case(state(MANY), 0.2, inplace=True),
    holds=has_shares({0: 0.2, 1.25: 0.8}),
    shares="operand",
)
record("mint.rand", case(40, 50), holds=is_uniform(0, 1))
record("mint.randn", case((40, 50)), holds=is_normal(0, 1))
record(
    "mint.randint",
    case(2, (40, 50)),
    case(0, 2, (40, 50)),
    case(2, size=(40, 50)),
    case(high=2, size=(40, 50)),
    holds=has_shares({0: 0.5, 1: 0.5}),
)
record("mint.randperm", case(20), holds=is_shuffled)
record("mint.normal", case(2.0, 3.0, (40, 50)), holds=is_normal(2, 3))
record("mint.bernoulli", case(MANY * 0.2).rough(), holds=has_shares({0: 0.8, 1: 0.2}))
record("mint.multinomial", case(fixed(np.ones(20)), 20), holds=is_shuffled)
record("ops.rand", case(40, 50), holds=is_uniform(0, 1))
record("ops.randn", case(40, 50), holds=is_normal(0, 1))
record("ops.rand_like", case(MANY), holds=is_uniform(0, 1))
record("ops.randn_like", case(MANY), holds=is_normal(0, 1))
record("ops.randint", case(2, 5, (40, 50)), holds=has_shares({2: 1 / 3, 3: 1 / 3, 4: 1 / 3}))
record("ops.randint_like", case(MANY.astype("i4"), 2, 4), holds=has_shares({2: 0.5, 3: 0.5}))
record("ops.standard_normal", case((40, 50)), holds=is_normal(0, 1))
record("ops.normal", case((40, 50), np.array(2, "f4"), np.array(3, "f4")), holds=is_normal(2, 3))
record("ops.uniform", case((40, 50), np.array(2, "f4"), np.array(4, "f4")), holds=is_uniform(2, 4))
record("ops.bernoulli", case(MANY, 0.2), holds=has_shares({0: 0.8, 1: 0.2}))
record("ops.randperm", case(20), holds=is_shuffled)
record("ops.shuffle", case(np.arange(20, dtype="f4")), holds=is_shuffled)
record(
    "ops.random_categorical",
    case(np.log(np.array([[0.2, 0.8]], "f4")), 2000),
    holds=has_shares({0: 0.2, 1: 0.8}),
)
record("ops.multinomial", case(fixed([1, 0, 4]), 2000), holds=has_shares({0: 0.2, 2: 0.8}))
record(
    "ops.gumbel_softmax",
    case(np.log(np.array([[0.2, 0.8]] * 2000, "f4")), 0.5),
    holds=lambda soft: np.allclose(soft.sum(1), 1) and has_shares({0: 0.2, 1: 0.8})(soft.argmax(1)),
)
record("ops.dropout", case(MANY, 0.2), holds=has_shares({0: 0.2, 1.25: 0.8}))
record("ops.dropout1d", case(np.ones((40, 50, 2), "f4"), 0.2), holds=drops_channels)
record("ops.dropout2d", case(np.ones((40, 50, 2, 2), "f4"), 0.2), holds=drops_channels)
record("ops.dropout3d", case(np.ones((40, 50, 2, 1, 2), "f4"), 0.2), holds=drops_channels)
record(
    "functional.dropout2d", case(np.ones((40, 50, 2, 2), "f4"), 0.2), holds=drops_channels, shares="operand"
)
for name, shape in ("Dropout2D", (40, 50, 2, 2)), ("Dropout3D", (40, 50, 2, 1, 2)):
    record(
        f"ops.{name}",
        case(np.ones(shape, "f4"), keep_prob=0.8),
        holds=lambda result, mask: drops_channels(result) and np.array_equal(mask, result != 0),
    )
record(
    "ops.Dropout",
    case(MANY, keep_prob=0.8),
    holds=lambda result, mask: has_shares({0: 0.2, 1: 0.8})(mask) and np.allclose(result, mask * 1.25),
)
record("ops.StandardNormal", case((40, 50), seed=1), holds=is_normal(0, 1))
record("ops.UniformReal", case((40, 50), seed=1, seed2=2), holds=is_uniform(0, 1))
record(
    "ops.UniformInt", case((40, 50), np.array(2, "i4"), np.array(4, "i4")), holds=has_shares({2: 0.5, 3: 0.5})
)
record("ops.Multinomial", case(fixed([1, 0, 4]), 2000), holds=has_shares({0: 0.2, 2: 0.8}))


# Further distributions


def follows(name, *parameters, shape=MANY.shape):
    """The share of the draws below each quintile of one of SciPy's distributions is as it should be."""

    def holds(draws):
        distribution = getattr(importlib.import_module("scipy.stats"), name)(*parameters)
        marks = distribution.ppf([0.2, 0.4, 0.6, 0.8])
        below = [(draws <= mark).mean() for mark in marks]
        return draws.shape == shape and np.allclose(below, distribution.cdf(marks), atol=0.04)

    return holds


three, four, coin = np.array(3, "f4"), np.array(4, "f4"), has_shares({0: 0.5, 1: 0.5})
record("mint.rand_like", case(MANY), holds=is_uniform(0, 1))
record("mint.randn_like", case(MANY), holds=is_normal(0, 1))
record("mint.randint_like", case(MANY.astype("i4"), 2), case(fixed(MANY), 0, 2), holds=coin)
record("ops.gamma", case((40, 50), three, four), holds=follows("gamma", 3, 0, 4))
record("ops.Gamma", case((40, 50), fixed(3), fixed(4), seed=1), holds=follows("gamma", 3, 0, 4))
record("ops.random_gamma", case((40,), MANY[0] / 2), holds=follows("gamma", 0.5))
record("ops.RandomGamma", case((40,), fixed(MANY[0] / 2)), holds=follows("gamma", 0.5))
record("ops.poisson", case((40, 50), fixed(3)), holds=follows("poisson", 3))
record("ops.Poisson", case((40, 50), fixed(0.5)), holds=follows("poisson", 0.5))
record("ops.random_poisson", case((40,), fixed(MANY[0] * 500)), holds=follows("poisson", 500))
record("ops.RandomPoisson", case((40,), fixed(MANY[0] * 9)), holds=follows("poisson", 9))
record("ops.standard_laplace", case((40, 50)), holds=follows("laplace"))
record("ops.StandardLaplace", case((40, 50), seed=3), holds=follows("laplace"))
record("ops.laplace", case((40, 50), three, four), holds=follows("laplace", 3, 4))
record("ops.Cauchy", case(size=[40, 50], median=1.0, sigma=2.0), holds=follows("cauchy", 1, 2))
record("Tensor.cauchy", case(MANY), holds=follows("cauchy"))
record("Tensor.log_normal", case(MANY), holds=follows("lognorm", 2, 0, np.e))
record("Tensor.exponential_", case(MANY, 2), holds=follows("expon", 0, 0.5))
record("Tensor.bernoulli_", case(MANY, 0.2), holds=has_shares({0: 0.8, 1: 0.2}))
record("Tensor.random_", case(MANY, 0, 2), case(MANY > 0), holds=coin)
record("ops.Bernoulli", case(MANY, 0.2), holds=has_shares({0: 0.8, 1: 0.2}))
record("ops.TruncatedNormal", case((40, 50)), holds=follows("truncnorm", -2, 2))
record(
    "ops.ParameterizedTruncatedNormal",
    case((40, 50), three, four, fixed(43), fixed(50)),
    holds=follows("truncnorm", 10, 11.75, 3, 4),
)
record("ops.NonDeterministicInts", case((40, 50)), holds=lambda draws: coin(draws < 0) and coin(draws % 2))
record("ops.RandomShuffle", case(np.arange(20, dtype="f4")), holds=is_shuffled)
record(
    "ops.Randperm",
    case(np.array([20]), max_length=22),
    holds=lambda x: is_shuffled(x[:20]) and x[20:].tolist() == [-1, -1],
)
record(
    "ops.multinomial_with_replacement",
    case(fixed([1, 0, 4]), 1, 2, 2000, True),
    holds=has_shares({0: 0.2, 2: 0.8}),
)


def finds_the_diagonal(places, are_real):
    return sorted(places[:3].tolist()) == [[0, 0], [1, 1], [2, 2]] and are_real.tolist() == [1, 1, 1, 0]


record("ops.choice_with_mask", case(np.eye(3) > 0, 4), holds=finds_the_diagonal)
record("ops.RandomChoiceWithMask", case(np.eye(3) > 0, count=4), holds=finds_the_diagonal)
record(
    "ops.uniform_candidate_sampler",
    case(np.array([[1]]), 1, 3, True, 4, 0, True),
    holds=lambda drawn, of_true, of_drawn: sorted(drawn) == [0, 2, 3] and np.allclose(of_drawn, 3 / 4),
)
record(
    "ops.log_uniform_candidate_sampler",
    case(np.array([[0]]), 1, 2000, False, 3),
    holds=lambda drawn, of_true, _: (
        has_shares({0: 0.5, 1: 0.292, 2: 0.208})(drawn) and np.allclose(of_true, 1000)
    ),
)
