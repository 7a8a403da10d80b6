"""The geometry of a window that slides along one, two or three axes, which convolution and pooling share.

`sides` is the padding before and after each of those axes, in one tuple: (top, bottom, left, right).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb.core.tensor import Size, Sizes, TensorLike, as_tensor
from msnb.ops.arguments import as_tuple, choice, larger, require_rank, whole_numbers
from msnb.primitives import Tensor
from msnb.primitives.shapes import IOTA

Ints = tuple[int, ...]


def sizes_of(name: str, given: Sizes, axes: int) -> Ints:
    """One for each axis. MindSpore's operators also take them after a 1 for the batch and the channels."""
    numbers = as_tuple(given)
    is_whole = len(numbers) == axes + 2 and numbers[:2] == (1, 1)
    return whole_numbers(name, numbers[2:] if is_whole else given, axes)


def sides_of(padding: Sizes, axes: int) -> Ints:
    """From a number for each side, one for each axis, or one for all."""
    numbers = as_tuple(padding)
    doubled = [side for number in numbers for side in (number, number)] if len(numbers) == axes else padding
    return whole_numbers("padding", doubled, 2 * axes, least=0)


def in_pairs(sides: Sequence[Size]) -> list[tuple[Size, Size]]:
    return list(zip(sides[::2], sides[1::2]))


def span_of(width: Size, gap: int) -> Size:
    """How much of an axis a window covers."""
    return gap * (width - 1) + 1


def padding_for(
    pad_mode: str, padding: Sizes, image: Sequence[Size], kernel: Sequence[Size], stride: Ints,
    dilation: Ints = (1, 1, 1),
) -> tuple[Size, ...]:  # fmt: skip
    """The sides. "same" keeps ceil(size / stride), with any odd row or column at the end."""
    pad_mode, sides = choice("pad_mode", pad_mode, "valid", "same", "pad"), sides_of(padding, len(image))
    if pad_mode != "pad" and any(sides):
        raise ValueError(f'a padding of {padding} needs pad_mode="pad", not {pad_mode!r}')
    if pad_mode != "same":
        return sides
    totals = [
        larger(gap * (width - 1) - ((size - 1) % step if step > 1 else 0), 0)
        for size, width, step, gap in zip(image, kernel, stride, dilation)
    ]
    return tuple(side for total in totals for side in (total // 2, total - total // 2))


def positions_in_windows(size: Size, width: Size, step: int, gap: int) -> Tensor:
    """[width, windows]: where on an axis, which is padded already, each element of each window is."""
    if isinstance(room := size - span_of(width, gap), int) and room < 0:
        raise ValueError(f"a window that spans {span_of(width, gap)} does not fit an axis of size {size}")
    positions: Tensor = IOTA(width)[:, None] * gap + IOTA(room // step + 1) * step
    return positions


def one_row(operation: str, x: TensorLike, *ranks: int) -> Tensor:
    """Sequences, as images that are one row high."""
    return require_rank(operation, x, *ranks).unsqueeze(-2)


def across(name: str, given: Sizes) -> Ints:
    """A size along a sequence, as that of an image of one row."""
    return (1, *whole_numbers(name, given, 1))


def channels_first(x: TensorLike, data_format: str) -> Tensor:
    x = as_tensor(x)
    first, last = ("NCDHW", "NDHWC") if x.ndim == 5 and "D" in data_format else ("NCHW", "NHWC")
    return x if choice("data_format", data_format, first, last) == first else x.moveaxis(-1, 1)


def in_format(y: Tensor, data_format: str) -> Tensor:
    return y if data_format.startswith("NC") else y.moveaxis(1, -1)


def each_result(result: Any, change: Any) -> Any:
    """For an operation that may give indices as well as values."""
    return tuple(map(change, result)) if isinstance(result, tuple) else change(result)
