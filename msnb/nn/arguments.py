"""Checks of a layer's arguments. Each gives back the value, so that a layer checks and stores in one line."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

from msnb.core.tensor import Size
from msnb.primitives import Tensor

T = TypeVar("T")

Sizes = int | Sequence[int]
"""A size for each axis, or one for all."""


def count(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"`{name}` must be an int, not {type(value).__name__}")
    if int(value) < least:
        raise ValueError(f"`{name}` must be at least {least}, not {value}")
    return int(value)


def counts(name: str, value: object, length: int, least: int = 1) -> tuple[int, ...]:
    """`length` ints, from as many or from one that stands for all."""
    values = value if isinstance(value, tuple | list) else (value,) * length
    if len(values) != length:
        raise ValueError(f"`{name}` must be an int or a tuple of {length}, not {value!r}")
    return tuple(count(name, each, least) for each in values)


def number(name: str, value: object, least: float = float("-inf"), most: float = float("inf")) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"`{name}` must be a number, not {type(value).__name__}")
    if not least <= float(value) <= most:
        raise ValueError(f"`{name}` must be between {least} and {most}, not {value}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if number(name, value) <= 0:
        raise ValueError(f"`{name}` must be greater than 0, not {value}")
    return float(value)


def two_numbers(name: str, value: object, most: float = float("inf")) -> tuple[float, float]:
    """Two numbers that are not negative."""
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(f"`{name}` must be a tuple of two numbers, not {value!r}")
    return number(name, value[0], 0, most), number(name, value[1], 0, most)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"`{name}` must be a bool, not {type(value).__name__}")
    return value


def one_of(name: str, value: T, allowed: Collection[Any]) -> T:
    if value not in tuple(allowed):
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def has_shape(x: Tensor, shape: tuple[Size | None, ...]) -> bool:
    """Whether `x` has this shape, as far as can be told before the graph runs."""
    for given, wanted in zip(x.shape, shape):
        if isinstance(given, int) and isinstance(wanted, int) and given != wanted:
            return False
    return bool(x.ndim == len(shape))


def _named(layer: Any) -> str:
    return f"the {layer.cls_name} `{layer._path}`" if layer._path else f"this {layer.cls_name}"


def check_input(
    layer: Any, x: Any, ranks: Collection[int] = (), axis: int = -1, size: Size | None = None
) -> None:
    """Refuse an input of another rank than the layer takes, or with another size at `axis`."""
    shape = x._typed().shape if isinstance(x, Tensor) else getattr(x, "shape", None)
    if shape is None:
        raise TypeError(f"{_named(layer)} takes a Tensor, not {type(x).__name__}")
    if ranks and len(shape) not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"{_named(layer)} takes an input with {wanted} axes, and this one has shape {shape}")
    if size is not None and (not -len(shape) <= axis < len(shape) or shape[axis] not in (size, None)):
        where = "its last axis" if axis == -1 else f"axis {axis}"
        raise ValueError(
            f"{_named(layer)} takes an input of size {size} at {where}, not one of shape {shape}"
        )
