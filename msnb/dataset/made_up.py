"""Data sets of random numbers, for trying a pipeline or a model without files."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from msnb.core.data import Array
from msnb.core.tensor import DTypeLike
from msnb.dataset import config
from msnb.dataset.pipeline import Facts
from msnb.dataset.rows import Columns, Row, as_names, integer, refuse
from msnb.dataset.samplers import Population, chosen_sampler
from msnb.dataset.sources import IndexedDataset, Order
from msnb.dataset.workers import Workers
from msnb.ir import dtypes
from msnb.nn.arguments import counts

_LARGEST_MADE_UP = 32  # for a size or a number of rows that is left open


class FakeImageDataset(IndexedDataset):
    """The columns "image", uint8 noise, and "label", uint32. Row i follows from `base_seed + i` alone."""

    def __init__(
        self, num_images: int = 1000, image_size: Sequence[int] = (224, 224, 3), num_classes: int = 10,
        base_seed: int = 0, num_samples: int | None = None, num_parallel_workers: int | None = None,
        shuffle: bool | None = None, sampler: Order = None, num_shards: int | None = None,
        shard_id: int | None = None, cache: None = None,
    ) -> None:  # fmt: skip
        refuse(cache=cache)
        shape, classes = counts("image_size", image_size, 3), integer("num_classes", num_classes)
        first = integer("base_seed", base_seed, 0)
        seeds = range(first, first + integer("num_images", num_images))
        labels = np.array([np.random.default_rng([seed, 0]).integers(classes) for seed in seeds], np.uint32)

        def row_at(index: int) -> Row:
            image = np.random.default_rng([seeds[index], 1]).integers(0, 256, shape, np.uint8)
            return image, np.array(labels[index])

        super().__init__(
            ["image", "label"],
            row_at,
            Population(len(seeds), labels),
            chosen_sampler(num_samples, shuffle, sampler, num_shards, shard_id),
            Workers.asked_for(num_parallel_workers),
            Facts(class_count=classes),
        )


class Schema:
    """The name, dtype and shape of each column of a `RandomDataset`. msnb reads no `schema_file`."""

    def __init__(self, schema_file: None = None) -> None:
        refuse(schema_file=schema_file)
        self.columns: dict[str, tuple[dtypes.NumpyDtype, tuple[int, ...]]] = {}

    def add_column(self, name: str, de_type: DTypeLike, shape: Sequence[int] | None = None) -> None:
        """Without a `shape` the column holds one number. A size of -1 may differ from row to row."""
        if as_names([name])[0] in self.columns:
            raise ValueError(f"the schema has a column `{name}` already")
        self.columns[name] = (
            dtypes.to_numpy(de_type),
            tuple(integer("shape", size, -1) for size in shape or ()),
        )


def _noise(generator: np.random.Generator, dtype: dtypes.NumpyDtype, shape: Sequence[int]) -> Array:
    sizes = [int(generator.integers(_LARGEST_MADE_UP)) + 1 if size == -1 else size for size in shape]
    if dtypes.is_integer(dtype):
        return np.frombuffer(generator.bytes(math.prod(sizes) * dtype.itemsize), dtype).reshape(sizes).copy()
    uniform = generator.random(sizes)
    return np.asarray(uniform < 0.5 if dtypes.is_bool(dtype) else uniform, dtype)


class RandomDataset(IndexedDataset):
    """Random rows, the same in each epoch: integers over their whole range, and floats from 0 to 1.

    `columns_list` chooses among the columns of `schema`. With no schema, each column is a vector of floats.
    """

    def __init__(
        self, total_rows: int | None = None, schema: Schema | None = None,
        columns_list: Columns | None = None, num_samples: int | None = None,
        num_parallel_workers: int | None = None, cache: None = None, shuffle: bool | None = None,
        num_shards: int | None = None, shard_id: int | None = None,
    ) -> None:  # fmt: skip
        refuse(cache=cache)
        if schema is None:
            schema = Schema()
            for name in as_names(columns_list or ("c0", "c1")):
                schema.add_column(name, dtypes.float32, [_LARGEST_MADE_UP])
        if not isinstance(schema, Schema) or not schema.columns:
            raise TypeError(
                "`schema` must be a `Schema` with one or more columns. msnb reads none from a file"
            )
        names, seed = as_names(columns_list or list(schema.columns)), config.get_seed()
        if missing := [name for name in names if name not in schema.columns]:
            raise ValueError(
                f"the schema has no column `{missing[0]}`. Its columns are {list(schema.columns)}"
            )
        columns = [schema.columns[name] for name in names]

        def row_at(index: int) -> Row:
            generator = np.random.default_rng([seed, index])
            return tuple(_noise(generator, *column) for column in columns)

        super().__init__(
            names,
            row_at,
            Population(integer("total_rows", total_rows or num_samples or _LARGEST_MADE_UP)),
            chosen_sampler(num_samples, shuffle, None, num_shards, shard_id),
            Workers.asked_for(num_parallel_workers),
        )
