"""Elementwise primitives. `jax.numpy` follows NumPy, so most are one name. The rest say where it does not."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from msnb.backends.lowering import Form
from msnb.backends.xla.lowerings.table import Checked, Traced, dtype_in, lowers, on_floats, widened
from msnb.core.record import Trait, has_trait
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import NumberType


def _plainly(function: Callable[..., Any], out: Form, *operands: Traced) -> Traced:
    return function(*operands)


def _in_double(function: Callable[..., Any], out: Form, x: Traced, **attrs: Any) -> Traced:
    """As its kernel is."""
    return function(x.astype(np.float64))


def _each(functions: dict[str, Callable[..., Any]], **options: Any) -> None:
    for name, function in functions.items():
        lowers(name, **options)(functools.partial(_plainly, function))


_NAMESAKES = """
    sign floor ceil trunc maximum minimum log log2 sqrt sin cos tan tanh sinh cosh asin acos atan asinh acosh
    atanh expm1 log1p logaddexp hypot atan2 less less_equal greater greater_equal logical_not logical_and
    logical_or bitwise_and bitwise_or bitwise_xor left_shift right_shift invert
"""
_each({name: getattr(jnp, name) for name in _NAMESAKES.split()})
_each({"erf": lax.erf, "erfc": lax.erfc, "erfinv": lax.erf_inv, "cbrt": lax.cbrt})
_each({"relu": lambda x: jnp.maximum(x, 0), "sigmoid": lambda x: 1 / (1 + jnp.exp(-x))})

# The other functions of a complex number have branch cuts, on which XLA need not take NumPy's side.
_ALSO_COMPLEX = "add abs exp isnan isinf isfinite equal not_equal real imag conj"
_each({name: getattr(jnp, name) for name in _ALSO_COMPLEX.split()}, takes_complex=True)
_each({"sub": jnp.subtract, "mul": jnp.multiply, "neg": jnp.negative}, takes_complex=True)
_each({"complex": lambda *parts: lax.complex(*jnp.broadcast_arrays(*parts))}, takes_complex=True)

_each({"where": jnp.where, "stop_gradient": lambda x: x, "as_written": lambda new, old: new}, any_dtype=True)
# Without the barrier, XLA would find the first computation, and keep it.
_each({"again": lax.optimization_barrier}, any_dtype=True)

lowers("log10")(functools.partial(_in_double, jnp.log10))
lowers("lgamma")(functools.partial(_in_double, lambda x: jnp.where(jnp.isinf(x), x, special.gammaln(x))))
lowers("normal_quantile")(functools.partial(_in_double, special.ndtri))


@lowers("bit_count")
def _bit_count(out: Form, x: Traced) -> Traced:
    return lax.population_count(x)


@lowers("div", takes_complex=True)
def _divide(out: Form, x: Traced, y: Traced) -> Traced:
    """XLA would multiply by the reciprocal of a divisor that is broadcast, and 41 * (1 / 41) is below 1.

    So the divisor is made to depend on `x`, where that is NaN and the quotient is too.
    """
    return x / (jnp.where(jnp.isnan(x), x, y) if out.shape else y)


def _dividing(divide: Callable[[Traced, Traced], Traced], out: Form, x: Traced, y: Traced) -> Traced:
    return divide(x, y) if dtypes.is_float(y.dtype) else Checked(divide(x, y), y == 0)


def modulo(x: Traced, y: Traced) -> Traced:
    """A remainder of zero has the divisor's sign too."""
    rest = jnp.mod(x, y)
    return jnp.where(rest == 0, jnp.copysign(rest, y), rest) if dtypes.is_float(y.dtype) else rest


def floor_divide(x: Traced, y: Traced) -> Traced:
    if not dtypes.is_float(y.dtype):
        return jnp.floor_divide(x, y)
    whole = jnp.floor_divide(x, y)
    return jnp.where(y == 0, x / y, jnp.where(whole == 0, jnp.copysign(whole, x / y), whole))


for _name, _function in {"floordiv": floor_divide, "mod": modulo, "fmod": jnp.fmod}.items():
    lowers(_name)(functools.partial(_dividing, _function))


@lowers("pow")
def _power(out: Form, x: Traced, y: Traced) -> Traced:
    if dtypes.is_float(x.dtype):
        # For one exponent of 0.5 NumPy takes the square root, which differs at -inf and at -0.0.
        is_one_exponent = not y.ndim or y.size == 1 < x.size
        return jnp.where(y == 0.5, jnp.sqrt(x), jnp.power(x, y)) if is_one_exponent else jnp.power(x, y)

    def one_bit(_: Traced, state: tuple[Traced, ...]) -> tuple[Traced, ...]:
        result, square, rest = state
        return jnp.where(rest & 1, result * square, result), square * square, rest >> 1

    # JAX looks at only six bits of the exponent.
    x, y = jnp.broadcast_arrays(x, y)
    return Checked(lax.fori_loop(0, 8 * y.dtype.itemsize, one_bit, (jnp.ones_like(x), x, y))[0], y < 0)


def _rounds_as_numpy(node: Node) -> bool:
    """To some decimals, the last bit of a product and a quotient matters, and XLA rewrites those."""
    return bool(node.attrs["decimals"] == 0 or node.attrs["decimals"] > 0 and not on_floats(node))


@lowers("round", _rounds_as_numpy)
def _round(out: Form, x: Traced, decimals: int) -> Traced:
    return jnp.round(x) if dtypes.is_float(x.dtype) else x


def whole_part(x: Traced, dtype: np.dtype[Any]) -> Checked:
    """For a float that does not fit, XLA gives the nearest limit, and NumPy whatever the processor does."""
    limits, whole = np.iinfo(dtype), jnp.trunc(widened(x))
    return Checked(whole.astype(dtype), ~((whole >= float(limits.min)) & (whole < float(limits.max + 1))))


def number_as(out: Form, x: Traced, dtype: str) -> Traced:
    """As `np.array(number, dtype)`, which refuses an int that does not fit."""
    if dtypes.is_integer(x.dtype) and dtypes.is_integer(out.dtype):
        limits = np.iinfo(out.dtype)
        return Checked(x.astype(out.dtype), (x < limits.min) | (x > min(limits.max, 2**63 - 1)))
    return _cast(out, x, dtype)


def casts_a_number(node: Node) -> bool:
    return has_trait(node, Trait.CONVERTS) and isinstance(node.inputs[0].type, NumberType)


@lowers("cast", any_dtype=True)
def _cast(out: Form, x: Traced, dtype: str) -> Traced:
    if dtypes.is_float(x.dtype) and dtypes.is_integer(out.dtype):
        return whole_part(x, out.dtype)
    return x != 0 if dtypes.is_bool(out.dtype) else x.astype(out.dtype)


def is_outside(indices: Traced, lowest: Traced, size: Traced) -> Traced:
    wide = indices.astype(np.int64)  # a uint64 that is too large turns negative
    return (wide < (lowest if dtypes.is_signed_integer(indices.dtype) else 0)) | (wide >= size)


@lowers("in_range", lambda node: dtypes.is_integer(dtype_in(node, 1)))
def _in_range(out: Form, indices: Traced, size: Traced, what: str) -> Checked:
    return Checked(indices, is_outside(indices, 0, size))


@lowers("required", any_dtype=True)
def _required(out: Form, x: Traced, condition: Traced, message: str) -> Checked:
    return Checked(x, jnp.logical_not(condition))
