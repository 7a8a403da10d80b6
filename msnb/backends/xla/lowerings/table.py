"""The table of all that XLA can run, by the name of the primitive. Anything else stays on the host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from msnb.backends.lowering import Form, Lowering, Table, always
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import RowType, TensorType, Type

Traced = Any
"""An array while JAX traces. Its own annotations know too little of what `lax` takes and gives."""


def form_of(type_: Type) -> Form:
    """Rows have the form of their table."""
    return Form.of(TensorType(type_.values.dtype, type_.shape) if isinstance(type_, RowType) else type_)


class Checked(NamedTuple):
    """XLA cannot raise. If anything `is_wrong`, the call gives up, and NumPy finds the error and its line."""

    result: Traced
    is_wrong: Traced


@dataclass(frozen=True)
class InJax(Lowering):
    """`function(out, *operands, **attrs)` gives a result of the Form `out`, or a `Checked`."""

    takes_complex: bool = False
    takes_halves: bool = False  # if not, it is given float32 for a 16-bit float, and its result is rounded


LOWERINGS = Table[InJax]()
F = TypeVar("F", bound=Callable[..., Any])


def lowers(
    names: str,
    when: Callable[[Node], bool] = always,
    *,
    takes_complex: bool = False,
    any_dtype: bool = False,
) -> Callable[[F], F]:
    """Registers a function for one name or several. With `any_dtype`, it is given halves as they are."""

    def decorator(function: F) -> F:
        lowering = InJax(function, when, takes_complex or any_dtype, takes_halves=any_dtype)
        LOWERINGS.register(dict.fromkeys(names.split(), lowering))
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
