"""The table of all that XLA can run, by the name of the primitive. Anything else stays on the host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import NumberType, RefType, RowType, TensorType, Type

Traced = Any
"""An array while JAX traces. Its own annotations know too little of what `lax` takes and gives."""

Sizes = tuple[int, ...]


class Form(NamedTuple):
    dtype: np.dtype[Any]
    shape: Sizes


def form_of(type_: Type) -> Form:
    """A Python number is held in 64 bits, as a tensor with no axes. Rows have the form of their table."""
    if isinstance(type_, NumberType):
        return Form(np.dtype(type_.kind), ())
    type_ = type_.tensor if isinstance(type_, RefType) else type_
    assert isinstance(type_, TensorType | RowType)
    dtype = type_.values.dtype if isinstance(type_, RowType) else type_.dtype
    return Form(dtype, tuple(size or 0 for size in type_.shape))


class Checked(NamedTuple):
    """XLA cannot raise. If anything `is_wrong`, the call gives up, and NumPy finds the error and its line."""

    result: Traced
    is_wrong: Traced


def _always(node: Node) -> bool:
    return True


@dataclass(frozen=True)
class Lowering:
    """`function(out, *operands, **attrs)` gives a result of the Form `out`, or a `Checked`."""

    function: Callable[..., Any]
    applies: Callable[[Node], bool] = _always
    takes_complex: bool = False
    takes_halves: bool = False  # if not, it is given float32 for a 16-bit float, and its result is rounded


LOWERINGS: dict[str, Lowering] = {}
F = TypeVar("F", bound=Callable[..., Any])


def lowers(
    names: str,
    when: Callable[[Node], bool] = _always,
    *,
    takes_complex: bool = False,
    any_dtype: bool = False,
) -> Callable[[F], F]:
    """Registers a function for one name or several. With `any_dtype`, it is given halves as they are."""

    def decorator(function: F) -> F:
        for name in names.split():
            if name in LOWERINGS:
                raise ValueError(f"there is already a lowering for {name}")
            LOWERINGS[name] = Lowering(function, when, takes_complex or any_dtype, takes_halves=any_dtype)
        return function

    return decorator


def dtype_in(node: Node, position: int = 0) -> np.dtype[Any]:
    return form_of(node.inputs[position].type).dtype


def on_floats(node: Node) -> bool:
    return dtypes.is_float(dtype_in(node))


def not_on_bools(node: Node) -> bool:
    return not dtypes.is_bool(dtype_in(node))


def widened(x: Traced) -> Traced:
    return x.astype(np.float32) if isinstance(x, jax.Array) and dtypes.is_half(x.dtype) else x
