"""Random numbers. The state is a hidden Parameter, so each draw is a read and a write on the U chain.

It holds the seed and the number of draws so far, and a draw is a pure function of the two. So a program draws
the same numbers in both modes and at every `jit_level`, and a compiled one draws new numbers on each call.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import contextlib
import secrets
from typing import Any, TypeAlias

import numpy as np

from msnb.core import promotion, recording
from msnb.core.operands import Number
from msnb.core.tensor import DTypeLike, Integer, Numeric, Size, Sizes, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_float,
    as_tuple,
    choice,
    probability,
    require_rank,
    required,
    spread,
    whole_numbers,
)
from msnb.ops.declaring import operation
from msnb.ops.network.activations import softmax
from msnb.ops.tensors.creation import one_hot_of_classes
from msnb.primitives import OPS, Parameter, Tensor
from msnb.primitives.elementwise import LOG, WHERE
from msnb.primitives.random import RANDOM
from msnb.primitives.shapes import BROADCAST_TO


def _checked_seed(seed: object) -> Any:
    if isinstance(seed, Number) and seed.kind is int:
        return OPS["in_range"](Tensor(seed), 2**63 - 1, what="seed").item()
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer):
        raise TypeError(f"a seed must be an integer, not {type(seed).__name__}")
    if not 0 <= seed < 2**63:
        raise ValueError(f"a seed must be at least 0 and less than 2**63, not {seed}")
    return int(seed)


class Generator:
    """A stream of random numbers of its own."""

    def __init__(self) -> None:
        self._state = Parameter(np.zeros(2, np.int64), "random_state", requires_grad=False)

    def manual_seed(self, seed: int) -> Generator:
        """Restart the stream from a seed."""
        self.set_state(Tensor([_checked_seed(seed), 0]))
        return self

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return int(self._state[0])

    def get_state(self) -> Tensor:
        """The seed and the number of draws so far, for `set_state`."""
        return self._state.value()

    def set_state(self, state: TensorLike) -> None:
        """Go back to what `get_state` gave."""
        self._state.set_data(state)

    def _next_key(self) -> Tensor:
        key = self.get_state()
        self.set_state(key + Tensor([0, 1]))
        return key


Seed: TypeAlias = int | Generator | None
"""Which stream to draw from: that of a seed, a Generator, or the default one."""

default_generator = Generator().manual_seed(secrets.randbits(63))
_restarts = Parameter(np.zeros((), np.int64), "random_restarts", requires_grad=False)  # calls of `set_seed`


class _OwnStream(Generator):
    """For the operations that were given one `seed`.

    A compiled `set_seed` cannot know which of these there will be, so each finds out that it has to restart.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.manual_seed(seed)
        self._restarts_seen = Parameter(np.zeros((), np.int64), "random_restarts_seen", requires_grad=False)

    def _next_key(self) -> Tensor:
        state, restarts = self.get_state(), _restarts.value()
        self.set_state(WHERE(self._restarts_seen == restarts, state, state * Tensor([1, 0])))
        self._restarts_seen.set_data(restarts)
        return super()._next_key()


_seeded: dict[int, Generator] = {}


class _Settings:
    seed: int | None = None


_settings = _Settings()


def set_seed(seed: int) -> None:
    """Restart every stream of msnb's, and, as MindSpore does, NumPy's global one."""
    seed = _checked_seed(seed)
    trace = _cell_being_set_up()
    # Where the cell's graph has yet to draw, the seed is set at once, for the Parameters that are made next.
    is_early = trace and not any(state in trace.refs for state in (default_generator._state, _restarts))
    with recording.using(None) if is_early else contextlib.nullcontext():
        default_generator.manual_seed(seed)
        _restarts.set_data(_restarts + 1)
    with recording.using(None) if trace else contextlib.nullcontext():
        recording.invoke(_seed_python, seed)


@recording.branches_on_tensors
def _seed_python(seed: int) -> None:
    """The front end compiles this, so that it happens on each call."""
    np.random.seed(seed % 2**32)
    _settings.seed = seed


def _cell_being_set_up() -> Any:
    """The trace of a notebook's cell, in a statement that has no tensors. Those run before the graph does."""
    trace = recording.front_end()
    if trace is None or not trace.can_set_up or trace.is_using_graph or trace.depth:
        return None
    if trace.region.nodes:  # the cell answers this error by running the whole statement as plain Python
        raise TypeError("here `set_seed` would come before the Python above it. Give it a line of its own")
    return trace


def get_seed() -> int | None:
    """What `set_seed` was last given, or None."""
    return recording.read_attribute(_settings, "seed")


def manual_seed(seed: int) -> Generator:
    """Restart the default stream only."""
    return default_generator.manual_seed(seed)


def initial_seed() -> int:
    """The seed that the default generator started from."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The state of the default stream, for `set_rng_state`."""
    return default_generator.get_state()


def set_rng_state(state: TensorLike) -> None:
    """Put the default stream back to what `get_rng_state` gave."""
    default_generator.set_state(state)


def stream_for(seed: int | Generator | None) -> Generator:
    if seed is None or isinstance(seed, Generator):
        return seed or default_generator
    if (seed := int(_checked_seed(seed))) not in _seeded:
        with recording.using(None):
            _seeded[seed] = _OwnStream(seed)
    return _seeded[seed]


def joined_seed(seed: int, seed2: int) -> int | None:
    """The operator classes take two seeds. Two zeros mean the default stream."""
    return (_checked_seed(seed) + (_checked_seed(seed2) << 32)) % 2**63 or None


def draw(distribution: str, shape: Sizes, dtype: DTypeLike | None = None, seed: Seed = None) -> Tensor:
    dtype = dtypes.to_numpy(dtype or dtypes.float32)
    if dtypes.is_float(dtype) == (distribution == "bits"):
        raise TypeError(f"a {distribution} distribution gives floats, not {dtype}")
    return RANDOM(stream_for(seed)._next_key(), *as_tuple(shape), distribution=distribution, dtype=dtype.name)


@operation()
def rand(*size: Sizes, dtype: DTypeLike | None = None, seed: Seed = None) -> Tensor:
    """Random numbers, spread evenly from 0 up to 1."""
    return draw("uniform", spread(size), dtype, seed)


@operation()
def randn(*size: Sizes, dtype: DTypeLike | None = None, seed: Seed = None) -> Tensor:
    """Random numbers from the standard normal distribution."""
    return draw("normal", spread(size), dtype, seed)


@operation()
def rand_like(input: TensorLike, seed: Seed = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """`rand`, with the shape and dtype of `input`."""
    return draw("uniform", as_tensor(input).shape, dtype or as_tensor(input).dtype, seed)


@operation()
def randn_like(input: TensorLike, seed: Seed = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """`randn`, with the shape and dtype of `input`."""
    return draw("normal", as_tensor(input).shape, dtype or as_tensor(input).dtype, seed)


@operation()
def randint(
    low: Numeric, high: Numeric, size: Sizes, seed: Seed = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Random integers, from `low` up to but not including `high`."""
    if any(as_tensor(bound).dtype in dtypes.float_ for bound in (low, high)):
        raise TypeError("the bounds of random integers must be integers")
    count = Tensor(high, dtypes.int64) - low
    count = required(count, count > 0, "the low bound of random integers must be below the high one")
    return Tensor(low + draw("bits", size, dtypes.int64, seed) % count, dtype)


@operation()
def randint_like(
    input: TensorLike, low: Numeric, high: Numeric, seed: Seed = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """`randint`, with the shape and dtype of `input`."""
    return randint(low, high, as_tensor(input).shape, seed, dtype=dtype or as_tensor(input).dtype)


def shape_with(shape: Sizes, *parameters: TensorLike) -> tuple[Size, ...]:
    """Each element gets a draw of its own, even where the parameters have more axes than `shape`."""
    shaped = [each for each in map(as_tensor, parameters) if each.ndim]
    return sum(shaped, BROADCAST_TO(0, *as_tuple(shape))).shape


@operation()
def standard_normal(shape: Sizes, seed: Seed = None) -> Tensor:
    """Random float32 numbers from the standard normal distribution."""
    return draw("normal", shape, seed=seed)


@operation()
def normal(shape: Sizes, mean: Numeric, stddev: Numeric, seed: Seed = None) -> Tensor:
    """Random numbers from a normal distribution. `mean` and `stddev` broadcast with the shape."""
    noise = standard_normal(shape_with(shape, mean, stddev), seed)
    centre, scale, noise = promotion.common(mean, stddev, noise)
    return centre + scale * noise


@operation()
def uniform(
    shape: Sizes, minval: Numeric, maxval: Numeric, seed: Seed = None, dtype: DTypeLike = dtypes.float32
) -> Tensor:
    """Random numbers, spread evenly from `minval` up to but not including `maxval`."""
    shape = shape_with(shape, minval, maxval)
    if not dtypes.is_float(dtypes.to_numpy(dtype)):
        return randint(minval, maxval, shape, seed, dtype=dtype)
    return Tensor(minval + (maxval - minval) * draw("uniform", shape, dtype, seed), dtype)


@operation()
def bernoulli(input: TensorLike, p: Numeric = 0.5, seed: Seed = None) -> Tensor:
    """A tensor like `input` in which each element is 1 with probability `p`, and otherwise 0."""
    x = as_tensor(input)
    return Tensor(draw("uniform", x.shape, seed=seed) < probability("p", p), x.dtype)


def _unless_zero(seed: Seed, offset: int = 0) -> Seed:
    """For an operation whose `seed` is 0 by default. That and -1 mean the default stream."""
    if isinstance(seed, int) and not isinstance(seed, bool):
        return None if seed == -1 else joined_seed(seed, offset)
    choice("offset", offset, 0)
    return seed


def random_order(n: Integer, seed: Seed) -> Tensor:
    return OPS["argsort"](draw("bits", n, dtypes.int64, seed), axis=0, descending=False)


@operation(operator="RandpermV2", settings=("seed", "offset", "dtype"))
def randperm(n: Integer, seed: Seed = 0, offset: int = 0, dtype: DTypeLike = dtypes.int64) -> Tensor:
    """The integers below `n`, in a random order. Each pair of `seed` and `offset` has a stream of its own."""
    return Tensor(random_order(n, _unless_zero(seed, offset)), dtype)


@operation()
def shuffle(x: TensorLike, seed: Seed = None) -> Tensor:
    """The rows in a random order."""
    x = require_rank("shuffle", x, at_least=1)
    return x[random_order(x.shape[0], seed)]


def gumbel(shape: Sizes, seed: Seed) -> Tensor:
    """Adding this noise to log-probabilities and taking the largest draws from those probabilities."""
    return -LOG(-LOG(draw("uniform", shape, dtypes.float64, seed) + 1e-300))


@operation(method=True, operator=True, settings=("dtype",))
def random_categorical(
    logits: TensorLike, num_sample: int, seed: Seed = 0, dtype: DTypeLike = dtypes.int64
) -> Tensor:
    """For each row of logits, `num_sample` classes drawn by their softmax."""
    x = require_rank("random_categorical", logits, 2)
    noise = gumbel((x.shape[0], num_sample, x.shape[1]), _unless_zero(seed))
    return Tensor((x[:, None] + noise).argmax(-1), dtype)


@operation(method=True)
def multinomial(input: TensorLike, num_samples: int, replacement: bool = True, seed: Seed = None) -> Tensor:
    """Draw positions along the last axis, in proportion to the weights there."""
    weights, [count] = require_rank("multinomial", input, 1, 2), whole_numbers("num_samples", num_samples, 1)
    weights = Tensor(weights, dtypes.float64)
    usable = WHERE(((weights >= 0) & OPS["isfinite"](weights)).all(-1), (weights > 0).sum(-1), 0)
    problem = "multinomial needs finite weights, none negative, and enough positive ones for its samples"
    weights = required(weights, usable >= (1 if replacement else count), problem)
    if not replacement:
        order = OPS["argsort"](
            LOG(weights) + gumbel(weights.shape, seed), axis=weights.ndim - 1, descending=True
        )
        return Tensor(order[..., :count], dtypes.int32)
    ends = OPS["cumsum"](weights, axis=weights.ndim - 1)
    points = draw("uniform", (*weights.shape[:-1], count), dtypes.float64, seed) * ends[..., -1:]
    return Tensor(ends.searchsorted(points, "right"), dtypes.int32)


@operation()
def gumbel_softmax(logits: TensorLike, tau: float = 1.0, hard: bool = False, dim: int = -1) -> Tensor:
    """A random class that has a gradient: the softmax of noisy logits, or with `hard` its one-hot."""
    if tau <= 0:
        raise ValueError(f"`tau` must be positive, not {tau}")
    x = as_float(logits)
    soft = softmax((x + Tensor(gumbel(x.shape, None), x.dtype)) / tau, dim)
    if not hard:
        return soft
    chosen = one_hot_of_classes(soft.argmax(dim), x.shape[dim], True, False, dim)
    return chosen + (soft - OPS["stop_gradient"](soft))  # one-hot, with the gradient of the soft sample
