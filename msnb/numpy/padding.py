"""`numpy.pad`, one axis after another."""

# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb import ops
from msnb.core.tensor import Axes, TensorLike
from msnb.ir import dtypes
from msnb.numpy.arrays import asarray
from msnb.numpy.mathematics import median
from msnb.ops.arguments import choice, whole_numbers
from msnb.ops.declaring import numpy_function
from msnb.ops.network.images import pad_axes
from msnb.primitives import Tensor
from msnb.primitives.shapes import IOTA

_STATISTICS: dict[str, Callable[[Tensor], Tensor]] = {
    "maximum": lambda x: x.amax(-1, True),
    "minimum": lambda x: x.amin(-1, True),
    "mean": lambda x: x.double().mean(-1, True),
    "median": lambda x: median(x.double(), -1, True),
}
_MODES = "constant", "edge", "linear_ramp", "reflect", "symmetric", "wrap", "empty", *_STATISTICS


def _pairs(name: str, given: Any, rank: int) -> list[Any]:
    """A (before, after) for each axis, from one value, one pair, or a pair for each."""
    if isinstance(given, Tensor) and name.endswith("values"):
        return [*ops.broadcast_to(given, (rank, 2))]
    try:
        return np.broadcast_to(np.array(given, object), (rank, 2)).tolist()
    except ValueError:
        raise ValueError(
            f"`{name}` must be one value, a pair, or a pair for each of {rank} axes, not {given}"
        ) from None


def _oddly_reflected(x: Tensor, width: int, skips_edge: bool) -> Tensor:
    """The last axis, continued backwards from its start by turning it about its first element."""
    whole, length = x, x.shape[-1]
    if skips_edge and length == 1:
        return ops.broadcast_to(x, (*x.shape[:-1], width))
    while (missing := length + width - whole.shape[-1]) > 0:
        mirrored = whole[..., int(skips_edge) : length][..., :missing].flip(-1)
        whole = ops.concat([2 * whole[..., :1] - mirrored, whole], -1)
    return whole[..., :width]


def _before(x: Tensor, width: int, mode: str, setting: Any) -> Tensor:
    """What goes before the last axis. `setting` is the mode's value, or how many elements it looks at."""
    if mode in ("reflect", "symmetric"):
        return _oddly_reflected(x, width, mode == "reflect")
    if mode == "linear_ramp":
        filling = setting + (x[..., :1].double() - setting) / max(width, 1) * IOTA(width)
        filling = filling if dtypes.is_inexact(x.dtype) else filling.floor()
    elif mode in _STATISTICS:
        filling = _STATISTICS[mode](x[..., :setting])
        filling = filling if dtypes.is_inexact(x.dtype) else filling.double().round()
    else:
        filling = setting
    return ops.broadcast_to(Tensor(filling, x.dtype), (*x.shape[:-1], width))


def _is_zero(given: object) -> bool:
    return isinstance(given, int | float) and given == 0


@numpy_function()
def pad(
    arr: TensorLike, pad_width: int | Sequence[Axes], mode: str = "constant",
    stat_length: int | Sequence[Axes] | None = None, constant_values: TensorLike = 0,
    end_values: TensorLike = 0, reflect_type: str = "even",
) -> Tensor:  # fmt: skip
    """Add elements round the edges. `pad_width` is (before, after), as are the next three options.

    The modes are "constant", "edge", "linear_ramp", "maximum", "mean", "median", "minimum", "reflect",
    "symmetric", "wrap" and "empty".
    """
    x, mode = asarray(arr), choice("mode", mode, *_MODES)
    is_odd = choice("reflect_type", reflect_type, "even", "odd") == "odd"
    options = {
        "stat_length": (stat_length, stat_length is not None, tuple(_STATISTICS)),
        "constant_values": (constant_values, not _is_zero(constant_values), ("constant",)),
        "end_values": (end_values, not _is_zero(end_values), ("linear_ramp",)),
        "reflect_type": (None, is_odd, ("reflect", "symmetric")),
    }
    settings, widths = _pairs("", 0, x.ndim), _pairs("pad_width", pad_width, x.ndim)
    for name, (value, is_given, modes) in options.items():
        if mode in modes:
            settings = _pairs(name, value, x.ndim)
        elif is_given:
            raise ValueError(
                f"`{name}` is not for the mode {mode!r}, but for {' or '.join(map(repr, modes))}"
            )
    if mode in ("edge", "wrap", "reflect", "symmetric") and not is_odd:
        return pad_axes(x, widths, mode)
    if mode in ("constant", "empty") and isinstance(constant_values, int | float):
        return pad_axes(x, widths, "constant", constant_values)
    for axis, (pair, (first, last)) in enumerate(zip(widths, settings)):
        (before, after), y = whole_numbers("pad_width", pair, 2, least=0), x.moveaxis(axis, -1)
        parts = [_before(y, before, mode, first), y, _before(y.flip(-1), after, mode, last).flip(-1)]
        x = ops.concat(parts, -1).moveaxis(-1, axis)
    return x
