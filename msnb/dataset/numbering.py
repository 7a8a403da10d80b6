"""A data set's rows by number, which is what `split` divides.

Whatever decides which rows there are, such as a shuffle or a filter, is settled once. So a number means the
same sample in every epoch, and no sample moves between the parts. The row itself is made anew each time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from msnb.core.data import Array

Row = tuple[Array, ...]
RowAt = Callable[[int], Row]


@dataclass(frozen=True)
class Numbered:
    count: int
    new_epoch: Callable[[], RowAt]
    is_shuffled: bool = False  # whether each epoch should have an order of its own

    def rows(self) -> Iterator[Row]:
        order = np.random.permutation(self.count).tolist() if self.is_shuffled else range(self.count)
        return map(self.new_epoch(), order)

    def derived(self, count: int, make: Callable[[RowAt, int], Row]) -> Numbered:
        """`make` gives a new row, from a way to get the old ones and its number."""

        def new_epoch() -> RowAt:
            row_at = self.new_epoch()
            return lambda number: make(row_at, number)

        return replace(self, count=count, new_epoch=new_epoch)

    def picked(self, numbers: Sequence[int]) -> Numbered:
        return self.derived(len(numbers), lambda row_at, number: row_at(numbers[number]))

    def sliced(self, start: int, stop: int | None) -> Numbered:
        return self.picked(range(self.count)[start:stop])

    def mapped(self, change: Callable[[Row], Row]) -> Numbered:
        return self.derived(self.count, lambda row_at, number: change(row_at(number)))

    def filtered(self, accepts: Callable[[Row], object]) -> Numbered:
        row_at = self.new_epoch()
        return self.picked([number for number in range(self.count) if accepts(row_at(number))])

    def shuffled(self) -> Numbered:
        return replace(self.picked(np.random.permutation(self.count).tolist()), is_shuffled=True)

    def batched(self, size: int, count: int, join: Callable[[Iterable[Row]], Row]) -> Numbered:
        numbers = range(self.count)
        return self.derived(count, lambda row_at, i: join(map(row_at, numbers[i * size : (i + 1) * size])))


def by_position(rows: Callable[[], Iterable[Row]]) -> Numbered:
    """For a source that can only be read from start to end. Each epoch reads all of it."""
    first = list(rows())
    contents = sorted(map(_fingerprint, first))

    def new_epoch() -> RowAt:
        again = list(rows())
        if len(again) != len(first):
            raise ValueError(f"the source had {len(first)} rows when it was split, and now has {len(again)}")
        # If the source only shuffles itself, its new order would move rows between the parts.
        epoch = first if sorted(map(_fingerprint, again)) == contents else again
        return lambda number: tuple(column.copy() for column in epoch[number])

    return Numbered(len(first), new_epoch)


def _fingerprint(row: Row) -> int:
    return hash(tuple(column.tobytes() for column in row))
