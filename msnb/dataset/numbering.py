"""A data set's rows by number, which is what `split` divides.

Whatever decides which rows there are, such as a shuffle or a filter, is settled once. So a number means the
same sample in every epoch, and no sample moves between the parts. The row itself is made anew each time.
"""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from msnb.dataset.batching import BatchInfo
from msnb.dataset.epochs import Epoch
from msnb.dataset.rows import Row, copied
from msnb.dataset.workers import Workers
from msnb.ir.callers import warner

RowAt = Callable[[int], Row]

_ADVICE = "Give it a `__getitem__`, or leave the random changes to `map` and `shuffle`"


@dataclass(frozen=True)
class Numbered:
    count: int
    new_epoch: Callable[[Epoch], RowAt]
    is_shuffled: bool = False  # whether each epoch should have an order of its own
    workers: Workers = Workers()  # a row is made in one go, by the workers of all its steps

    def rows(self, epoch: Epoch) -> Iterator[Row]:
        shuffled = epoch.of_input(1).generator().permutation(self.count) if self.is_shuffled else None
        order = range(self.count) if shuffled is None else shuffled.tolist()
        return self.workers.map(self.new_epoch(epoch.of_input()), order, epoch)

    def derived(self, count: int, make: Callable[[RowAt, int], Row]) -> Numbered:
        """`make` gives a new row, from a way to get the old ones and its number."""

        def new_epoch(epoch: Epoch) -> RowAt:
            row_at = self.new_epoch(epoch)
            return lambda number: make(row_at, number)

        return replace(self, count=count, new_epoch=new_epoch)

    def made_by(self, workers: Workers) -> Numbered:
        return replace(self, workers=self.workers.joined(workers))

    def picked(self, numbers: Sequence[int]) -> Numbered:
        return self.derived(len(numbers), lambda row_at, number: row_at(numbers[number]))

    def sliced(self, start: int, stop: int | None) -> Numbered:
        return self.picked(range(self.count)[start:stop])

    def mapped(self, change: Callable[[Row], Row]) -> Numbered:
        return self.derived(self.count, lambda row_at, number: change(row_at(number)))

    def filtered(self, accepts: Callable[[Row], object]) -> Numbered:
        epoch = Epoch()
        with epoch.cleanup:
            rows = replace(self, is_shuffled=False).rows(epoch)
            return self.picked([number for number, row in enumerate(rows) if accepts(row)])

    def shuffled(self) -> Numbered:
        return replace(self.picked(np.random.permutation(self.count).tolist()), is_shuffled=True)

    def batched(self, size: int, count: int, join: Callable[[Sequence[Row], BatchInfo], Row]) -> Numbered:
        numbers = range(self.count)

        def new_epoch(epoch: Epoch) -> RowAt:
            row_at = self.new_epoch(epoch)
            return lambda i: join(
                [*map(row_at, numbers[i * size : (i + 1) * size])], BatchInfo(epoch.number, i)
            )

        return replace(self, count=count, new_epoch=new_epoch)

    def grouped(self, batches: Callable[[Iterable[Row], Epoch], Iterable[Row]]) -> Numbered:
        """For batches that only reading the rows can find. In a fixed order, those keep their members."""
        in_order = replace(self, is_shuffled=False)
        found = by_position(lambda epoch: batches(in_order.rows(epoch.of_input()), epoch))
        return replace(found, is_shuffled=self.is_shuffled)


def combined(parts: Sequence[Numbered], count: int, make: Callable[[list[RowAt], int], Row]) -> Numbered:
    """`make` gives a new row, from a way to get the rows of each part and its number."""

    def new_epoch(epoch: Epoch) -> RowAt:
        sources = [part.new_epoch(epoch.of_input(which)) for which, part in enumerate(parts)]
        return lambda number: make(sources, number)

    workers = functools.reduce(Workers.joined, (part.workers for part in parts))
    return Numbered(count, new_epoch, any(part.is_shuffled for part in parts), workers)


def chained(parts: Sequence[Numbered]) -> Numbered:
    starts = [0, *itertools.accumulate(part.count for part in parts)]

    def row(sources: list[RowAt], number: int) -> Row:
        which = bisect.bisect_right(starts, number) - 1
        return sources[which](number - starts[which])

    return combined(parts, starts[-1], row)


def by_position(rows: Callable[[Epoch], Iterable[Row]]) -> Numbered:
    """For a source that can only be read from start to end. Each epoch reads all of it."""
    epoch = Epoch()
    with epoch.cleanup:
        first = list(rows(epoch))
    columns, warn = _fingerprints(first), warner()

    def new_epoch(epoch: Epoch) -> RowAt:
        again = list(rows(epoch))
        if len(again) != len(first):
            raise ValueError(f"the source had {len(first)} rows when it was split, and now has {len(again)}")
        kept = again if _is_in_the_same_order(columns, _fingerprints(again), warn) else first
        return lambda number: copied(kept[number])

    return Numbered(len(first), new_epoch)


def _is_in_the_same_order(before: list[list[int]], now: list[list[int]], warn: Callable[[str], None]) -> bool:
    """If not, the new rows would be in the wrong parts. A column such as the labels can tell."""
    pairs = list(zip(before, now))
    is_shuffled = any(old != new and sorted(old) == sorted(new) for old, new in pairs)
    is_shown_in_order = before == now or any(old == new and len(set(old)) > 1 for old, new in pairs)
    if is_shuffled and any(sorted(old) != sorted(new) for old, new in pairs):
        warn(
            "this source shuffles its samples and also changes them, so `split` cannot tell which is which. "
            f"It gives the rows of the first epoch again, and the changes are not drawn anew. {_ADVICE}"
        )
    elif not is_shuffled and not is_shown_in_order:
        warn(
            "this source changes every column between epochs, so `split` knows its samples only by their "
            f"positions. If it also shuffles them, they move between the parts. {_ADVICE}"
        )
    return not is_shuffled


def _fingerprints(rows: Sequence[Row]) -> list[list[int]]:
    """For each column, a hash of each of its items."""
    return [[*map(_fingerprint, column)] for column in zip(*rows)]


def _fingerprint(item: object) -> int:
    if isinstance(item, dict):
        return hash(tuple(map(_fingerprint, item.values())))
    return hash(np.asarray(item).tobytes())
