"""Data sets from CSV files and from plain text. Each is read, and checked, when it is made."""

from __future__ import annotations

import glob
import itertools
import math
import os
from collections.abc import Iterable, Sequence

import numpy as np

from msnb.dataset import config
from msnb.dataset.epochs import Epoch
from msnb.dataset.parsing import Table, Value, read_text
from msnb.dataset.rows import as_names, refuse
from msnb.dataset.samplers import Population, Sampler, Shuffle, checked_shard
from msnb.dataset.sources import IndexedDataset
from msnb.dataset.workers import Workers
from msnb.nn.arguments import flag

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def _paths(files: Files) -> list[str]:
    """Each may be a pattern, such as `*.csv`. As in MindSpore, all are read in the order of their names."""
    paths = []
    for each in [files] if isinstance(files, str | os.PathLike) else files:
        given = os.fspath(each)
        if not (found := [given] if os.path.exists(given) else glob.glob(given, recursive=True)):
            raise FileNotFoundError(f"there is no file {given}")
        paths += found
    if not paths:
        raise ValueError("`dataset_files` names no file")
    return sorted(paths)


class _ByFiles(Sampler):
    """A shard is a run of rows, and the last one is filled from the start."""

    def __init__(
        self, sizes: Sequence[int], num_samples: int | None, shuffle: bool | Shuffle, shard: tuple[int, int]
    ) -> None:
        super().__init__(num_samples)
        if not isinstance(shuffle, Shuffle):
            shuffle = Shuffle.GLOBAL if flag("shuffle", shuffle) else Shuffle.FALSE
        self._ends, self._shuffle, self._shard = np.cumsum(sizes), shuffle, shard

    def _choose(self, among: Population, epoch: Epoch) -> Iterable[int]:
        files, (shards, own) = np.split(np.arange(among.size), self._ends[:-1]), self._shard
        if self._shuffle is not Shuffle.FALSE:
            shared = config.shared_generator(epoch.number)
            files = [files[i] for i in (shared if shards > 1 else epoch.generator()).permutation(len(files))]
        order = np.resize(np.concatenate(files), (shards, math.ceil(among.size / shards)))[own]
        return epoch.of_input().generator().permutation(order) if self._shuffle is Shuffle.GLOBAL else order


class TextFileDataset(IndexedDataset):
    """The column "text", with each line of some UTF-8 files that is not empty."""

    def __init__(
        self, dataset_files: Files, num_samples: int | None = None, num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL, num_shards: int | None = None, shard_id: int | None = None,
        cache: None = None,
    ) -> None:  # fmt: skip
        refuse(cache=cache)
        paths = _paths(dataset_files)
        files = [[line for line in read_text(path).split("\n") if line] for path in paths]
        if not all(files):
            raise ValueError(f"cannot read {paths[files.index([])]}: it is empty")
        lines = [*itertools.chain(*files)]
        super().__init__(
            "text",
            lambda index: (np.array(lines[index]),),
            Population(len(lines)),
            _ByFiles([*map(len, files)], num_samples, shuffle, checked_shard(num_shards, shard_id)),
            Workers.asked_for(num_parallel_workers),
        )


class CSVDataset(IndexedDataset):
    """The rows of some UTF-8 CSV files. Without `column_names`, each file's first row names the columns.

    Every column is text, unless `column_defaults` has a value for each: an int makes it int32 and a float
    float32, and that number also stands in for an empty field, with a warning. Empty rows are passed over.
    """

    def __init__(
        self, dataset_files: Files, field_delim: str = ",", column_defaults: Sequence[Value] | None = None,
        column_names: Sequence[str] | None = None, num_samples: int | None = None,
        num_parallel_workers: int | None = None, shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None, shard_id: int | None = None, cache: None = None,
    ) -> None:  # fmt: skip
        refuse(cache=cache)
        if not isinstance(field_delim, str) or len(field_delim) != 1 or field_delim in '"\r\n':
            raise ValueError(f"`field_delim` must be one character, such as ';', not {field_delim!r}")
        if any(isinstance(each, bool) or not isinstance(each, Value) for each in column_defaults or ()):
            raise TypeError(f"`column_defaults` must hold ints, floats and strings, not {column_defaults!r}")
        given = as_names(column_names or ())
        tables = [Table(path, field_delim, given) for path in _paths(dataset_files)]
        names = tables[0].names
        defaults = column_defaults or [""] * len(names)
        if len(defaults) != len(names):
            raise ValueError(
                f"{tables[0].path} has the columns {names}, but there are {len(defaults)} defaults"
            )
        rows = [row for table in tables for row in table.rows(names, defaults)]
        types = [
            str if isinstance(each, str) else np.int32 if isinstance(each, int) else np.float32
            for each in defaults
        ]
        sizes = [len(table.lines) for table in tables]
        super().__init__(
            names,
            lambda index: tuple(map(np.array, rows[index], types)),
            Population(len(rows)),
            _ByFiles(sizes, num_samples, shuffle, checked_shard(num_shards, shard_id)),
            Workers.asked_for(num_parallel_workers),
        )
