"""Putting rows together: stacking them, and padding them first."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.dataset.rows import Row, integer, is_text

Shape = Sequence[int | None]
Filler = str | bytes | float | None
PadInfo = Mapping[str, tuple[Shape | None, Filler] | None]


@dataclass(frozen=True)
class BatchInfo:
    """Which batch is being made, for `per_batch_map` and for a `batch_size` that is a function."""

    epoch: int
    batch: int

    def get_epoch_num(self) -> int:
        """The number of epochs that were finished before this one."""
        return self.epoch

    def get_batch_num(self) -> int:
        """The batch's number in its epoch, from 0."""
        return self.batch


def groups(
    rows: Iterable[Row], size_of: Callable[[BatchInfo], int], drop_remainder: bool, epoch: int
) -> Iterator[tuple[list[Row], BatchInfo]]:
    rows = iter(rows)
    for info in map(BatchInfo, itertools.repeat(epoch), itertools.count()):
        size = integer("batch_size", size_of(info))
        some = list(itertools.islice(rows, size))
        if some and (len(some) == size or not drop_remainder):
            yield some, info
        if len(some) < size:
            return


def buckets(
    rows: Iterable[Row], length_of: Callable[[Row], int], boundaries: Sequence[int], sizes: Sequence[int],
    drop_remainder: bool,
) -> Iterator[tuple[list[Row], int]]:  # fmt: skip
    """Groups of rows of a similar length, each with the number of its bucket."""
    waiting: list[list[Row]] = [[] for _ in sizes]
    for row in rows:
        bucket = bisect.bisect_right(boundaries, length_of(row))
        waiting[bucket].append(row)
        if len(waiting[bucket]) == sizes[bucket]:
            yield waiting[bucket], bucket
            waiting[bucket] = []
    if not drop_remainder:
        yield from ((some, bucket) for bucket, some in enumerate(waiting) if some)


def stacked(name: str, items: Sequence[Any]) -> Any:
    if isinstance(items[0], dict):
        if any(item.keys() != items[0].keys() for item in items):
            raise ValueError(f"cannot batch the column `{name}`: its dicts differ in their keys")
        return {key: stacked(f"{name}[{key!r}]", [item[key] for item in items]) for key in items[0]}
    try:
        return np.array(items) if type(items[0]) is np.ndarray else np.stack([*map(np.asarray, items)])
    except ValueError:
        first, second, *_ = dict.fromkeys(map(np.shape, items))
        raise ValueError(
            f"cannot batch the column `{name}`: one row has shape {first} and another {second}. "
            "Resize the rows first, or use `padded_batch`"
        ) from None


def padded_to(array: Array, shape: Sequence[int], value: Filler) -> Array:
    """Each axis is filled at its end, or cut. None fills with 0, or with "" for text."""
    if len(shape) != array.ndim:
        raise ValueError(f"cannot pad an array of shape {array.shape} to the shape {list(shape)}")
    if value is not None and isinstance(value, str | bytes) != is_text(array):
        raise TypeError(f"cannot pad an array of {array.dtype} with {value!r}")
    dtype = np.result_type(array, np.asarray(value)) if value and is_text(array) else array.dtype
    result = np.zeros(shape, dtype) if value is None else np.full(shape, value, dtype)
    common = tuple(slice(min(sizes)) for sizes in zip(shape, array.shape))
    result[common] = array[common]
    return result


def padded_batch(
    names: Sequence[str], rows: Sequence[Row], pad_info: PadInfo, open_size: int | None = None
) -> Row:
    """An empty `pad_info` pads every column. A size of None is `open_size`, or else the batch's largest."""

    def padded(name: str, items: Sequence[Array]) -> Sequence[Array]:
        if pad_info and name not in pad_info:
            return items
        if len({item.ndim for item in items}) > 1:
            raise ValueError(f"cannot pad the column `{name}`: its rows differ in their number of dimensions")
        wanted, value = pad_info.get(name) or (None, None)
        largest = [max(sizes) for sizes in zip(*(item.shape for item in items))]
        wanted = [None] * len(largest) if wanted is None else wanted
        if len(wanted) != len(largest):
            raise ValueError(f"cannot pad the column `{name}`, of shape {items[0].shape}, to {list(wanted)}")
        shape = [(open_size or most) if size in (None, -1) else size for size, most in zip(wanted, largest)]
        return [padded_to(item, [*map(int, shape)], value) for item in items]

    return tuple(stacked(name, padded(name, items)) for name, items in zip(names, zip(*rows)))
