"""Primitives that rearrange axes, reduce them, or run along one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from msnb.backends.lowering import Form, Sizes
from msnb.backends.xla.lowerings.table import Traced, lowers, not_on_bools
from msnb.core.broadcasting import stretched_axes
from msnb.ir import dtypes
from msnb.primitives.accumulation import running_dtype

# A node is here only if its result's sizes are known. So they are read from that, and not from its operands.

lowers("reshape", any_dtype=True)(lambda out, x, *sizes: x.reshape(out.shape))
lowers("transpose", any_dtype=True)(lambda out, x, axes: x.transpose(axes))
lowers("broadcast_to", any_dtype=True)(lambda out, x, *sizes: jnp.broadcast_to(x, out.shape))
lowers("concat", any_dtype=True)(lambda out, *parts, axis: jnp.concatenate(parts, axis))
lowers("dim", any_dtype=True)(lambda out, x, axis: jnp.asarray(x.shape[axis]))
lowers("iota")(lambda out, count: lax.iota(out.dtype, out.shape[0]))


@lowers("sum_to", takes_complex=True)
def _sum_to(out: Form, x: Traced, *sizes: Traced) -> Traced:
    return x.sum(stretched_axes(x.shape, out.shape)).reshape(out.shape)


def _reduction(reduce: Callable[..., Any], out: Form, x: Traced, axes: Sizes, keepdims: bool) -> Traced:
    return reduce(x, axes, keepdims=keepdims)


def _position(find: Callable[..., Any], out: Form, x: Traced, axes: Sizes, keepdims: bool) -> Traced:
    return find(x, axes[0] if len(axes) == 1 else None).reshape(out.shape)


for _name in "sum", "prod":
    lowers(_name, takes_complex=True)(functools.partial(_reduction, getattr(jnp, _name)))
for _name in "max", "min", "all", "any":
    lowers(_name)(functools.partial(_reduction, getattr(jnp, _name)))
for _name in "argmax", "argmin":
    lowers(_name)(functools.partial(_position, getattr(jnp, _name)))


# As in the kernels, a row that is all -inf has weights of 0 and no NaN.


def _shifted(x: Traced, axis: int) -> Traced:
    return x - x.max(axis, keepdims=True, initial=np.finfo(x.dtype).min)


def _total(weights: Traced, axis: int) -> Traced:
    return jnp.maximum(weights.sum(axis, keepdims=True), 1)


@lowers("softmax")
def _softmax(out: Form, x: Traced, axis: int) -> Traced:
    weights = jnp.exp(_shifted(x, axis))
    return weights / _total(weights, axis)


@lowers("log_softmax")
def _log_softmax(out: Form, x: Traced, axis: int) -> Traced:
    shifted = _shifted(x, axis)
    return shifted - jnp.log(_total(jnp.exp(shifted), axis))


@lowers("cumsum", not_on_bools, takes_complex=True)
def _cumsum(out: Form, x: Traced, axis: int) -> Traced:
    return lax.cumsum(x.astype(running_dtype(x, axis)), axis)


@lowers("running_max", not_on_bools)
def _running_max(out: Form, x: Traced, axis: int) -> Traced:
    return lax.cummax(x, axis)


def _in_order(step: Callable[..., Any], axis: int, first: Traced, *others: Traced) -> Traced:
    """One element after another. In any other order, a product could overflow where the kernel's does not."""
    rows = [jnp.moveaxis(x.astype(running_dtype(first, axis)), axis, 0) for x in (first, *others)]
    _, later = lax.scan(lambda y, row: (step(y, *row),) * 2, rows[0][0], [x[1:] for x in rows])
    return jnp.moveaxis(jnp.concatenate([rows[0][:1], later]), 0, axis)


@lowers("cumprod", not_on_bools, takes_complex=True)
def _cumprod(out: Form, x: Traced, axis: int) -> Traced:
    return _in_order(jnp.multiply, axis, x)


@lowers("recurrence", not_on_bools, takes_complex=True)
def _recurrence(out: Form, factors: Traced, terms: Traced, axis: int) -> Traced:
    factors = jnp.broadcast_to(factors, terms.shape)
    return _in_order(lambda y, term, factor: factor * y + term, axis, terms, factors)


@lowers("argsort")
def _argsort(out: Form, x: Traced, axis: int, descending: bool) -> Traced:
    return jnp.argsort(x, axis, stable=True, descending=descending)


@lowers("searchsorted")
def _searchsorted(out: Form, ordered: Traced, values: Traced, side: str) -> Traced:
    return jnp.searchsorted(ordered, values, side)


def _transform(transform: Callable[..., Any], out: Form, x: Traced, axis: int, norm: str) -> Traced:
    return transform(x, axis=axis, norm=norm)


for _name in "fft", "ifft", "rfft":
    lowers(_name, takes_complex=True)(functools.partial(_transform, getattr(jnp.fft, _name)))


@lowers("irfft", takes_complex=True)
def _irfft(out: Form, x: Traced, length: Traced, axis: int, norm: str) -> Traced:
    """NumPy ignores the imaginary parts that a real signal cannot have. A GPU's library may not."""
    twice = 2 * lax.broadcasted_iota(dtypes.int64.dtype, x.shape, axis)
    x = jnp.where((twice == 0) | (twice == out.shape[axis]), x.real, x)
    return jnp.fft.irfft(x, out.shape[axis], axis, norm)
