"""Reading and checking the arguments that many operations share."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from msnb.core import recording
from msnb.core.operands import Number
from msnb.core.tensor import Size, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ir.types import Shape, shape_text
from msnb.primitives import OPS, Tensor
from msnb.primitives.shapes import IOTA, RESHAPE, normalize_axis

P = TypeVar("P")


def as_number(value: Any) -> Any:
    """A Python number, or a Number, for one that may have come as a Tensor or from NumPy."""
    return value.item() if type(value) is not int and isinstance(value, Tensor | np.generic) else value


def as_tuple(given: Any) -> tuple[Any, ...]:
    """Sizes or axes, from one of them, a sequence, or a vector."""
    is_several = isinstance(given, (tuple, list, range)) or getattr(given, "ndim", 0) > 0
    return tuple(map(as_number, given if is_several else [given]))


def spread(given: tuple[Any, ...]) -> tuple[Any, ...]:
    """For a function that may be called as `f(2, 3)` or as `f((2, 3))`."""
    return as_tuple(given[0] if len(given) == 1 else given)


def known_shape(x: TensorLike) -> Shape:
    """The shape as the compiler knows it, with None for a size that is found at run time."""
    return as_tensor(x)._tensor_type.shape


def axis_of(x: TensorLike, axis: Any) -> int:
    return normalize_axis(axis, as_tensor(x).ndim)


def positions_along(x: Tensor, axis: int) -> Tensor:
    """0, 1, 2 ... along an axis that is counted from the front, in a shape that broadcasts with `x`."""
    positions: Tensor = RESHAPE(IOTA(x.shape[axis]), x.shape[axis], *[1] * (x.ndim - axis - 1))
    return positions


def as_float(x: TensorLike) -> Tensor:
    """A tensor of floats: booleans and integers become float32."""
    x = as_tensor(x)
    return Tensor(x, None if x.dtype in dtypes.float_ else dtypes.float32)


def as_inexact(x: TensorLike) -> Tensor:
    """`as_float`, for code that is right for complex numbers too. That one refuses them."""
    x = as_tensor(x)
    return Tensor(x) if dtypes.is_complex(x.dtype) else as_float(x)


def real_dtype(x: Tensor) -> dtypes.DType:
    """That of the sizes of its elements."""
    return dtypes.from_numpy(dtypes.real_of(x.dtype.dtype))


def larger(a: Size, b: Size) -> Size:
    """`max` for sizes, which may be Numbers and so cannot be compared while compiling."""
    return (a + b + abs(a - b)) // 2


def smaller(a: Size, b: Size) -> Size:
    return a + b - larger(a, b)


def choice(name: str, value: Any, *options: Any) -> Any:
    """One of the options. MindSpore takes many of them in upper case too."""
    chosen = value.lower() if isinstance(value, str) and value not in options else value
    if chosen not in options:
        raise ValueError(f"`{name}` must be {' or '.join(map(repr, options))}, not {value!r}")
    return chosen


def whole_numbers(name: str, given: Any, count: int, least: int = 1) -> tuple[int, ...]:
    """`count` integers, from that many or from one that stands for them all."""
    numbers = as_tuple(given)
    if any(isinstance(number, bool) or not isinstance(number, int | Number) for number in numbers):
        raise TypeError(f"`{name}` must be an integer or a tuple of integers, not {given!r}")
    if len(numbers) not in (1, count) or any(number < least for number in numbers):
        how_many = "an integer" if count == 1 else f"one integer or {count}"
        raise ValueError(f"`{name}` must be {how_many}, at least {least}, not {given!r}")
    return tuple(map(int, numbers)) * (count // len(numbers))


def probability(name: str, value: P) -> P:
    if isinstance(value, int | float) and not 0 <= value <= 1:
        raise ValueError(f"`{name}` must be between 0 and 1, not {value}")
    return value


def require_rank(operation: str, x: TensorLike, *ranks: int, at_least: int | None = None) -> Tensor:
    x = as_tensor(x)
    if x.ndim not in ranks and (at_least is None or x.ndim < at_least):
        wanted = " or ".join(map(str, ranks)) or f"at least {at_least}"
        raise ValueError(f"{operation} needs a tensor of rank {wanted}, and was given {x._tensor_type}")
    return x


def require_same_shape(what: str, shape: Shape, wanted: Shape) -> None:
    """Where broadcasting would hide a mistake."""
    if len(shape) != len(wanted) or any(m != n and None not in (m, n) for m, n in zip(shape, wanted)):
        raise ValueError(f"{what} must have shape {shape_text(wanted)}, not {shape_text(shape)}")


def writable(x: TensorLike) -> Tensor:
    """For `inplace=True`. Converting anything else to a Tensor would lose the write."""
    if not isinstance(x, Tensor):
        raise TypeError(f"only a Tensor can be written in place, not a {type(x).__name__}")
    return x


def required(x: TensorLike, condition: TensorLike, message: str) -> Tensor:
    """`x`; or a ValueError, when the graph runs, unless the whole of the condition is true."""
    checked: Tensor = OPS["required"](as_tensor(x), as_tensor(condition), message=message)
    return checked


def assuming(x: TensorLike, condition: Any, what: str) -> Tensor:
    """`x`, where an unknown size could change what an operation means. The run checks the condition.

    A function that assumes something is never given unknown sizes unasked.
    """
    if not isinstance(condition, Number):
        return as_tensor(x)
    if trace := recording.front_end():
        trace.needs_sizes = True
    return required(x, Tensor(condition), f"with unknown sizes, this was compiled as if {what}")


DEVICES = ("CPU", "GPU", "Ascend")
"""The devices that a script may name. Each of them is the CPU."""


def is_device(name: str) -> bool:
    return name.partition(":")[0].lower() in ("cpu", "gpu", "ascend", "npu")


def require_device(device: str | None) -> None:
    if device is not None and not is_device(str(device)):
        raise ValueError(f"`device` must be {' or '.join(map(repr, DEVICES))}, not {device!r}")
