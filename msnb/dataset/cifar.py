"""CIFAR-10 and CIFAR-100, in their binary version: a record is labels and then three planes of pixels."""

from __future__ import annotations

import os
from pathlib import Path
from typing import ClassVar

import numpy as np

from msnb.core.data import Array
from msnb.dataset.rows import Row, refuse
from msnb.dataset.samplers import Population, chosen_sampler
from msnb.dataset.sources import IndexedDataset, Order
from msnb.dataset.workers import Workers
from msnb.ir.callers import warn
from msnb.nn.arguments import one_of

_PLANES = (3, 32, 32)
_PIXEL_BYTES = 3 * 32 * 32


class _Cifar(IndexedDataset):
    _labels: ClassVar[dict[str, int]]  # each column of labels, and its number of classes
    _files: ClassVar[dict[str, tuple[str, int]]]  # each file, its usage, and its number of records

    def __init__(
        self, dataset_dir: str | os.PathLike[str], usage: str | None = None, num_samples: int | None = None,
        num_parallel_workers: int | None = None, shuffle: bool | None = None, sampler: Order = None,
        num_shards: int | None = None, shard_id: int | None = None, cache: None = None,
    ) -> None:  # fmt: skip
        refuse(cache=cache)
        order = chosen_sampler(num_samples, shuffle, sampler, num_shards, shard_id)
        records = self._read_folder(
            Path(dataset_dir), one_of("usage", usage or "all", ("train", "test", "all"))
        )
        labels, planes = records[:, :-_PIXEL_BYTES], records[:, -_PIXEL_BYTES:]

        def row_at(index: int) -> Row:
            image = planes[index].reshape(_PLANES).transpose(1, 2, 0).copy()
            return image, *(np.array(label, np.uint32) for label in labels[index])

        among, workers = Population(len(records), labels[:, -1]), Workers.asked_for(num_parallel_workers)
        super().__init__(["image", *self._labels], row_at, among, order, workers)

    def _read_folder(self, folder: Path, usage: str) -> Array:
        wanted = {name: count for name, (use, count) in self._files.items() if usage in (use, "all")}
        present = {path.name.lower(): path for path in folder.iterdir()}
        found = {name: self._read_file(present[name]) for name in wanted if name in present}
        if not found:
            raise FileNotFoundError(f"{folder} has no file such as {min(wanted)}{_hint(folder, min(wanted))}")
        usages = {self._files[name][0] for name in found}
        doubts = [
            f"{name} has {len(found[name]):,} images and not {count:,}"
            if name in found
            else f"{name} is missing"
            for name, count in wanted.items()
            if self._files[name][0] in usages and len(found.get(name, ())) != count
        ]
        if doubts:
            warn(f"{folder} is not the whole data set: {'; '.join(doubts)}")
        return np.concatenate(list(found.values()))

    def _read_file(self, path: Path) -> Array:
        data, width = np.fromfile(path, np.uint8), len(self._labels) + _PIXEL_BYTES
        if not len(data) or len(data) % width:
            raise ValueError(
                f"cannot read {path}: it is cut short, or is another kind of file. "
                f"Its {len(data):,} bytes do not make records of {width:,}"
            )
        records = data.reshape(-1, width)
        for (name, classes), labels in zip(self._labels.items(), records.T):
            if labels.max() >= classes:
                raise ValueError(
                    f"cannot read {path}: it has the {name} {labels.max()}, of {classes} classes"
                )
        return records


def _hint(folder: Path, name: str) -> str:
    if below := min(folder.glob(f"*/{name}"), default=None):
        return f". Did you mean {below.parent}?"
    if (folder / name.removesuffix(".bin")).is_file():
        return ". It holds the Python version of the data set, and the binary version is needed"
    return ""


class Cifar10Dataset(_Cifar):
    """The columns "image", uint8[32, 32, 3], and "label", uint32, from the `.bin` files in a folder."""

    _labels = {"label": 10}
    _files = {
        **{f"data_batch_{number}.bin": ("train", 10_000) for number in range(1, 6)},
        "test_batch.bin": ("test", 10_000),
    }


class Cifar100Dataset(_Cifar):
    """The columns "image", uint8[32, 32, 3], "coarse_label" and "fine_label", uint32, from `.bin` files."""

    _labels = {"coarse_label": 20, "fine_label": 100}
    _files = {"test.bin": ("test", 10_000), "train.bin": ("train", 50_000)}
