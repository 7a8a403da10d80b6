"""A data set is a recipe: named columns, and a way to make one epoch of rows. Each method gives a new one."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from msnb.dataset import batch_steps, numbering
from msnb.dataset.epochs import Epoch, trial
from msnb.dataset.iterators import Epochs
from msnb.dataset.numbering import Numbered
from msnb.dataset.rows import (
    Columns,
    Operation,
    Row,
    Swap,
    apply_all,
    as_names,
    as_operations,
    as_row,
    for_user,
    integer,
    refuse,
    runs_users_code,
)  # fmt: skip
from msnb.dataset.samplers import DistributedSampler, Population, Sampler, chosen_sampler
from msnb.dataset.workers import Workers
from msnb.nn.arguments import flag

Rows = Callable[[Epoch], Iterable[Row]]
_ROWS_TO_ESTIMATE = 64


@dataclass(frozen=True)
class Facts:
    """What a data set says of itself, and hands on to those that are made from it."""

    batch_size: int = 1
    repeats: int = 1
    classes: dict[str, int] = field(default_factory=dict)
    class_count: int | None = None
    is_endless: bool = False


class Dataset:
    """Rows with named columns. Start from a source, such as `GeneratorDataset`, and chain its methods."""

    def __init__(
        self, columns: Columns, rows: Rows, size: Callable[[], int] | None = None, facts: Facts | None = None
    ) -> None:
        self._columns, self._rows, self._size, self._facts = as_names(columns), rows, size, facts or Facts()
        self._numbered: Callable[[], Numbered] = lambda: numbering.by_position(rows)
        self._epochs_done = 0
        if len(set(self._columns)) != len(self._columns):
            raise ValueError(f"two columns have one name: {self._columns}")

    def _then(
        self,
        step: Callable[[Iterable[Row], Epoch], Iterable[Row]],
        size: Callable[[int], int] | None,
        numbered: Callable[[Numbered], Numbered] | None,
        columns: Columns | None = None,
        **facts: Any,
    ) -> Dataset:
        """`size` gives the new number of rows from the old; None if only counting them can.

        `numbered` takes the same step for `split`; None if only reading all the rows can.
        """
        new = Dataset(
            self._columns if columns is None else columns,
            lambda epoch: step(self._rows(epoch.of_input()), epoch),
            None if size is None else lambda: size(self.get_dataset_size()),
            replace(self._facts, **facts),
        )
        if numbered is not None:
            new._numbered = lambda: numbered(self._numbered())
        return new

    def _positions(self, columns: Columns) -> list[int]:
        for name in as_names(columns):
            if name not in self._columns:
                raise ValueError(f"the data set has no column `{name}`. Its columns are {self._columns}")
        return [self._columns.index(name) for name in as_names(columns)]

    def _swap(self, inputs: Columns, outputs: Columns | None) -> Swap:
        return Swap(self._columns, self._positions(inputs), as_names(outputs or inputs))

    def _pass(self, epoch: Epoch) -> Generator[Row]:
        """However it ends, the workers stop, even if a traceback keeps the steps alive."""
        with epoch.cleanup:
            yield from self._rows(epoch)

    def _next_epoch(self) -> Generator[Row]:
        yield from self._pass(Epoch(self._epochs_done))
        self._epochs_done += 1

    def _must_end(self, action: str) -> None:
        if self._facts.is_endless:
            raise ValueError(f"cannot {action} a data set that repeats for ever. Give `repeat` a count")

    # Describing

    def get_col_names(self) -> list[str]:
        """The columns' names, in order."""
        return list(self._columns)

    def get_dataset_size(self) -> int:
        """The rows, or the batches, in one epoch. After `repeat()` without a count, those in one pass."""
        if self._size is None:
            self._must_end("count the rows of")
            count = sum(1 for _ in self._pass(trial()))
            self._size = lambda: count
        return self._size()

    __len__ = get_dataset_size

    def get_batch_size(self) -> int:
        """The size given to the latest `batch`, or 1. It is -1 if the size varies."""
        return self._facts.batch_size

    # A subclass may have attributes of its own with these names.
    column_names = functools.cached_property(get_col_names)
    batch_size = functools.cached_property(get_batch_size)

    def get_repeat_count(self) -> int:
        """The count given to the latest `repeat`, or 1."""
        return self._facts.repeats

    def num_classes(self) -> int | None:
        """How many classes the source has, if it knows."""
        return self._facts.class_count

    def get_class_indexing(self) -> dict[str, int]:
        """The label of each of the source's classes, by its name."""
        return dict(self._facts.classes)

    def output_shapes(self, estimate: bool = False) -> list[list[int | None]]:
        """The shape of each column in the first row. With `estimate`, a size that varies later is None."""
        rows = itertools.islice(self._pass(trial()), _ROWS_TO_ESTIMATE if flag("estimate", estimate) else 1)
        return [
            [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes)]
            for shapes in zip(*([*map(np.shape, row)] for row in rows))
        ]

    def output_types(self) -> list[np.dtype[Any]]:
        """The NumPy dtype of each column in the first row."""
        return [np.asarray(column).dtype for column in next(self._pass(trial()), ())]

    # Changing each row

    def map(
        self, operations: Operation | Sequence[Operation], input_columns: Columns | None = None,
        output_columns: Columns | None = None, num_parallel_workers: int | None = None, *,
        python_multiprocessing: bool = False, max_rowsize: int | list[int] | None = None,
        column_order: Columns | None = None, cache: None = None, callbacks: None = None,
        offload: bool | None = None,
    ) -> Dataset:  # fmt: skip
        """Apply a function, or several in turn, to some columns of each row: by default, the first.

        The workers are threads or, with `python_multiprocessing`, processes. `column_order` is `project`.
        """
        refuse(cache=cache, callbacks=callbacks, offload=offload)
        steps = as_operations(operations)
        workers = Workers.asked_for(
            num_parallel_workers, python_multiprocessing, max_rowsize, runs_users_code(steps)
        )
        swap = self._swap(input_columns or self._columns[0], output_columns)

        def mapped(row: Row) -> Row:
            return swap.merged(row, as_row(apply_all(steps, swap.inputs_of(row))))

        new = self._then(
            lambda rows, epoch: workers.map(mapped, rows, epoch),
            int,
            lambda old: old.mapped(mapped).made_by(workers),
            swap.columns,
        )
        return new if column_order is None else new.project(column_order)

    def project(self, columns: Columns) -> Dataset:
        """Only these columns, in this order."""
        kept = self._positions(columns)

        def projected(row: Row) -> Row:
            return tuple(row[i] for i in kept)

        return self._then(
            lambda rows, _: map(projected, rows), int, lambda old: old.mapped(projected), columns
        )

    def rename(self, input_columns: Columns, output_columns: Columns) -> Dataset:
        """The same rows, with new names for some columns."""
        if len(as_names(input_columns)) != len(as_names(output_columns)):
            raise ValueError(f"{input_columns} and {output_columns} differ in their number of columns")
        columns = self._swap(input_columns, output_columns).columns
        return self._then(lambda rows, _: rows, int, lambda old: old, columns)

    # Batching

    batch = batch_steps.batch
    padded_batch = batch_steps.padded_batch
    bucket_batch_by_length = batch_steps.bucket_batch_by_length

    # Choosing and ordering rows

    def shuffle(self, buffer_size: int) -> Dataset:
        """Each row is drawn at random from the next `buffer_size`, afresh in each epoch."""
        size = integer("buffer_size", buffer_size)

        def shuffled(rows: Iterable[Row], epoch: Epoch) -> Iterator[Row]:
            rows, generator = iter(rows), epoch.generator()
            waiting = list(itertools.islice(rows, size))
            while waiting:
                index = int(generator.random() * len(waiting))
                waiting[index], waiting[-1] = waiting[-1], waiting[index]
                yield waiting.pop()
                waiting += itertools.islice(rows, 1)

        return self._then(shuffled, int, Numbered.shuffled)

    def repeat(self, count: int | None = None) -> Dataset:
        """Make one epoch of `count` passes. Without a count, or with -1, it never ends."""
        times = -1 if count is None or count == -1 else integer("count", count)

        def repeated(epoch: Epoch) -> Iterator[Row]:
            for turn in itertools.count() if times == -1 else range(times):
                one_pass = replace(epoch.of_input(turn), number=epoch.number * abs(times) + turn)
                rows = iter(self._rows(one_pass))
                if (first := next(rows, None)) is None:
                    return
                yield first
                yield from rows

        facts = replace(self._facts, repeats=times, is_endless=self._facts.is_endless or times == -1)
        new = Dataset(self._columns, repeated, lambda: self.get_dataset_size() * abs(times), facts)
        new._numbered = lambda: (old := self._numbered()).picked([*range(old.count)] * abs(times))
        return new

    def take(self, count: int = -1) -> Dataset:
        """Only the first `count` rows, or all for -1."""
        if count == -1:
            return self
        most, is_endless = integer("count", count), self._facts.is_endless
        return self._then(
            lambda rows, _: itertools.islice(rows, most),
            None if is_endless else lambda size: min(size, most),
            None if is_endless else lambda old: old.sliced(0, most),
            is_endless=False,
        )

    def skip(self, count: int) -> Dataset:
        """All but the first `count` rows."""
        first = integer("count", count, 0)
        return self._then(
            lambda rows, _: itertools.islice(rows, first, None),
            lambda size: max(size - first, 0),
            lambda old: old.sliced(first, None),
        )

    def filter(
        self,
        predicate: Operation,
        input_columns: Columns | None = None,
        num_parallel_workers: int | None = None,
    ) -> Dataset:
        """Only the rows that `predicate` accepts. It is given `input_columns`: by default, all."""
        inputs = self._positions(input_columns or self._columns)
        workers = Workers.asked_for(num_parallel_workers, users_code=True)

        def accepts(row: Row) -> bool:
            return bool(predicate(*(row[i] for i in inputs)))

        def accepted(rows: Iterable[Row], epoch: Epoch) -> Iterator[Row]:
            return (row for row, is_in in workers.map(lambda row: (row, accepts(row)), rows, epoch) if is_in)

        return self._then(accepted, None, lambda old: old.filtered(accepts))

    def split(self, sizes: Sequence[float], randomize: bool = True) -> tuple[Dataset, ...]:
        """Disjoint parts, by counts or by fractions. Each keeps its samples, unlike in MindSpore.

        Random maps draw again in each epoch. So does the order, with `randomize` or if this is shuffled.
        """
        self._must_end("split")
        whole = self._numbered().shuffled() if flag("randomize", randomize) else self._numbered()
        counts = _rows_of_parts(sizes, whole.count)
        ends = itertools.accumulate(counts)
        return tuple(self._part(whole.sliced(end - count, end)) for count, end in zip(counts, ends))

    def use_sampler(self, new_sampler: Sampler | Iterable[int]) -> None:
        """From now on, `new_sampler` chooses among these rows, which are numbered as they are for `split`."""
        self._must_end("sample")
        whole, sampler = self._numbered(), chosen_sampler(None, sampler=new_sampler)
        if whole.is_shuffled and isinstance(sampler, DistributedSampler):
            raise ValueError("shards of shuffled rows would overlap. Leave the shuffling to the sampler")

        def chosen(epoch: Epoch) -> Numbered:
            return whole.picked(sampler._order(Population(whole.count), epoch.of_input(2)))

        self._rows, self._numbered = lambda epoch: chosen(epoch).rows(epoch), lambda: chosen(Epoch())
        self._size = lambda: sampler._count(Population(whole.count))

    def _part(self, numbered: Numbered) -> Dataset:
        part = Dataset(self._columns, numbered.rows, lambda: numbered.count, self._facts)
        part._numbered = lambda: numbered
        return part

    # Combining

    def concat(self, datasets: Dataset | Sequence[Dataset]) -> Dataset:
        """These rows, and then those of other data sets that have the same columns. `+` does the same."""
        return _chained([self, *_as_datasets(datasets)])

    __add__ = concat

    def zip(self, datasets: Dataset | Sequence[Dataset]) -> Dataset:
        """These columns, and beside them those of other data sets, until the shortest ends."""
        return zipped([self, *_as_datasets(datasets)])

    def flat_map(self, func: Callable[..., Dataset]) -> Dataset:
        """The rows of the data sets that `func` makes, one from each row's columns."""
        return _chained([func(*row) for row in self._pass(Epoch())])

    def apply(self, apply_func: Callable[[Dataset], Dataset]) -> Dataset:
        """`apply_func(self)`, so that a function of data sets fits into a chain."""
        return _as_datasets([apply_func(self)])[0]

    # Iterating

    def create_tuple_iterator(
        self, columns: Columns | None = None, num_epochs: int = -1, output_numpy: bool = False,
        do_copy: bool = False,
    ) -> Epochs:  # fmt: skip
        """Gives each row as a list of Tensors, or of arrays. Looping over it again starts the next epoch.

        Whatever `do_copy` says, the row is the caller's own.
        """
        kept = self._positions(self._columns if columns is None else columns)
        flag("output_numpy", output_numpy), flag("do_copy", do_copy)
        return Epochs(
            self._next_epoch, lambda row: [for_user(row[i], output_numpy) for i in kept], num_epochs
        )

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> Epochs:
        """Like `create_tuple_iterator`, but each row is a dict by the columns' names."""
        flag("output_numpy", output_numpy), flag("do_copy", do_copy)
        return Epochs(
            self._next_epoch,
            lambda row: {name: for_user(column, output_numpy) for name, column in zip(self._columns, row)},
            num_epochs,
        )

    def __iter__(self) -> Iterator[Any]:
        return self.create_tuple_iterator(num_epochs=1)

    def reset(self) -> None:
        """Get ready for the next epoch. Each iterator starts from the beginning, so that takes nothing."""


def _rows_of_parts(sizes: Sequence[float], total: int) -> list[int]:
    """What rounding the fractions leaves over goes to the first part."""
    are_counts = [isinstance(size, int | np.integer) for size in sizes]
    counts = [int(size) if is_count else round(size * total) for size, is_count in zip(sizes, are_counts)]
    if not all(are_counts) and math.isclose(sum(sizes), 1):
        counts[0] += total - sum(counts)
    if sum(counts) != total or min(counts) <= 0:
        raise ValueError(f"the sizes {list(sizes)} do not split {total} rows into parts that all have some")
    return counts


def _as_datasets(datasets: Dataset | Sequence[Dataset]) -> list[Dataset]:
    listed: list[Any] = list(datasets) if isinstance(datasets, list | tuple) else [datasets]
    if wrong := [each for each in listed if not isinstance(each, Dataset)]:
        raise TypeError(f"a data set is needed, not {type(wrong[0]).__name__}")
    if not listed:
        raise ValueError("a data set is needed, and there is none")
    return listed


def _chained(datasets: Sequence[Dataset]) -> Dataset:
    first, *others = parts = _as_datasets(datasets)
    for other in others:
        if other._columns != first._columns:
            raise ValueError(f"cannot join data sets with the columns {first._columns} and {other._columns}")

    def rows(epoch: Epoch) -> Iterator[Row]:
        for which, part in enumerate(parts):
            yield from part._rows(epoch.of_input(which))

    facts = replace(first._facts, is_endless=any(part._facts.is_endless for part in parts))
    new = Dataset(first._columns, rows, lambda: sum(map(len, parts)), facts)
    new._numbered = lambda: numbering.chained([part._numbered() for part in parts])
    return new


def zipped(datasets: Sequence[Dataset]) -> Dataset:
    """The columns of several data sets side by side, until the shortest ends."""
    parts = _as_datasets(datasets)
    finite = [part for part in parts if not part._facts.is_endless]

    def rows(epoch: Epoch) -> Iterator[Row]:
        for row in zip(*(part._rows(epoch.of_input(which)) for which, part in enumerate(parts))):
            yield sum(row, ())

    def numbered() -> Numbered:
        each = [part._numbered() for part in parts]
        count = min(part.count for part in each)
        return numbering.combined(each, count, lambda sources, i: sum((at(i) for at in sources), ()))

    columns = [name for part in parts for name in part._columns]
    facts = replace(parts[0]._facts, is_endless=not finite)
    new = Dataset(columns, rows, lambda: min(map(len, finite or parts)), facts)
    if len(finite) == len(parts):
        new._numbered = numbered
    return new
