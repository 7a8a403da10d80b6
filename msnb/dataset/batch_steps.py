"""The methods of `Dataset` that make batches. `batching.py` puts the rows together."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from msnb.dataset import batching
from msnb.dataset.batching import BatchInfo, PadInfo
from msnb.dataset.epochs import Epoch
from msnb.dataset.numbering import Numbered
from msnb.dataset.rows import Columns, Operation, Row, integer, parts_of
from msnb.dataset.workers import Workers
from msnb.nn.arguments import flag

if TYPE_CHECKING:
    from msnb.dataset.pipeline import Dataset


def batch(
    self: Dataset, batch_size: int | Callable[[BatchInfo], int], drop_remainder: bool = False,
    num_parallel_workers: int | None = None, *, per_batch_map: Operation | None = None,
    input_columns: Columns | None = None, output_columns: Columns | None = None,
    python_multiprocessing: bool = False, max_rowsize: int | list[int] | None = None,
) -> Dataset:  # fmt: skip
    """Stack every `batch_size` rows into one. `drop_remainder` leaves out a short last batch.

    Before that, `per_batch_map` is given a list of arrays for each of `input_columns` (by default, all),
    and a `BatchInfo`. It gives a list for each of `output_columns`.
    """
    if per_batch_map is None and (input_columns or output_columns):
        raise ValueError("`input_columns` and `output_columns` are for a `per_batch_map`, and there is none")
    swap = self._swap(input_columns or self._columns, output_columns)
    workers = Workers.asked_for(
        num_parallel_workers, python_multiprocessing, max_rowsize, per_batch_map is not None
    )

    def joined(rows: Sequence[Row], info: BatchInfo) -> Row:
        columns = tuple(map(list, zip(*rows)))
        if per_batch_map is not None:
            columns = swap.merged(columns, parts_of(per_batch_map(*swap.inputs_of(columns), info)))
        return tuple(map(batching.stacked, swap.columns, columns))

    return _batched(self, batch_size, drop_remainder, workers, joined, swap.columns)


def padded_batch(
    self: Dataset, batch_size: int | Callable[[BatchInfo], int], drop_remainder: bool = False,
    num_parallel_workers: int | None = None, pad_info: PadInfo | None = None,
) -> Dataset:  # fmt: skip
    """Like `batch`, after padding columns at their ends, as in `pad_info={"ids": ([None], 0)}`.

    A size of None is the largest in the batch, and a longer row is cut. `{}` pads every column with 0.
    """
    if pad_info is None:
        return self.batch(batch_size, drop_remainder, num_parallel_workers)
    self._positions(list(pad_info))
    return _batched(
        self,
        batch_size,
        drop_remainder,
        Workers.asked_for(num_parallel_workers),
        lambda rows, _: batching.padded_batch(self._columns, rows, pad_info),
        self._columns,
    )


def _batched(
    data: Dataset, batch_size: int | Callable[[BatchInfo], int], drop_remainder: bool, workers: Workers,
    join: Callable[[Sequence[Row], BatchInfo], Row], columns: Columns,
) -> Dataset:  # fmt: skip
    flag("drop_remainder", drop_remainder)
    size = -1 if callable(batch_size) else integer("batch_size", batch_size)

    def batches(rows: Iterable[Row], epoch: Epoch) -> Iterator[Row]:
        size_of = batch_size if callable(batch_size) else lambda _: size
        groups = batching.groups(rows, size_of, drop_remainder, epoch.number)
        return workers.map(lambda group: join(*group), groups, epoch)

    def how_many(count: int) -> int:
        return count // size if drop_remainder else math.ceil(count / size)

    def numbered(old: Numbered) -> Numbered:
        return old.batched(size, how_many(old.count), join).made_by(workers)

    if size == -1:
        return data._then(batches, None, lambda old: old.grouped(batches), columns, batch_size=size)
    return data._then(batches, how_many, numbered, columns, batch_size=size)


def bucket_batch_by_length(
    self: Dataset, column_names: Columns, bucket_boundaries: Sequence[int], bucket_batch_sizes: Sequence[int],
    element_length_function: Callable[..., int] | None = None, pad_info: PadInfo | None = None,
    pad_to_bucket_boundary: bool = False, drop_remainder: bool = False,
) -> Dataset:  # fmt: skip
    """Padded batches of rows of a similar length. A boundary is the least length of the next bucket."""
    inputs, boundaries = self._positions(column_names), list(bucket_boundaries)
    sizes = [integer("bucket_batch_sizes", size) for size in bucket_batch_sizes]
    if len(sizes) != len(boundaries) + 1 or boundaries != sorted(set(boundaries)):
        raise ValueError("`bucket_boundaries` must rise, and `bucket_batch_sizes` must be one longer")
    if element_length_function is None and len(inputs) != 1:
        raise ValueError("for several `column_names`, give an `element_length_function`")
    self._positions(list(pad_info or ()))
    measure: Callable[..., int] = element_length_function or len

    def length_of(row: Row) -> int:
        return int(np.asarray(measure(*(row[i] for i in inputs))).item())

    def batches(rows: Iterable[Row], _: Epoch) -> Iterator[Row]:
        for some, bucket in batching.buckets(rows, length_of, boundaries, sizes, drop_remainder):
            if pad_to_bucket_boundary and bucket == len(boundaries):
                raise ValueError(f"a row of length {length_of(some[0])} has no boundary to be padded to")
            open_size = boundaries[bucket] - 1 if pad_to_bucket_boundary else None
            yield batching.padded_batch(self._columns, some, pad_info or {}, open_size)

    return self._then(batches, None, lambda old: old.grouped(batches))
