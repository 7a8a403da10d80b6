"""Random numbers: the same that NumPy's Philox generator gives for the key, and not JAX's own."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from msnb.backends.lowering import Form
from msnb.backends.xla.lowerings.table import Traced, lowers
from msnb.ir import dtypes
from msnb.primitives.random import KEY_STEPS, MULTIPLIERS, ROUNDS, takes_fixed_bits

LOW = np.uint64(0xFFFFFFFF)


def _long_product(x: Traced, number: int) -> tuple[Traced, Traced]:
    """The high and low words of a product of 128 bits, from four products of half words."""
    (x_high, x_low), (high, low) = ((each >> 32, each & LOW) for each in (x, np.uint64(number)))
    middle = x_high * low + (x_low * low >> 32)
    other = x_low * high + (middle & LOW)
    return x_high * high + (middle >> 32) + (other >> 32), x * np.uint64(number)


def _round(number: Traced, state: tuple[list[Traced], Traced]) -> tuple[list[Traced], Traced]:
    words, key = state
    high_0, low_0 = _long_product(words[0], MULTIPLIERS[0])
    high_1, low_1 = _long_product(words[2], MULTIPLIERS[1])
    words = [high_1 ^ words[1] ^ key[0], low_1, high_0 ^ words[3] ^ key[1], low_0]
    return words, key + np.array(KEY_STEPS, np.uint64)


def _words(key: Traced, count: int) -> Traced:
    """The rounds stay a loop: written out, XLA's fusion would work each word out over and over."""
    counters = lax.iota(np.uint64, -(-count // 4)) + np.uint64(1)
    start = [counters, *[jnp.zeros_like(counters)] * 3], key.astype(np.uint64)
    return jnp.stack(lax.fori_loop(0, ROUNDS, _round, start)[0], 1).ravel()


@lowers("random", takes_fixed_bits, any_dtype=True)
def _random(out: Form, key: Traced, *sizes: Traced, distribution: str, dtype: str) -> Traced:
    """Each number takes a word, or half of one if that has bits enough, and keeps the highest of those."""
    size, width = math.prod(out.shape), 64 if out.dtype.itemsize == 8 else 32
    words = _words(key, -(-size * width // 64))
    if width == 32:
        words = jnp.stack([words & LOW, words >> 32], 1).astype(np.uint32).ravel()
    words = words[:size].reshape(out.shape)
    if dtypes.is_integer(out.dtype):
        return words >> int(dtypes.is_signed_integer(out.dtype))
    digits = dtypes.finfo(out.dtype).nmant + 1
    return (words >> width - digits).astype(f"float{width}") * 2.0**-digits
