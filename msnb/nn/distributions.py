"""Probability distributions, which are `mindspore.nn.probability.distribution`.

Each method also takes the distribution's parameters, after its own arguments, in place of those it was made
with. So `Normal().log_prob(x, mean, sd)` serves for parameters that a network computes.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from msnb import ops
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.tensor import TensorLike
from msnb.ir import dtypes
from msnb.nn.arguments import one_of
from msnb.nn.cell import Cell
from msnb.ops.arguments import as_float
from msnb.ops.declaring import missing_name
from msnb.ops.random import gumbel, shape_with
from msnb.ops.tensors.special import log_normal_cdf, normal_cdf
from msnb.primitives import Tensor

__all__ = ["Bernoulli", "Categorical", "Distribution", "Exponential", "Normal", "Uniform"]

Given = TensorLike | None

_METHODS = """prob log_prob cdf log_cdf survival_function log_survival mean sd var mode entropy kl_loss
cross_entropy sample get_dist_args get_dist_type""".split()


@branches_on_tensors
def _require(holds: Tensor, message: str) -> None:
    if not holds.all():
        raise ValueError(message)


class Distribution(Cell):
    """What the distributions share. Calling one with a method's name calls that method."""

    _names: tuple[str, ...] = ()  # of the parameters
    _needs = ""  # what `_is_valid` asks of them

    def __init__(self, seed: int | None, dtype: dtypes.DType, name: str, param: Mapping[str, Given]) -> None:
        super().__init__()
        self.seed, self.dtype, self.name = seed, dtype, name
        for key, value in param.items():  # as attributes, so that a Parameter among them is trained
            setattr(
                self, f"{key}_value", value if value is None or isinstance(value, Tensor) else as_float(value)
            )

    def construct(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, one_of("name", name, _METHODS))(*args, **kwargs)

    def get_dist_type(self) -> str:
        """The name of its class, as `kl_loss` takes it."""
        return self.cls_name

    def get_dist_args(self, *args: Given, **kwargs: Given) -> tuple[Tensor, ...]:
        """The parameters: those given here, and else its own."""
        if len(args) > len(self._names) or not kwargs.keys() <= set(self._names[len(args) :]):
            raise TypeError(f"the parameters of {self.cls_name} are {', '.join(self._names)}")
        given, found = dict(zip(self._names, args)) | kwargs, []
        for key in self._names:
            if (value := getattr(self, f"{key}_value") if given.get(key) is None else given[key]) is None:
                raise ValueError(f"this {self.cls_name} was made without `{key}`, so each call must give it")
            found.append(as_float(value))
        invoke(_require, self._is_valid(*found), f"{self.cls_name} needs {self._needs}")
        return tuple(found)

    def _formula(
        self, name: str, first: Sequence[Any], args: Sequence[Given], kwargs: Mapping[str, Given]
    ) -> Tensor:
        return getattr(self, f"_{name}")(*first, *self.get_dist_args(*args, **kwargs))

    def _is_valid(self, *parameters: Tensor) -> Tensor:
        raise NotImplementedError

    def log_prob(self, value: TensorLike, *args: Given, **kwargs: Given) -> Tensor:
        """The logarithm of the density at `value`, or of its probability."""
        return self._formula("log_prob", [as_float(value)], args, kwargs)

    def prob(self, value: TensorLike, *args: Given, **kwargs: Given) -> Tensor:
        """The density at `value`, or its probability."""
        return self.log_prob(value, *args, **kwargs).exp()

    def cdf(self, value: TensorLike, *args: Given, **kwargs: Given) -> Tensor:
        """The probability of at most `value`."""
        return self._formula("cdf", [as_float(value)], args, kwargs)

    def log_cdf(self, value: TensorLike, *args: Given, **kwargs: Given) -> Tensor:
        """The logarithm of `cdf`."""
        return self._formula("log_cdf", [as_float(value)], args, kwargs)

    def _log_cdf(self, value: Tensor, *parameters: Tensor) -> Tensor:
        return self.cdf(value, *parameters).log()

    def survival_function(self, value: TensorLike, *args: Given, **kwargs: Given) -> Tensor:
        """The probability of more than `value`."""
        return self._formula("survival", [as_float(value)], args, kwargs)

    def _survival(self, value: Tensor, *parameters: Tensor) -> Tensor:
        return 1 - self.cdf(value, *parameters)

    def log_survival(self, value: TensorLike, *args: Given, **kwargs: Given) -> Tensor:
        """The logarithm of `survival_function`."""
        return self._formula("log_survival", [as_float(value)], args, kwargs)

    def _log_survival(self, value: Tensor, *parameters: Tensor) -> Tensor:
        return self.survival_function(value, *parameters).log()

    def mean(self, *args: Given, **kwargs: Given) -> Tensor:
        """The mean."""
        return self._formula("mean", (), args, kwargs)

    def var(self, *args: Given, **kwargs: Given) -> Tensor:
        """The variance."""
        return self._formula("var", (), args, kwargs)

    def sd(self, *args: Given, **kwargs: Given) -> Tensor:
        """The standard deviation."""
        return self.var(*args, **kwargs).sqrt()

    def mode(self, *args: Given, **kwargs: Given) -> Tensor:
        """The likeliest value."""
        return self._formula("mode", (), args, kwargs)

    def entropy(self, *args: Given, **kwargs: Given) -> Tensor:
        """The entropy, in nats."""
        return self._formula("entropy", (), args, kwargs)

    def kl_loss(self, dist: str, *args: Given, **kwargs: Given) -> Tensor:
        """The Kullback-Leibler divergence from another of its kind, whose parameters come first."""
        one_of("dist", dist, [self.get_dist_type()])
        if len(args) < (count := len(self._names)):
            raise TypeError(f"give the other distribution's {' and '.join(self._names)}, by position")
        return self._formula("divergence", self.get_dist_args(*args[:count]), args[count:], kwargs)

    def cross_entropy(self, dist: str, *args: Given, **kwargs: Given) -> Tensor:
        """Its entropy, plus `kl_loss`."""
        return self.kl_loss(dist, *args, **kwargs) + self.entropy(*args[len(self._names) :], **kwargs)

    def sample(self, shape: Sequence[int] = (), *args: Given, **kwargs: Given) -> Tensor:
        """Draws, with the axes of `shape` before those of the parameters. A continuous one has a gradient."""
        return Tensor(self._formula("sample", [tuple(shape)], args, kwargs), self.dtype)


def _expected_log(weights: Tensor, probs: Tensor) -> Tensor:
    """`weights * log(probs)`. What cannot happen adds nothing, and makes no NaN in a gradient."""
    return weights * ops.where(weights == 0, 1, probs).log()


class Normal(Distribution):
    """The normal distribution, with a mean and a standard deviation."""

    _names, _needs = ("mean", "sd"), "a positive `sd`"

    def __init__(
        self, mean: Given = None, sd: Given = None, seed: int | None = None,
        dtype: dtypes.DType = dtypes.float32, name: str = "Normal",
    ) -> None:  # fmt: skip
        super().__init__(seed, dtype, name, {"mean": mean, "sd": sd})

    def _is_valid(self, *parameters: Tensor) -> Tensor:
        return parameters[1] > 0

    def _log_prob(self, x: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
        return -0.5 * ((x - mean) / sd) ** 2 - sd.log() - math.log(math.tau) / 2

    def _cdf(self, x: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
        return normal_cdf((x - mean) / sd)

    def _survival(self, value: Tensor, *parameters: Tensor) -> Tensor:
        return self._cdf(-value, -parameters[0], parameters[1])

    def _log_cdf(self, value: Tensor, *parameters: Tensor) -> Tensor:
        mean, sd = parameters
        return log_normal_cdf((value - mean) / sd)

    def _log_survival(self, value: Tensor, *parameters: Tensor) -> Tensor:
        return self._log_cdf(-value, -parameters[0], parameters[1])

    def _mean(self, mean: Tensor, sd: Tensor) -> Tensor:
        return mean + ops.zeros_like(sd)

    _mode = _mean

    def _var(self, mean: Tensor, sd: Tensor) -> Tensor:
        return sd * sd + ops.zeros_like(mean)

    def _entropy(self, mean: Tensor, sd: Tensor) -> Tensor:
        return 0.5 - self._log_prob(mean, mean, sd)

    def _divergence(self, other_mean: Tensor, other_sd: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
        log_ratio = sd.log() - other_sd.log()
        return (((mean - other_mean) / other_sd) ** 2 + ops.expm1(2 * log_ratio)) / 2 - log_ratio

    def _sample(self, shape: tuple[int, ...], mean: Tensor, sd: Tensor) -> Tensor:
        return mean + sd * ops.randn((*shape, *shape_with((), mean, sd)), seed=self.seed)


class Uniform(Distribution):
    """Every number from `low` to `high` is as likely."""

    _names, _needs = ("low", "high"), "`low` below `high`"

    def __init__(
        self, low: Given = None, high: Given = None, seed: int | None = None,
        dtype: dtypes.DType = dtypes.float32, name: str = "Uniform",
    ) -> None:  # fmt: skip
        super().__init__(seed, dtype, name, {"low": low, "high": high})

    def _is_valid(self, *parameters: Tensor) -> Tensor:
        return parameters[0] < parameters[1]

    def _log_prob(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return ops.where((low <= x) & (x <= high), -(high - low).log(), -math.inf)

    def _cdf(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return ((x - low) / (high - low)).clamp(0, 1)

    def _mean(self, low: Tensor, high: Tensor) -> Tensor:
        return (low + high) / 2

    def _mode(self, low: Tensor, high: Tensor) -> Tensor:
        raise NotImplementedError("a uniform distribution has no one mode")

    def _var(self, low: Tensor, high: Tensor) -> Tensor:
        return (high - low) ** 2 / 12

    def _entropy(self, low: Tensor, high: Tensor) -> Tensor:
        return (high - low).log()

    def _divergence(self, other_low: Tensor, other_high: Tensor, low: Tensor, high: Tensor) -> Tensor:
        is_inside = (other_low <= low) & (high <= other_high)
        return ops.where(is_inside, ((other_high - other_low) / (high - low)).log(), math.inf)

    def _sample(self, shape: tuple[int, ...], low: Tensor, high: Tensor) -> Tensor:
        return low + (high - low) * ops.rand((*shape, *shape_with((), low, high)), seed=self.seed)


class Exponential(Distribution):
    """The wait for an event that comes at a steady `rate`."""

    _names, _needs = ("rate",), "a positive `rate`"

    def __init__(
        self, rate: Given = None, seed: int | None = None, dtype: dtypes.DType = dtypes.float32,
        name: str = "Exponential",
    ) -> None:  # fmt: skip
        super().__init__(seed, dtype, name, {"rate": rate})

    def _is_valid(self, *parameters: Tensor) -> Tensor:
        return parameters[0] > 0

    def _log_prob(self, x: Tensor, rate: Tensor) -> Tensor:
        return ops.where(x >= 0, rate.log() - rate * x, -math.inf)

    def _cdf(self, x: Tensor, rate: Tensor) -> Tensor:
        return -ops.expm1(-rate * x.clamp(0))

    def _survival(self, value: Tensor, *parameters: Tensor) -> Tensor:
        return self._log_survival(value, *parameters).exp()

    def _log_survival(self, value: Tensor, *parameters: Tensor) -> Tensor:
        return -parameters[0] * value.clamp(0)

    def _mean(self, rate: Tensor) -> Tensor:
        return 1 / rate

    def _mode(self, rate: Tensor) -> Tensor:
        return ops.zeros_like(rate)

    def _var(self, rate: Tensor) -> Tensor:
        return rate**-2

    def _entropy(self, rate: Tensor) -> Tensor:
        return 1 - rate.log()

    def _divergence(self, other: Tensor, rate: Tensor) -> Tensor:
        return other / rate - 1 - (other / rate).log()

    def _sample(self, shape: tuple[int, ...], rate: Tensor) -> Tensor:
        return -ops.log1p(-ops.rand((*shape, *rate.shape), seed=self.seed)) / rate


class Bernoulli(Distribution):
    """1 with the probability `probs`, and otherwise 0. Its methods call that parameter `probs1`."""

    _names, _needs = ("probs1",), "probabilities from 0 to 1"

    def __init__(
        self, probs: Given = None, seed: int | None = None, dtype: dtypes.DType = dtypes.int32,
        name: str = "Bernoulli",
    ) -> None:  # fmt: skip
        super().__init__(seed, dtype, name, {"probs1": probs})

    def _is_valid(self, *parameters: Tensor) -> Tensor:
        return (parameters[0] >= 0) & (parameters[0] <= 1)

    def _log_prob(self, x: Tensor, p: Tensor) -> Tensor:
        return _expected_log(x, p) + _expected_log(1 - x, 1 - p)

    def _cdf(self, x: Tensor, p: Tensor) -> Tensor:
        return ops.where(x < 0, 0, ops.where(x < 1, 1 - p, 1))

    def _mean(self, p: Tensor) -> Tensor:
        return Tensor(p)

    def _mode(self, p: Tensor) -> Tensor:
        return Tensor(p > 0.5, self.dtype)

    def _var(self, p: Tensor) -> Tensor:
        return p * (1 - p)

    def _entropy(self, p: Tensor) -> Tensor:
        return -self._log_prob(p, p)

    def _divergence(self, other: Tensor, p: Tensor) -> Tensor:
        return self._log_prob(p, p) - self._log_prob(p, other)

    def _sample(self, shape: tuple[int, ...], p: Tensor) -> Tensor:
        return ops.rand((*shape, *p.shape), seed=self.seed) < p


class Categorical(Distribution):
    """A whole number from 0 on, with the probabilities along the last axis of `probs`."""

    _names, _needs = ("probs",), "probabilities that add up to 1 along their last axis"

    def __init__(
        self, probs: Given = None, seed: int | None = None, dtype: dtypes.DType = dtypes.int32,
        name: str = "Categorical",
    ) -> None:  # fmt: skip
        super().__init__(seed, dtype, name, {"probs": probs})

    @property
    def probs(self) -> Tensor:
        """The probabilities that it was made with."""
        return self.get_dist_args()[0]

    def _is_valid(self, *parameters: Tensor) -> Tensor:
        """The margin is that of a softmax in float16."""
        return (parameters[0] >= 0).all(-1) & (abs(parameters[0].sum(-1) - 1) < 1e-2)

    def _numbers(self, probs: Tensor) -> Tensor:
        return ops.arange(probs.shape[-1])

    def _log_prob(self, x: Tensor, probs: Tensor) -> Tensor:
        return ops.where(x[..., None] == self._numbers(probs), probs, 0).sum(-1).log()

    def _cdf(self, x: Tensor, probs: Tensor) -> Tensor:
        return ops.where(x[..., None] >= self._numbers(probs), probs, 0).sum(-1)

    def _mean(self, probs: Tensor) -> Tensor:
        """As in MindSpore, the mean and the variance keep the last axis."""
        return (probs * self._numbers(probs)).sum(-1)[..., None]

    def _mode(self, probs: Tensor) -> Tensor:
        return Tensor(probs.argmax(-1), self.dtype)

    def _var(self, probs: Tensor) -> Tensor:
        return (probs * (self._numbers(probs) - self._mean(probs)) ** 2).sum(-1)[..., None]

    def _entropy(self, probs: Tensor) -> Tensor:
        return -_expected_log(probs, probs).sum(-1)

    def _divergence(self, other: Tensor, probs: Tensor) -> Tensor:
        return (_expected_log(probs, probs) - _expected_log(probs, other)).sum(-1)

    def _sample(self, shape: tuple[int, ...], probs: Tensor) -> Tensor:
        return (probs.log() + gumbel((*shape, *probs.shape), self.seed)).argmax(-1)


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
