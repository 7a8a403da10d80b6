"""Padding. But for `Pad`, `padding` is one size for all sides, or pairs from the last axis back."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Iterable, Sequence

from msnb import ops
from msnb.core.tensor import Size
from msnb.nn.arguments import Sizes, check_input, counts, one_of
from msnb.nn.cell import Cell
from msnb.ops.network.images import pad_axes
from msnb.ops.network.windows import in_pairs
from msnb.primitives import Tensor


def _require_enough_to_mirror(
    sizes: Iterable[Size], pairs: Iterable[Sequence[int]], skips_edge: bool
) -> None:
    for size, width in zip(sizes, map(max, pairs)):
        if isinstance(size, int) and width > max(size - skips_edge, 0):
            raise ValueError(f"cannot mirror {width} elements of an axis of size {size}")


class Pad(Cell):
    """`paddings` has a pair (before, after) for each axis. Of the mirrors, "SYMMETRIC" repeats the edge."""

    def __init__(self, paddings: Sequence[Sequence[int]], mode: str = "CONSTANT") -> None:
        super().__init__()
        if not isinstance(paddings, tuple | list) or not all(isinstance(p, tuple | list) for p in paddings):
            raise TypeError(f"`paddings` must be a tuple with a pair for each axis, not {paddings!r}")
        self.paddings = tuple(counts("paddings", pair, 2, least=0) for pair in paddings)
        self.mode = one_of("mode", mode, ("CONSTANT", "REFLECT", "SYMMETRIC"))

    def construct(self, x: Tensor) -> Tensor:
        check_input(self, x, ranks=(len(self.paddings),))
        if self.mode != "CONSTANT":
            _require_enough_to_mirror(x.shape, self.paddings, skips_edge=self.mode == "REFLECT")
        return Tensor(pad_axes(x, self.paddings, self.mode.lower()))

    def extend_repr(self) -> str:
        return self._settings("paddings mode")


class LastAxesPad(Cell):
    _axes: int
    _mode = "constant"
    value: float | None = None

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = tuple(padding) if isinstance(padding, Sequence) else (padding,) * 2 * self._axes
        if self._mode != "constant":
            counts("padding", self.padding, 2 * self._axes, least=-(2**63))

    def construct(self, x: Tensor) -> Tensor:
        return ops.pad(x, self.padding, self._mode, self.value)

    def extend_repr(self) -> str:
        return self._settings("padding" if self.value is None else "padding value")


class _ConstantPad(LastAxesPad):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value


class _ReflectionPad(LastAxesPad):
    _mode = "reflect"

    def construct(self, x: Tensor) -> Tensor:
        check_input(self, x)
        _require_enough_to_mirror(reversed(x.shape), in_pairs(self.padding), skips_edge=True)
        return super().construct(x)


class _ReplicationPad(LastAxesPad):
    _mode = "replicate"


class ZeroPad2d(LastAxesPad):
    """Pads with zeros, by (left, right, top, bottom)."""

    _axes = 2


class ConstantPad1d(_ConstantPad):
    """Pads with `value`, by (left, right)."""

    _axes = 1


class ConstantPad2d(_ConstantPad):
    """Pads with `value`, by (left, right, top, bottom)."""

    _axes = 2


class ConstantPad3d(_ConstantPad):
    """Pads with `value`, by (left, right, top, bottom, front, back)."""

    _axes = 3


class ReflectionPad1d(_ReflectionPad):
    """Pads with a mirror image that does not repeat the edge, by (left, right)."""

    _axes = 1


class ReflectionPad2d(_ReflectionPad):
    """Pads with a mirror image that does not repeat the edge, by (left, right, top, bottom)."""

    _axes = 2


class ReflectionPad3d(_ReflectionPad):
    """Pads with a mirror image that does not repeat the edge, by (left, right, top, bottom, front, back)."""

    _axes = 3


class ReplicationPad1d(_ReplicationPad):
    """Pads with copies of the edge, by (left, right)."""

    _axes = 1


class ReplicationPad2d(_ReplicationPad):
    """Pads with copies of the edge, by (left, right, top, bottom)."""

    _axes = 2


class ReplicationPad3d(_ReplicationPad):
    """Pads with copies of the edge, by (left, right, top, bottom, front, back)."""

    _axes = 3


__all__ = [
    "ConstantPad1d", "ConstantPad2d", "ConstantPad3d", "Pad", "ReflectionPad1d",
    "ReflectionPad2d", "ReflectionPad3d", "ReplicationPad1d", "ReplicationPad2d", "ReplicationPad3d",
    "ZeroPad2d",
]  # fmt: skip
