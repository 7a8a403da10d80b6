"""Data sets made from arrays, or from any Python object that gives rows."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from msnb.dataset.numbering import Numbered, Row
from msnb.dataset.pipeline import Columns, Dataset, as_names, copied, positive


class IndexedDataset(Dataset):
    """Rows that can be fetched by number. As in MindSpore, they are shuffled unless you say otherwise."""

    def __init__(
        self,
        columns: Columns,
        row_at: Callable[[int], Row],
        count: int,
        num_samples: int | None,
        shuffle: bool | None,
        sampler: Iterable[int] | None,
    ) -> None:
        if sampler is not None and shuffle is not None:
            raise ValueError("a `sampler` decides the order, so `shuffle` cannot be given as well")
        most = num_samples and positive("num_samples", num_samples)

        def order() -> Iterable[int]:
            indices = (
                sampler
                if sampler is not None
                else range(count)
                if shuffle is False
                else np.random.permutation(count)
            )
            return itertools.islice(map(int, indices), most or None)

        def numbered() -> Numbered:
            indices = list(order())
            is_shuffled = shuffle is not False if sampler is None else list(order()) != indices
            return Numbered(count, lambda: row_at, is_shuffled).picked(indices)

        size = (lambda: min(count, most or count)) if sampler is None else None
        super().__init__(columns, lambda: map(row_at, order()), size)
        self._numbered = numbered


class NumpySlicesDataset(IndexedDataset):
    """The slices of arrays along their first axis. A tuple or a dict gives several columns."""

    def __init__(
        self,
        data: ArrayLike | tuple[ArrayLike, ...] | dict[str, ArrayLike],
        column_names: Columns | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: Iterable[int] | None = None,
    ) -> None:
        arrays = copied(tuple(data.values()) if isinstance(data, dict) else data)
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

        def row_at(index: int) -> Row:
            return copied(tuple(array[index] for array in arrays))

        super().__init__(names, row_at, len(arrays[0]), num_samples, shuffle, sampler)


class GeneratorDataset(Dataset):
    """Rows from an object with `__getitem__` and `__len__`, an iterable, or a function that gives one."""

    def __init__(
        self,
        source: Sized | Iterable[object] | Callable[[], Iterable[object]],
        column_names: Columns,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: Iterable[int] | None = None,
        python_multiprocessing: bool = True,
    ) -> None:
        names = as_names(column_names)

        def checked(item: Any) -> Row:
            row = copied(tuple(item) if isinstance(item, list) and len(names) > 1 else item)
            if len(row) != len(names):
                raise ValueError(f"the source gave a row of {len(row)} columns, but the names are {names}")
            return row

        if hasattr(source, "__getitem__") and isinstance(source, Sized):
            at: Any = source
            indexed = IndexedDataset(
                names, lambda index: checked(at[index]), len(source), num_samples, shuffle, sampler
            )
            super().__init__(names, indexed._rows, indexed.get_dataset_size)
            self._numbered = indexed._numbered
            return
        if shuffle or sampler is not None:
            raise ValueError(
                "only a source with `__getitem__` and `__len__` can be reordered. Use `.shuffle(n)`"
            )
        most = num_samples and positive("num_samples", num_samples)
        epoch = _repeatable(source)
        size = (lambda: min(len(source), most or len(source))) if isinstance(source, Sized) else None
        super().__init__(names, lambda: map(checked, itertools.islice(epoch(), most or None)), size)


def _repeatable(source: Any) -> Callable[[], Iterable[Any]]:
    """A generator object can be read only once, so what it gives is kept for the later epochs."""
    if isinstance(source, Iterator) and type(source).__module__ in ("builtins", "itertools"):
        unread = itertools.tee(map(copy.deepcopy, source), 1)[0]
        return lambda: copy.copy(unread)
    if isinstance(source, Iterable):
        return lambda: source
    if not callable(source):
        raise TypeError(f"the source must be indexable, iterable or a function, not {type(source).__name__}")
    return source  # type: ignore[no-any-return]
