"""A data set is a recipe: named columns, and a way to make one epoch of rows. Each method gives a new one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from msnb.core.data import Array
from msnb.core.tensor import Tensor
from msnb.dataset.numbering import Numbered, Row, by_position

Columns = str | Sequence[str]
Transform = Callable[..., object]


def as_row(item: Any) -> Row:
    """A tuple is a row of several columns, and anything else is one column."""
    return tuple(map(np.asarray, item if isinstance(item, tuple) else (item,)))


def copied(item: object) -> Row:
    """A row of its own: a source may refill its arrays, and `map` may change ours."""
    return tuple(column.copy() for column in as_row(item))


def as_names(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def positive(name: str, value: Any) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"`{name}` must be a positive integer, not {value!r}")
    return int(value)


def apply_all(operations: Any, row: Row) -> Row:
    for operation in operations if isinstance(operations, list | tuple) else [operations]:
        row = as_row(operation(*row))
    return row


class Dataset:
    """Rows are made in this process, as they are asked for, so `num_parallel_workers` changes nothing."""

    def __init__(
        self,
        columns: Columns,
        rows: Callable[[], Iterable[Row]],
        size: Callable[[], int] | None = None,
        batch_size: int = 1,
    ) -> None:
        self._columns, self._rows, self._size, self._batch_size = as_names(columns), rows, size, batch_size
        self._numbered: Callable[[], Numbered] = lambda: by_position(rows)
        if len(set(self._columns)) != len(self._columns):
            raise ValueError(f"two columns have one name: {self._columns}")

    def _then(
        self,
        rows: Callable[[], Iterable[Row]],
        size: Callable[[int], int] | None,
        numbered: Callable[[Numbered], Numbered],
        columns: Columns | None = None,
    ) -> Dataset:
        """`size` gives the new number of rows from the old; None if only counting them can.

        `numbered` takes the same step as `rows`, for `split`.
        """
        new_size = None if size is None else lambda: size(self.get_dataset_size())
        new = Dataset(self._columns if columns is None else columns, rows, new_size, self._batch_size)
        new._numbered = lambda: numbered(self._numbered())
        return new

    def _each_row(self, change: Callable[[Row], Row], columns: Columns) -> Dataset:
        return self._then(lambda: map(change, self._rows()), int, lambda old: old.mapped(change), columns)

    def _positions(self, columns: Columns) -> list[int]:
        for name in as_names(columns):
            if name not in self._columns:
                raise ValueError(f"the data set has no column `{name}`. Its columns are {self._columns}")
        return [self._columns.index(name) for name in as_names(columns)]

    # Describing

    def get_col_names(self) -> list[str]:
        """The columns' names, in order."""
        return list(self._columns)

    def get_dataset_size(self) -> int:
        """The rows, or the batches, in one epoch."""
        if self._size is None:
            count = sum(1 for _ in self._rows())
            self._size = lambda: count
        return self._size()

    __len__ = get_dataset_size

    def get_batch_size(self) -> int:
        """The size given to the latest `batch`, or 1."""
        return self._batch_size

    def output_shapes(self) -> list[list[int]]:
        """The shape of each column in the first row."""
        return [list(column.shape) for column in next(iter(self._rows()), ())]

    def output_types(self) -> list[np.dtype[Any]]:
        """The NumPy dtype of each column in the first row."""
        return [column.dtype for column in next(iter(self._rows()), ())]

    # Transforming

    def map(
        self,
        operations: Transform | Sequence[Transform],
        input_columns: Columns | None = None,
        output_columns: Columns | None = None,
        num_parallel_workers: int | None = None,
    ) -> Dataset:
        """Apply a function, or several in turn, to some columns of each row: by default, the first."""
        inputs = self._positions(input_columns or self._columns[0])
        outputs = as_names(output_columns or [self._columns[position] for position in inputs])

        def merged(old: Sequence[Any], new: Sequence[Any]) -> list[Any]:
            """As many outputs as inputs take their places. Any other number of them comes first."""
            if len(new) == len(inputs):
                return [new[inputs.index(i)] if i in inputs else item for i, item in enumerate(old)]
            return [*new, *(item for i, item in enumerate(old) if i not in inputs)]

        def mapped(row: Row) -> Row:
            results = apply_all(operations, tuple(row[position] for position in inputs))
            if len(results) != len(outputs):
                raise ValueError(f"`map` got {len(results)} results for the columns {outputs}")
            return tuple(merged(row, results))

        return self._each_row(mapped, merged(self._columns, outputs))

    def batch(
        self, batch_size: int, drop_remainder: bool = False, num_parallel_workers: int | None = None
    ) -> Dataset:
        """Stack every `batch_size` rows into one. `drop_remainder` leaves out a short last batch."""
        size = positive("batch_size", batch_size)

        def joined(rows: Iterable[Row]) -> Row:
            return tuple(map(_stacked, self._columns, zip(*rows)))

        def how_many(count: int) -> int:
            return count // size if drop_remainder else math.ceil(count / size)

        def batches() -> Iterator[Row]:
            rows = iter(self._rows())
            while (some := list(itertools.islice(rows, size))) and (len(some) == size or not drop_remainder):
                yield joined(some)

        batched = self._then(batches, how_many, lambda old: old.batched(size, how_many(old.count), joined))
        batched._batch_size = size
        return batched

    def shuffle(self, buffer_size: int) -> Dataset:
        """Each row is drawn at random from the next `buffer_size`, afresh in each epoch."""
        size = positive("buffer_size", buffer_size)

        def shuffled() -> Iterator[Row]:
            rows = iter(self._rows())
            waiting = list(itertools.islice(rows, size))
            while waiting:
                index = np.random.randint(len(waiting))
                waiting[index], waiting[-1] = waiting[-1], waiting[index]
                yield waiting.pop()
                waiting += itertools.islice(rows, 1)

        return self._then(shuffled, int, Numbered.shuffled)

    def repeat(self, count: int) -> Dataset:
        """Make one epoch of `count` passes."""
        times = positive("count", count)
        return self._then(
            lambda: (row for _ in range(times) for row in self._rows()),
            lambda size: size * times,
            lambda old: old.picked([*range(old.count)] * times),
        )

    def take(self, count: int = -1) -> Dataset:
        """Only the first `count` rows, or all for -1."""
        if count == -1:
            return self
        most = positive("count", count)
        return self._then(
            lambda: itertools.islice(self._rows(), most),
            lambda size: min(size, most),
            lambda old: old.sliced(0, most),
        )

    def skip(self, count: int) -> Dataset:
        """All but the first `count` rows."""
        first = count and positive("count", count)
        return self._then(
            lambda: itertools.islice(self._rows(), first, None),
            lambda size: max(size - first, 0),
            lambda old: old.sliced(first, None),
        )

    def filter(self, predicate: Callable[..., Any], input_columns: Columns | None = None) -> Dataset:
        """Only the rows that `predicate` accepts. It is given `input_columns`: by default, all."""
        inputs = self._positions(input_columns or self._columns)

        def accepts(row: Row) -> object:
            return predicate(*(row[i] for i in inputs))

        return self._then(lambda: filter(accepts, self._rows()), None, lambda old: old.filtered(accepts))

    def project(self, columns: Columns) -> Dataset:
        """Only these columns, in this order."""
        kept = self._positions(columns)
        return self._each_row(lambda row: tuple(row[i] for i in kept), columns)

    def rename(self, input_columns: Columns, output_columns: Columns) -> Dataset:
        """The same rows, with new names for some columns."""
        return self.map([], input_columns, output_columns)

    def split(self, sizes: Sequence[float], randomize: bool = True) -> tuple[Dataset, ...]:
        """Disjoint parts, by counts or by fractions. Each keeps its samples, unlike in MindSpore.

        Random maps draw again in each epoch. So does the order, with `randomize` or if this is shuffled.
        """
        whole = self._numbered().shuffled() if randomize else self._numbered()
        counts = [size if isinstance(size, int) else round(size * whole.count) for size in sizes]
        if not all(isinstance(size, int) for size in sizes) and math.isclose(sum(sizes), 1):
            counts[0] += whole.count - sum(counts)
        if sum(counts) != whole.count or min(counts) <= 0:
            raise ValueError(
                f"the sizes {list(sizes)} do not split {whole.count} rows into parts that all have some"
            )
        ends = itertools.accumulate(counts)
        return tuple(self._part(whole.sliced(end - count, end)) for count, end in zip(counts, ends))

    def _part(self, numbered: Numbered) -> Dataset:
        part = Dataset(self._columns, numbered.rows, lambda: numbered.count, self._batch_size)
        part._numbered = lambda: numbered
        return part

    # Iterating

    def create_tuple_iterator(
        self, columns: Columns | None = None, num_epochs: int = -1, output_numpy: bool = False
    ) -> Epochs:
        """Gives each row as a list of Tensors, or of arrays. Looping over it again starts the next epoch."""
        source = self if columns is None else self.project(columns)
        return Epochs(lambda: (_converted(row, output_numpy) for row in source._rows()), num_epochs)

    def create_dict_iterator(self, num_epochs: int = -1, output_numpy: bool = False) -> Epochs:
        """Like `create_tuple_iterator`, but each row is a dict by the columns' names."""
        return Epochs(
            lambda: (dict(zip(self._columns, _converted(row, output_numpy))) for row in self._rows()),
            num_epochs,
        )

    def __iter__(self) -> Iterator[Any]:
        return self.create_tuple_iterator(num_epochs=1)


class Epochs:
    """An iterator that stops at the end of each epoch, and can then go on."""

    def __init__(self, one_epoch: Callable[[], Iterator[Any]], count: int) -> None:
        self._one_epoch, self._left = one_epoch, math.inf if count == -1 else positive("num_epochs", count)
        self._current: Iterator[Any] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._current is None and self._left:
            self._current, self._left = self._one_epoch(), self._left - 1
        if self._current is None or (item := next(self._current, None)) is None:
            self._current = None
            raise StopIteration
        return item


def _converted(row: Row, output_numpy: bool) -> list[Any]:
    """A Tensor cannot hold text, so text stays an array."""
    return [
        np.array(column) if output_numpy or np.issubdtype(column.dtype, np.character) else Tensor(column)
        for column in row
    ]


def _stacked(name: str, items: Sequence[Array]) -> Array:
    if len(shapes := dict.fromkeys(item.shape for item in items)) > 1:
        first, second, *_ = shapes
        raise ValueError(f"cannot batch the column `{name}`: one row has shape {first} and another {second}")
    return np.stack(items)
