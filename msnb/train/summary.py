"""Summaries of a run, in the event files that MindInsight reads.

A file is a series of protobuf messages, each between checksums. The few fields are written directly.
"""

from __future__ import annotations

import functools
import io
import os
import struct
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from msnb.backends.statistics import sizes_if_complex
from msnb.core.data import Array
from msnb.ir.callers import warn
from msnb.nn.arguments import count, flag, one_of
from msnb.ops.summaries import taken_summaries
from msnb.train.wire import field, message

__all__ = ["SummaryRecord"]


@functools.cache
def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


def _with_checksum(data: bytes) -> bytes:
    """The checksum is CRC-32C, rotated and shifted."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _crc_of_byte((crc ^ byte) & 0xFF) ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _scalar(value: Array) -> bytes:
    if value.size != 1:
        raise ValueError(f"a scalar is one number, and this has shape {value.shape}")
    return field(3, np.float32(value.item()))


def _image(value: Array) -> bytes:
    """A batch of images, with their channels first, is laid out in rows of eight."""
    from PIL import Image

    if value.ndim != 4 or value.shape[1] not in (1, 3):
        raise ValueError(f"images have the shape (count, 1 or 3, height, width), not {value.shape}")
    if value.min() < 0 or value.max() > 255:
        value = (value - value.min()) / (np.ptp(value) or 1)
    pixels = (value * (255 if value.max() <= 1 else 1)).astype(np.uint8).repeat(3 // value.shape[1], 1)
    across = min(len(pixels), 8)
    pixels = np.pad(pixels, [(0, -len(pixels) % across), (0, 0), (0, 0), (0, 0)])
    sheet = np.block([[*row] for row in pixels.reshape(-1, across, *pixels.shape[1:])])
    Image.fromarray(np.moveaxis(sheet, 0, -1)).save(png := io.BytesIO(), "PNG")
    return field(4, message(*sheet.shape[1:], 3, png.getvalue()))


def _tensor(value: Array) -> bytes:
    floats = 11  # the number of float32 among MindSpore's types
    dims = b"".join(field(1, size) for size in value.shape)
    return field(8, dims + field(2, floats) + field(3, value.astype("<f4").tobytes()))


def _histogram(value: Array) -> bytes:
    finite = sizes_if_complex(value[np.isfinite(value)]).astype(np.float64)
    odd = (int(test(value).sum()) for test in (np.isnan, np.isposinf, np.isneginf))
    fields = message(*odd, first=2) + field(8, value.size)
    if finite.size:
        counts, edges = np.histogram(finite, min(90, max(1, int(finite.size**0.5))))
        fields += message(finite.max(), finite.min(), finite.sum(), first=5)
        fields += b"".join(field(1, message(*each)) for each in zip(edges, np.diff(edges), counts.tolist()))
    return field(9, fields)


_WRITERS: dict[str, Callable[[Array], bytes]] = {
    "scalar": _scalar, "image": _image, "tensor": _tensor, "histogram": _histogram,
}  # fmt: skip


class SummaryRecord:
    """Writes scalars, images, tensors and histograms to a new event file in `log_dir`.

    A value that cannot be written gets a warning or, with `raise_exception`, an error. Writing starts no
    processes, so any `num_process` is enough. For a picture of the `network`, use `msnb.explain`.
    """

    def __init__(
        self, log_dir: str | os.PathLike[str], file_prefix: str = "events", file_suffix: str = "_MS",
        num_process: int = 32, network: None = None, max_file_size: int | None = None,
        raise_exception: bool = False, export_options: None = None,
    ) -> None:  # fmt: skip
        count("num_process", num_process)
        one_of("network", network, [None]), one_of("export_options", export_options, [None])
        if Path(file_prefix + file_suffix).name != file_prefix + file_suffix:
            raise ValueError("`file_prefix` and `file_suffix` must be parts of a file's name")
        self._room = float("inf") if max_file_size is None else count("max_file_size", max_file_size, 0)
        self._raises, self._mode, self._is_closed = flag("raise_exception", raise_exception), "train", False
        self._waiting: dict[tuple[str, str, str], Array] = {}
        self._folder, self._count = Path(log_dir).absolute(), 0
        taken_summaries()  # those of an earlier run
        self._folder.mkdir(parents=True, exist_ok=True)
        self._path = self._new_file(file_prefix, file_suffix)
        self._write(field(3, b"MindSpore.Event:1"))

    def _new_file(self, prefix: str, suffix: str) -> Path:
        second = int(time.time())
        while True:
            path = self._folder / f"{prefix}.out.events.summary.{second}.0.msnb{suffix}"
            try:
                path.touch(exist_ok=False)
                return path
            except FileExistsError:
                second += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def log_dir(self) -> str:
        """The folder of the event file."""
        return str(self._folder)

    @property
    def count(self) -> int:
        """How many times `record` has written."""
        return self._count

    def set_mode(self, mode: str) -> None:
        """Keep the values of "train" and of "eval" apart: `record` writes those of the present mode."""
        self._mode = one_of("mode", mode, ("train", "eval"))

    def add_value(self, plugin: str, name: str, value: ArrayLike) -> None:
        """Keep a "scalar", an "image", a "tensor" or a "histogram" for the next `record`."""
        if not isinstance(name, str) or not name:
            raise ValueError(f"`name` must be a string that is not empty, not {name!r}")
        self._waiting[self._mode, one_of("plugin", plugin, _WRITERS), name] = np.array(value)

    def record(
        self, step: int, train_network: None = None, plugin_filter: Callable[[str], bool] | None = None
    ) -> bool:
        """Write what was added or given to `ops.ScalarSummary` and its like, if `plugin_filter` takes it."""
        count("step", step, 0), one_of("train_network", train_network, [None])
        if self._is_closed:
            raise ValueError("this SummaryRecord has been closed")
        for (plugin, name), value in taken_summaries().items():
            self.add_value(plugin, name, value)
        values = b""
        for key in [key for key in self._waiting if key[0] == self._mode]:
            value, (_, plugin, name) = self._waiting.pop(key), key
            try:
                if plugin_filter is None or plugin_filter(plugin):
                    values += field(1, field(1, name.encode()) + _WRITERS[plugin](value))
            except ValueError as error:
                self._complain(f"cannot record `{name}`: {error}")
        is_written = self._write(field(2, int(step)) + field(5, values))
        self._count += is_written
        return is_written

    def flush(self) -> None:
        """Make sure that what was recorded is in the file. `record` has seen to that already."""

    def close(self) -> None:
        """Accept no more records."""
        self._is_closed = True

    def _write(self, fields: bytes) -> bool:
        event = field(1, time.time()) + fields
        framed = _with_checksum(struct.pack("<Q", len(event))) + _with_checksum(event)
        self._room -= len(framed)
        if self._room < 0:
            self._complain(f"{self._path} has reached its `max_file_size`, so nothing more is recorded")
            return False
        with self._path.open("ab") as file:
            file.write(framed)
        return True

    def _complain(self, message: str) -> None:
        if self._raises:
            raise RuntimeError(message)
        warn(message)
