"""Draws from further distributions, and as operator classes and methods. `random.py` keeps the streams.

Most turn one even draw into their own, by its quantile function. So a draw has a gradient by its parameters.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import math

import numpy as np

from msnb.core.broadcasting import full
from msnb.core.promotion import common
from msnb.core.tensor import DTypeLike, Integer, Numeric, Sizes, TensorLike, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_float,
    as_tuple,
    known_shape,
    require_rank,
    require_same_shape,
    required,
    whole_numbers,
)
from msnb.ops.declaring import in_place_method, operation, operator_class, tensor_method
from msnb.ops.random import (
    Seed,
    bernoulli,
    draw,
    joined_seed,
    multinomial,
    rand,
    rand_like,
    randint,
    randn_like,
    random_order,
    shape_with,
    shuffle,
    standard_normal,
)
from msnb.primitives import Tensor
from msnb.primitives.elementwise import EXP, LOG, WHERE
from msnb.primitives.indexing import IN_RANGE, written
from msnb.primitives.shapes import IOTA
from msnb.primitives.special import GAMMA_QUANTILE, NORMAL_QUANTILE, POISSON_QUANTILE


def _shares(shape: Sizes, seed: Seed) -> Tensor:
    """Even draws in float64 that are neither 0 nor 1, where a quantile may be infinite."""
    return draw("uniform", shape, dtypes.float64, seed).maximum(2.0**-54)


def _positive(name: str, given: TensorLike, or_zero: bool = False) -> Tensor:
    x = Tensor(given, dtypes.float64)
    is_valid = (x >= 0 if or_zero else x > 0) & x.isfinite()
    return required(x, is_valid, f"`{name}` must be finite, and {'not negative' if or_zero else 'positive'}")


@operation()
def gamma(shape: Sizes, alpha: TensorLike, beta: TensorLike, seed: Seed = None) -> Tensor:
    """Random float32 numbers from the gamma distribution of shape `alpha` and scale `beta`."""
    unscaled = GAMMA_QUANTILE(_positive("alpha", alpha), _shares(shape_with(shape, alpha, beta), seed))
    return Tensor(unscaled * _positive("beta", beta), dtypes.float32)


@operation()
def random_gamma(shape: Sizes, alpha: TensorLike, seed: Seed = None) -> Tensor:
    """For each `alpha`, random numbers from the gamma distribution. Its axes follow those of `shape`."""
    shapes = as_float(alpha)
    shares = _shares((*as_tuple(shape), *shapes.shape), seed)
    return Tensor(GAMMA_QUANTILE(_positive("alpha", shapes), shares), shapes.dtype)


@operation()
def poisson(shape: Sizes, mean: TensorLike, seed: Seed = None) -> Tensor:
    """Random int32 counts from Poisson's distribution. `mean` broadcasts with the shape."""
    return Tensor(
        POISSON_QUANTILE(_positive("mean", mean, True), _shares(shape_with(shape, mean), seed)), dtypes.int32
    )


@operation()
def random_poisson(
    shape: Sizes, rate: TensorLike, seed: Seed = None, dtype: DTypeLike = dtypes.float32
) -> Tensor:
    """For each `rate`, random counts from Poisson's distribution. Its axes follow those of `shape`."""
    rates = _positive("rate", rate, or_zero=True)
    return Tensor(POISSON_QUANTILE(rates, _shares((*as_tuple(shape), *rates.shape), seed)), dtype)


@operation()
def standard_laplace(shape: Sizes, seed: Seed = None) -> Tensor:
    """Random float32 numbers from Laplace's distribution, around 0 with scale 1."""
    shares = _shares(shape, seed)
    return Tensor(WHERE(shares < 0.5, LOG(2 * shares), -LOG(2 - 2 * shares)), dtypes.float32)


@operation()
def laplace(shape: Sizes, mean: Numeric, lambda_param: Numeric, seed: Seed = None) -> Tensor:
    """Random numbers from Laplace's distribution. `mean` and the scale broadcast with the shape."""
    centre, scale, noise = common(
        mean, lambda_param, standard_laplace(shape_with(shape, mean, lambda_param), seed)
    )
    return centre + scale * noise


def _cauchy(shape: Sizes, median: float, sigma: float, dtype: DTypeLike) -> Tensor:
    return Tensor(median + _positive("sigma", sigma) * (math.pi * (_shares(shape, None) - 0.5)).tan(), dtype)


def _truncated_normal(shape: Sizes, low: Tensor, high: Tensor, seed: Seed) -> Tensor:
    """Standard normal draws between bounds. They are made on the side below 0, whose tail has the digits."""
    low = required(low, low < high, "the lower bound of a truncated distribution must be below the upper one")
    side = WHERE(low + high > 0, -1, 1)
    start, end = ((-side * bound / math.sqrt(2)).erfc() / 2 for bound in (low, high))
    return (side * NORMAL_QUANTILE(start + (end - start) * _shares(shape, seed))).clamp(low, high)


# Choosing


@operation(operator=True, settings=("numsamples", "replacement"))
def multinomial_with_replacement(
    x: TensorLike, seed: Integer, offset: Integer, numsamples: int, replacement: bool = False
) -> Tensor:
    """Draw positions along the last axis, in proportion to the weights there, as int64."""
    stream = None if int(seed) == -1 else joined_seed(int(seed), int(offset))
    return Tensor(multinomial(x, numsamples, replacement, stream), dtypes.int64)


@operation()
def choice_with_mask(input_x: TensorLike, count: int = 256, seed: Seed = None) -> tuple[Tensor, Tensor]:
    """The positions of `count` true elements, drawn at random; and which are real, if there were too few."""
    mask, [count] = require_rank("choice_with_mask", input_x, at_least=1), whole_numbers("count", count, 1)
    places = mask.argwhere()
    chosen = places[random_order(places.shape[0], seed)[:count]]
    padded = written(full((count, mask.ndim), 0, dtypes.int32), IOTA(chosen.shape[0]), chosen)
    return padded, IOTA(count) < chosen.shape[0]


def _candidates(
    chances: Tensor, true_classes: TensorLike, num_true: int, num_sampled: int, unique: bool, seed: int,
    avoids_true: bool = False,
) -> Tensors:  # fmt: skip
    """The classes drawn, and how often the true ones and those drawn are expected to be."""
    true = IN_RANGE(require_rank("`true_classes`", true_classes, 2), chances.size, what="class")
    require_same_shape("a row of `true_classes`", known_shape(true)[1:], (num_true,))
    weights = written(chances, true, 0) if avoids_true else chances
    sampled = Tensor(multinomial(weights, num_sampled, not unique, seed or None), true.dtype)
    expected = _inclusion(chances, num_sampled) if unique else chances * num_sampled
    return sampled, Tensor(expected[true], dtypes.float32), Tensor(expected[sampled], dtypes.float32)


def _inclusion(chances: Tensor, count: int) -> Tensor:
    """Each class's chance to be drawn, in as many tries as bring `count` distinct classes on average."""
    misses, tries = (-chances).log1p().maximum(-50), Tensor(count, dtypes.float64)
    for _ in range(40):  # Newton's steps, which rise to the root, since the function is concave
        missed = EXP(tries * misses)
        tries = tries + (count - (1 - missed).sum()) / (-misses * missed).sum().maximum(1e-15)
    return -(tries * misses).expm1()


@operation(
    operator=True,
    settings=("num_true", "num_sampled", "unique", "range_max", "seed", "remove_accidental_hits"),
)
def uniform_candidate_sampler(
    true_classes: TensorLike, num_true: int, num_sampled: int, unique: bool, range_max: int, seed: int = 0,
    remove_accidental_hits: bool = False,
) -> Tensors:  # fmt: skip
    """Classes below `range_max`, all equally likely; and how often the true ones and these are expected."""
    chances = full((range_max,), 1 / range_max, dtypes.float64)
    return _candidates(chances, true_classes, num_true, num_sampled, unique, seed, remove_accidental_hits)


@operation(operator=True, settings=("num_true", "num_sampled", "unique", "range_max", "seed"))
def log_uniform_candidate_sampler(
    true_classes: TensorLike, num_true: int = 1, num_sampled: int = 5, unique: bool = True,
    range_max: int = 5, seed: int = 0,
) -> Tensors:  # fmt: skip
    """`uniform_candidate_sampler`, but the chance of class k goes with `log((k + 2) / (k + 1))`."""
    chances = (1 / Tensor(IOTA(range_max) + 1, dtypes.float64)).log1p() / math.log(range_max + 1)
    return _candidates(chances, true_classes, num_true, num_sampled, unique, seed)


# Operator classes


@operator_class()
def StandardNormal(shape: Sizes, *, seed: int = 0, seed2: int = 0) -> Tensor:
    """Random numbers from the standard normal distribution."""
    return standard_normal(shape, joined_seed(seed, seed2))


@operator_class()
def UniformReal(shape: Sizes, *, seed: int = 0, seed2: int = 0) -> Tensor:
    """Random numbers, spread evenly from 0 up to 1."""
    return rand(shape, seed=joined_seed(seed, seed2))


@operator_class()
def UniformInt(shape: Sizes, minval: Numeric, maxval: Numeric, *, seed: int = 0, seed2: int = 0) -> Tensor:
    """Random integers, from `minval` up to but not including `maxval`."""
    return randint(minval, maxval, shape, joined_seed(seed, seed2), dtype=dtypes.int32)


@operator_class()
def Multinomial(
    x: TensorLike, num_samples: int, *, seed: int = 0, seed2: int = 0, dtype: DTypeLike = dtypes.int32
) -> Tensor:
    """Draw positions along the last axis, with replacement, in proportion to the weights there."""
    return Tensor(multinomial(x, num_samples, True, joined_seed(seed, seed2)), dtype)


@operator_class()
def StandardLaplace(shape: Sizes, *, seed: int = 0, seed2: int = 0) -> Tensor:
    """Random numbers from Laplace's distribution, around 0 with scale 1."""
    return standard_laplace(shape, joined_seed(seed, seed2))


@operator_class()
def Gamma(shape: Sizes, alpha: TensorLike, beta: TensorLike, *, seed: int = 0, seed2: int = 0) -> Tensor:
    """Random numbers from the gamma distribution of shape `alpha` and scale `beta`."""
    return gamma(shape, alpha, beta, joined_seed(seed, seed2))


@operator_class()
def RandomGamma(shape: Sizes, alpha: TensorLike, *, seed: int = 0, seed2: int = 0) -> Tensor:
    """For each `alpha`, random numbers from the gamma distribution. Its axes follow those of `shape`."""
    return random_gamma(shape, alpha, joined_seed(seed, seed2))


@operator_class()
def Poisson(shape: Sizes, mean: TensorLike, *, seed: int = 0, seed2: int = 0) -> Tensor:
    """Random counts from Poisson's distribution. `mean` broadcasts with the shape."""
    return poisson(shape, mean, joined_seed(seed, seed2))


@operator_class()
def RandomPoisson(
    shape: Sizes, rate: TensorLike, *, seed: int = 0, seed2: int = 0, dtype: DTypeLike = dtypes.int64
) -> Tensor:
    """For each `rate`, random counts from Poisson's distribution. Its axes follow those of `shape`."""
    return random_poisson(shape, rate, joined_seed(seed, seed2), dtype)


@operator_class()
def Bernoulli(x: TensorLike, p: Numeric = 0.5, *, seed: int = -1, offset: int = 0) -> Tensor:
    """A tensor like `x` in which each element is 1 with probability `p`, and otherwise 0."""
    return bernoulli(x, p, None if seed == -1 else joined_seed(seed, offset))


@operator_class()
def Cauchy(*, size: Sizes, median: float = 0.0, sigma: float = 1.0) -> Tensor:
    """Random numbers from Cauchy's distribution."""
    return _cauchy(size, median, sigma, dtypes.float32)


@operation(ops=False, method=True, operator="LogNormalReverse", settings=("mean", "std"))
def log_normal(input: TensorLike, mean: float = 1.0, std: float = 2.0) -> Tensor:
    """A tensor like this one, of random numbers whose logarithms are normal with this mean and deviation."""
    return EXP(mean + std * randn_like(input))


@operator_class()
def TruncatedNormal(
    shape: Sizes, *, dtype: DTypeLike = dtypes.float32, seed: int = 0, seed2: int = 0
) -> Tensor:
    """Random numbers from the standard normal distribution, all between -2 and 2."""
    bound = Tensor(2, dtypes.float64)
    return Tensor(_truncated_normal(shape, -bound, bound, joined_seed(seed, seed2)), dtype)


@operator_class()
def ParameterizedTruncatedNormal(
    shape: Sizes, mean: TensorLike, stdevs: TensorLike, min: TensorLike, max: TensorLike, *, seed: int = 0,
    seed2: int = 0,
) -> Tensor:  # fmt: skip
    """Normal random numbers between bounds. Each parameter is one number, or one for each row."""
    centre, scale, low, high = (
        Tensor(each, dtypes.float64).ravel()[(..., *[None] * (len(as_tuple(shape)) - 1))]
        for each in (mean, _positive("stdevs", stdevs), min, max)
    )
    noise = _truncated_normal(
        shape, (low - centre) / scale, (high - centre) / scale, joined_seed(seed, seed2)
    )
    return Tensor(centre + scale * noise, as_float(mean).dtype)


@operator_class()
def NonDeterministicInts(shape: Sizes, *, dtype: DTypeLike = dtypes.int64) -> Tensor:
    """Random integers from the whole range of a dtype. Unlike MindSpore's, they follow `set_seed`."""
    halves = draw("bits", (2, *as_tuple(shape)), dtypes.int64)  # which are not negative
    return Tensor(halves[0].bitwise_left_shift(1) ^ halves[1], dtype)


@operator_class()
def RandomShuffle(x: TensorLike, *, seed: int = 0, seed2: int = 0) -> Tensor:
    """The rows in a random order."""
    return shuffle(x, joined_seed(seed, seed2))


@operator_class()
def Randperm(n: Sizes, *, max_length: int = 1, pad: int = -1, dtype: DTypeLike = dtypes.int32) -> Tensor:
    """The integers below `n` in a random order, lengthened with `pad` to `max_length`."""
    [count] = as_tuple(IN_RANGE(n, max_length + 1, what="`n`"))
    return written(full((max_length,), pad, dtype), IOTA(count), random_order(count, None))


@operator_class()
def RandomChoiceWithMask(
    input_x: TensorLike, *, count: int = 256, seed: int = 0, seed2: int = 0
) -> tuple[Tensor, Tensor]:
    """The positions of `count` true elements, drawn at random; and which are real, if there were too few."""
    return choice_with_mask(input_x, count, joined_seed(seed, seed2))


# Methods


@tensor_method("uniform", in_place="uniform_")
def _uniform(self: Tensor, from_: Numeric = 0, to: Numeric = 1, generator: Seed = None) -> Tensor:
    """Random numbers, spread evenly between the bounds."""
    return from_ + (to - from_) * rand_like(self, generator)


@in_place_method("normal_")
def _normal(self: Tensor, mean: Numeric = 0, std: Numeric = 1, *, generator: Seed = None) -> Tensor:
    """Random numbers from a normal distribution."""
    return mean + std * randn_like(self, generator)


@operation(ops="bernoulli_ext", method="bernoulli", mint="bernoulli")
def _bernoulli(input: TensorLike, *, generator: Seed = None) -> Tensor:
    """1 with the probability that each element gives, and otherwise 0."""
    x = as_tensor(input)
    return bernoulli(x, required(x, (x >= 0) & (x <= 1), "probabilities must be between 0 and 1"), generator)


@in_place_method("bernoulli_")
def _coin_flips(self: Tensor, p: Numeric = 0.5, *, generator: Seed = None) -> Tensor:
    """1 with probability `p`, and otherwise 0."""
    return bernoulli(self, p, generator)


@in_place_method("exponential_")
def _exponential(self: Tensor, lambd: float = 1, *, generator: Seed = None) -> Tensor:
    """Random numbers from the exponential distribution, whose mean is `1 / lambd`."""
    return -LOG(_shares(self.shape, generator)) / _positive("lambd", lambd)


@in_place_method("random_")
def _whole_numbers(
    self: Tensor, from_: Numeric = 0, to: Numeric | None = None, *, generator: Seed = None
) -> Tensor:
    """Random whole numbers from `from_` on and below `to`: by default, as far as the dtype holds them all."""
    if to is None and dtypes.is_float(self.dtype):
        to = 2 ** (dtypes.finfo(self.dtype.dtype).nmant + 1) + 1
    elif to is None:
        to = 2 if dtypes.is_bool(self.dtype) else min(np.iinfo(self.dtype.dtype).max + 1, 2**63 - 1)
    return randint(from_, to, self.shape, generator, dtype=self.dtype)


@tensor_method("cauchy")
def _cauchy_method(self: Tensor, median: float = 0.0, sigma: float = 1.0) -> Tensor:
    """A tensor like this one, of random numbers from Cauchy's distribution."""
    return _cauchy(self.shape, median, sigma, as_float(self).dtype)
