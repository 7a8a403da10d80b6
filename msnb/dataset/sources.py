"""Data sets made from arrays, or from any Python object that gives rows."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from msnb.core.data import Array
from msnb.dataset import batching
from msnb.dataset.epochs import Epoch, trial
from msnb.dataset.iterators import repeatable
from msnb.dataset.numbering import Numbered, RowAt
from msnb.dataset.pipeline import Dataset, Facts
from msnb.dataset.rows import Columns, Row, as_names, copied, integer, parts_of, refuse
from msnb.dataset.samplers import Population, Sampler, checked_shard, chosen_sampler
from msnb.dataset.workers import Workers
from msnb.ir import dtypes

Order = Sampler | Iterable[int] | None


class IndexedDataset(Dataset):
    """Rows that can be fetched by number, in the order that a sampler gives."""

    _sampler: Sampler | None = None

    def __init__(
        self, columns: Columns, row_at: RowAt, among: Population, sampler: Sampler, workers: Workers,
        facts: Facts | None = None,
    ) -> None:  # fmt: skip
        self._sampler = sampler
        counted: dict[Sampler, int] = {}

        def order(epoch: Epoch) -> list[int]:
            return self._own_sampler()._order(among, epoch.of_input())

        def size() -> int:
            if (sampler := self._own_sampler()) not in counted:
                counted[sampler] = sampler._count(among)
            return counted[sampler]

        def numbered() -> Numbered:
            numbers = order(Epoch())
            others = (order(Epoch(turn, trial().root).of_input(turn)) for turn in (1, 2))
            is_shuffled = any(other != numbers for other in others)
            return Numbered(among.size, lambda _: row_at, is_shuffled, workers).picked(numbers)

        super().__init__(columns, lambda epoch: workers.map(row_at, order(epoch), epoch), size, facts)
        self._numbered = numbered

    def _own_sampler(self) -> Sampler:
        if self._sampler is None:
            raise ValueError("only a source with `__getitem__` and `__len__`, and no batches, has a sampler")
        return self._sampler

    def use_sampler(self, new_sampler: Sampler | Iterable[int]) -> None:
        """From now on, `new_sampler` chooses the rows."""
        self._own_sampler()
        self._sampler = chosen_sampler(None, sampler=new_sampler)

    def add_sampler(self, new_sampler: Sampler | Iterable[int]) -> None:
        """From now on, `new_sampler` chooses among the rows that the present sampler has chosen."""
        added = copy.copy(chosen_sampler(None, sampler=new_sampler))
        added.add_child(self._own_sampler())
        self._sampler = added


class NumpySlicesDataset(IndexedDataset):
    """The slices of arrays along their first axis. A tuple or a dict gives several columns."""

    def __init__(
        self, data: ArrayLike | tuple[ArrayLike, ...] | dict[str, ArrayLike],
        column_names: Columns | None = None, num_samples: int | None = None, num_parallel_workers: int = 1,
        shuffle: bool | None = None, sampler: Order = None, num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:  # fmt: skip
        arrays = [*map(_slices, data.values() if isinstance(data, dict) else parts_of(data))]
        default = (
            list(data) if isinstance(data, dict) else [f"column_{index}" for index in range(len(arrays))]
        )
        names = as_names(column_names or default)
        if len(names) != len(arrays):
            raise ValueError(f"the data has {len(arrays)} columns, but the names are {names}")
        lengths = {name: len(array) if array.ndim else 0 for name, array in zip(names, arrays)}
        if len(set(lengths.values())) != 1 or 0 in lengths.values():
            raise ValueError(
                f"every column needs the same number of rows, one or more, but they have {lengths}"
            )
        super().__init__(
            names,
            lambda index: tuple(np.array(array[index]) for array in arrays),
            Population(len(arrays[0])),
            chosen_sampler(num_samples, shuffle, sampler, num_shards, shard_id),
            Workers.asked_for(num_parallel_workers),
        )


def _slices(column: Any) -> Array:
    """A copy. Rows of unequal lengths, which `padded_batch` can join, are each an array of their own."""
    try:
        return np.asarray(column).copy()
    except ValueError:
        return np.fromiter(map(np.array, column), object)


class GeneratorDataset(IndexedDataset):
    """Rows from an object with `__getitem__` and `__len__`, an iterable, or a function that gives one.

    Only the first kind can be shuffled, sampled or read by several workers. `batch_sampler` gives a list of
    numbers for each batch, and `collate_fn` is given a list of that batch's arrays for each column.
    """

    def __init__(
        self, source: Sized | Iterable[object] | Callable[[], Iterable[object]],
        column_names: Columns | None = None, column_types: Sequence[dtypes.DType | DTypeLike] | None = None,
        schema: None = None, num_samples: int | None = None, num_parallel_workers: int = 1,
        shuffle: bool | None = None, sampler: Order = None, num_shards: int | None = None,
        shard_id: int | None = None, python_multiprocessing: bool = True, max_rowsize: int | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None, collate_fn: Callable[..., object] | None = None,
    ) -> None:  # fmt: skip
        refuse(schema=schema)
        if column_names is None:
            raise ValueError("a GeneratorDataset needs `column_names`")
        names, indexed, self.source = as_names(column_names), _if_indexable(source), source
        checked = _checker(names, column_types)
        workers = Workers.asked_for(num_parallel_workers, python_multiprocessing, max_rowsize, True)
        if collate_fn is not None and batch_sampler is None:
            raise ValueError("`collate_fn` makes the batches of a `batch_sampler`, and there is none")
        if indexed is None:
            if shuffle or sampler is not None or batch_sampler is not None:
                raise ValueError(
                    "only a source with `__getitem__` and `__len__` can be reordered. Use `.shuffle(n)`"
                )
            self._stream(source, names, checked, num_samples, checked_shard(num_shards, shard_id))
        elif batch_sampler is None:
            order = chosen_sampler(num_samples, shuffle, sampler, num_shards, shard_id)
            among = Population(len(indexed))
            super().__init__(names, lambda index: checked(indexed[index]), among, order, workers)
        elif any(each is not None for each in (num_samples, shuffle, sampler, num_shards, shard_id)):
            raise ValueError("a `batch_sampler` decides the rows alone: give no other sampling argument")
        else:

            def batch(numbers: Sequence[int]) -> Row:
                columns = [*map(list, zip(*(checked(indexed[int(number)]) for number in numbers)))]
                collated = columns if collate_fn is None else parts_of(collate_fn(*columns))
                if len(collated) != len(names):
                    raise ValueError(f"`collate_fn` gave {len(collated)} results for the columns {names}")
                return tuple(map(batching.stacked, names, collated))

            lists = repeatable(batch_sampler)
            size = batch_sampler.__len__ if isinstance(batch_sampler, Sized) else None
            Dataset.__init__(self, names, lambda epoch: workers.map(batch, map(list, lists()), epoch), size)

    def _stream(
        self, source: Any, names: list[str], checked: Callable[[Any], Row], num_samples: int | None,
        shards: tuple[int, int],
    ) -> None:  # fmt: skip
        most = None if num_samples is None else integer("num_samples", num_samples, 0) or None
        items, (step, first) = repeatable(source), shards

        def rows(_: Epoch) -> Iterator[Row]:
            return map(checked, itertools.islice(itertools.islice(items(), first, None, step), most))

        size = (lambda: len(range(len(source))[first::step][:most])) if isinstance(source, Sized) else None
        Dataset.__init__(self, names, rows, size)


def _if_indexable(source: Any) -> Any:
    return source if hasattr(source, "__getitem__") and isinstance(source, Sized) else None


def _checker(names: list[str], column_types: Any) -> Callable[[Any], Row]:
    """What makes a row of an item that a source gave."""
    if column_types is not None and (
        not isinstance(column_types, Sequence) or len(column_types) != len(names)
    ):
        raise TypeError(
            f"`column_types` must list a dtype for each of {names}, and is {column_types!r}. "
            "Give `num_samples` and the arguments after it by name"
        )
    types = [np.dtype(dtypes.to_numpy(each)) for each in column_types or ()]

    def checked(item: Any) -> Row:
        row = copied(tuple(item) if isinstance(item, list) and len(names) > 1 else item)
        if len(row) != len(names):
            raise ValueError(f"the source gave a row of {len(row)} columns, but the names are {names}")
        for name, column, dtype in zip(names, row, types):
            if column.dtype != dtype:
                raise TypeError(f"the column `{name}` is {column.dtype}, but `column_types` says {dtype}")
        return row

    return checked


class PaddedDataset(GeneratorDataset):
    """Rows given as a list of dicts, to `concat` onto a data set that shards do not divide."""

    def __init__(self, padded_samples: Sequence[Mapping[str, ArrayLike]]) -> None:
        if not padded_samples or not all(isinstance(sample, Mapping) for sample in padded_samples):
            raise TypeError("`padded_samples` must be a list of one or more dicts")
        names = list(padded_samples[0])
        rows = [tuple(sample[name] for name in names) for sample in padded_samples]
        super().__init__(rows, names, shuffle=False)
