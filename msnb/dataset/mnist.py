"""MNIST, and the data sets that share its IDX files: a header of big-endian sizes, and then bytes."""

from __future__ import annotations

import gzip
import io
import math
import os
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from msnb.core.data import Array
from msnb.dataset.rows import Row, refuse
from msnb.dataset.samplers import Population, chosen_sampler
from msnb.dataset.sources import IndexedDataset, Order
from msnb.dataset.workers import Workers

MAX_BYTES = 1 << 30
_PIECE_BYTES = 1 << 20
_UNSIGNED_BYTES = 0x08
_PREFIXES = {"train": ["train"], "test": ["t10k"], "all": ["t10k", "train"], None: ["t10k", "train"]}


def read_idx(path: Path, rank: int) -> Array:
    """The array in an IDX file, plain or gzipped. Browsers unpack and rename, so its bytes say which."""
    with path.open("rb") as file:
        is_gzipped = file.read(2) == b"\x1f\x8b"
    try:
        with (gzip.open if is_gzipped else open)(path, "rb") as stream:
            shape = _shape_in(stream.read(4 + 4 * rank), rank)
            data = _at_most(math.prod(shape) + 1, stream)
        if len(data) != math.prod(shape):
            problem = "cut short" if len(data) < math.prod(shape) else "longer than that"
            raise ValueError(f"its header promises {math.prod(shape):,} bytes of data, and it is {problem}")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"cannot read {path}: its gzip data is damaged or cut short ({error})") from None
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    return np.frombuffer(data, np.uint8).reshape(shape)


def _at_most(count: int, stream: io.BufferedIOBase) -> bytearray:
    """A piece at a time: one `read` would set aside all that a damaged header promises."""
    data = bytearray()
    while piece := stream.read(min(count - len(data), _PIECE_BYTES)):
        data += piece
    return data


def _shape_in(header: bytes, rank: int) -> tuple[int, ...]:
    if header[:3] != bytes([0, 0, _UNSIGNED_BYTES]):
        raise ValueError(f"it is not an IDX file of bytes, since it begins with {header[:8]!r}")
    if len(header) > 3 and header[3] != rank:
        raise ValueError(
            f"it has {header[3]} dimensions, where {'images have 3' if rank == 3 else 'labels have 1'}"
        )
    if len(header) < 4 + 4 * rank:
        raise ValueError("its header is cut short")
    shape = struct.unpack(f">{rank}I", header[4:])
    if math.prod(size or 1 for size in shape) > MAX_BYTES:
        raise ValueError(
            f"its header claims the shape {shape}, which is past the limit of {MAX_BYTES:,} bytes"
        )
    return shape


def _find(folder: Path, prefix: str, kind: str) -> Path | None:
    name = re.compile(rf"{prefix}-{kind}[-.]idx\d-ubyte(\.gz)?", re.IGNORECASE)
    return min(
        (path for path in folder.iterdir() if name.fullmatch(path.name) and path.is_file()), default=None
    )


def _read_part(folder: Path, prefix: str) -> list[tuple[Array, Array]]:
    images, labels = _find(folder, prefix, "images"), _find(folder, prefix, "labels")
    if images is None and labels is None:
        return []
    if images is None or labels is None:
        raise FileNotFoundError(
            f"{images or labels} has no {'labels' if images else 'images'} file beside it"
        )
    pixels, digits = read_idx(images, 3), read_idx(labels, 1)
    if len(pixels) != len(digits):
        raise ValueError(f"{images} has {len(pixels):,} images, but {labels.name} has {len(digits):,} labels")
    return [(pixels, digits)]


class _IdxDataset(IndexedDataset):
    def __init__(
        self, dataset_dir: str | os.PathLike[str], usage: str | None = None, num_samples: int | None = None,
        num_parallel_workers: int | None = None, shuffle: bool | None = None, sampler: Order = None,
        num_shards: int | None = None, shard_id: int | None = None, cache: None = None,
    ) -> None:  # fmt: skip
        refuse(cache=cache)
        order = chosen_sampler(num_samples, shuffle, sampler, num_shards, shard_id)
        if usage not in _PREFIXES:
            raise ValueError(f'`usage` must be "train", "test" or "all", not {usage!r}')
        parts = [part for prefix in _PREFIXES[usage] for part in _read_part(Path(dataset_dir), prefix)]
        if not parts:
            raise FileNotFoundError(
                f"{dataset_dir} has no file such as {_PREFIXES[usage][-1]}-images-idx3-ubyte"
            )
        if len({pixels.shape[1:] for pixels, _ in parts}) > 1:
            raise ValueError(f"the training and test images in {dataset_dir} differ in size")
        images, labels = map(np.concatenate, zip(*parts))

        def row_at(index: int) -> Row:
            return images[index, ..., None].copy(), np.array(labels[index], np.uint32)

        workers = Workers.asked_for(num_parallel_workers)
        super().__init__(["image", "label"], row_at, Population(len(labels), labels), order, workers)


class MnistDataset(_IdxDataset):
    """The columns "image", uint8[height, width, 1], and "label", uint32, from the IDX files in a folder."""


class FashionMnistDataset(_IdxDataset):
    """Pictures of clothes, with the files and the columns of `MnistDataset`."""


class KMnistDataset(_IdxDataset):
    """Handwritten Japanese characters, with the files and the columns of `MnistDataset`."""
