"""The two checkpoint formats, between files and named arrays. Neither can run code when it is read.

A `.ckpt` file is MindSpore's protobuf message. That message cannot show that it was cut off between two
entries, so ours start with a header that counts them, in a field that MindSpore skips.

    Checkpoint: 1 Entry, repeated; 1000 Header        Header: 1 version; 2 number of entries
    Entry: 1 name; 2 Tensor                           Tensor: 1 size, repeated; 2 type's name; 3 content

Each array is read straight into its own memory, so that loading needs no more than the arrays do.
"""

from __future__ import annotations

import json
import math
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from msnb.core.data import Array
from msnb.ir import dtypes
from msnb.train.wire import Extent, WireError, field, fields_in, message, numbers_in, opening

Entries = Mapping[str, Array | str]

VERSION = 1
SLICE_BYTES = 512 * 2**20  # a protobuf message has a limit, so a large tensor is several entries of one name
MOST_BYTES = 2**31 - 1
_MOST_AXES = 64  # as in NumPy
_CRC_MARK, _CRC_BYTES = b"crc_num", 10
_HEADER = 1000
_CHUNK = 2**20

_BY_NAME = {str(each): each.dtype for each in dtypes.all_types}
_BY_SAFETENSORS_NAME = dict(
    zip(
        "BOOL I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64 C64".split(),
        "Bool Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float16 BFloat16 Float32 Float64".split()
        + ["Complex64"],
    )
)


class FormatError(ValueError):
    """Says what is wrong with a file's contents. The caller adds which file it is."""


@dataclass
class _Stored:
    """What a file says of a tensor."""

    type: str
    shape: tuple[int, ...]
    pieces: list[Extent]


def _bytes_of(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _ckpt_entries(name: str, value: Array | str) -> Iterator[tuple[bytes, Array]]:
    """Each entry, as all that comes before its content, and that content."""
    if isinstance(value, str):
        shape, type_, content = (0,), "str", np.frombuffer(value.encode("utf-32-le"), np.uint8)
    else:
        shape, type_, content = value.shape, str(dtypes.from_numpy(value.dtype)), _bytes_of(value)
    described = b"".join(field(1, size) for size in shape) + field(2, type_.encode())
    for start in range(0, len(content) or 1, SLICE_BYTES):
        length = len(piece := content[start : start + SLICE_BYTES])
        tensor = described + opening(3, length)
        entry = field(1, name.encode()) + opening(2, len(tensor) + length) + tensor
        yield opening(1, len(entry) + length) + entry, piece


def write_ckpt(path: Path, entries: Entries, with_crc: bool) -> None:
    pairs = [pair for each in entries.items() for pair in _ckpt_entries(*each)]
    parts = [field(_HEADER, message(VERSION, len(pairs)))]
    parts += [part for head, content in pairs for part in (head, content.data)]  # type: ignore[misc]
    if sum(map(len, parts)) > MOST_BYTES:
        raise ValueError('a .ckpt file holds at most 2 GiB. Use `format="safetensors"`')
    with path.open("wb") as file:
        crc = 0
        for part in parts:
            file.write(part)
            crc = zlib.crc32(part, crc) if with_crc else 0
        if with_crc:
            file.write(_CRC_MARK + crc.to_bytes(_CRC_BYTES))


def _checked_body(file: BinaryIO, needs_crc: bool) -> Extent:
    """The file, without the checksum that it may end in."""
    size, tail_length = file.seek(0, os.SEEK_END), len(_CRC_MARK) + _CRC_BYTES
    length = size - tail_length
    if length < 0 or not (tail := Extent(length, tail_length).read(file)).startswith(_CRC_MARK):
        if needs_crc:
            raise FormatError(
                "it has no checksum to check: it is cut short, or was saved without `crc_check`"
            )
        return Extent(0, size)
    crc = 0
    for start in range(0, length, _CHUNK):
        crc = zlib.crc32(Extent(start, min(_CHUNK, length - start)).read(file), crc)
    if crc != int.from_bytes(tail[-_CRC_BYTES:]):
        raise FormatError("its checksum is wrong, so it is damaged")
    return Extent(0, length)


def _long_fields(file: BinaryIO, extent: Extent) -> dict[int, Extent]:
    return {number: value for number, value in fields_in(file, extent) if isinstance(value, Extent)}


def _ckpt_entry(file: BinaryIO, extent: Extent) -> tuple[str, _Stored]:
    nothing = Extent(0, 0)
    entry = _long_fields(file, extent)
    try:
        name = entry.get(1, nothing).read(file).decode()
    except UnicodeDecodeError as error:
        raise FormatError(f"it is damaged: an entry has the name {error.object[:100]!r}") from None
    shape: list[int] = []
    for number, value in fields_in(file, entry.get(2, nothing)):
        if number == 1:
            shape += numbers_in(file, value) if isinstance(value, Extent) else [value]
    tensor = _long_fields(file, entry.get(2, nothing))
    type_ = tensor.get(2, nothing).read(file).decode(errors="replace")
    return name, _Stored(type_, tuple(shape), [tensor.get(3, nothing)])


def read_ckpt(file: BinaryIO, needs_crc: bool, is_chosen: Callable[[str], bool]) -> Entries:
    found, header = [], dict[int, object]()
    try:
        for number, value in fields_in(file, _checked_body(file, needs_crc)):
            if number == 1 and isinstance(value, Extent):
                found.append(_ckpt_entry(file, value))
            elif number == _HEADER and isinstance(value, Extent):
                header = dict(fields_in(file, value))
    except WireError:
        raise FormatError(_why_unreadable(file, "ckpt")) from None
    version, expected = header.get(1), header.get(2, 0)
    if not version and not found:
        raise FormatError(_why_unreadable(file, "ckpt"))
    if version and version != VERSION:
        raise FormatError(f"it is in version {version} of the format, which needs a newer msnb")
    if version and len(found) != expected:
        raise FormatError(
            f"it is cut short or damaged: it has {len(found)} entries, and should have {expected}"
        )
    slices: dict[str, list[_Stored]] = {}
    for name, stored in found:
        slices.setdefault(name, []).append(stored)
    return {name: _joined(file, name, parts) for name, parts in slices.items() if is_chosen(name)}


def _joined(file: BinaryIO, name: str, parts: Sequence[_Stored]) -> Array | str:
    type_, shape, pieces = parts[0].type, parts[0].shape, [piece for part in parts for piece in part.pieces]
    if any((part.type, part.shape) != (type_, shape) for part in parts):
        raise FormatError(f"it is damaged: it has two different entries named {name!r}")
    if type_ == "str":
        return b"".join(piece.read(file) for piece in pieces).decode("utf-32-le", "replace")
    if shape == (0,) and pieces[0].length:  # how MindSpore 1.x wrote a scalar's shape
        shape = ()
    return _array(file, name, _Stored(type_, shape, pieces))


def _array(file: BinaryIO, name: str, stored: _Stored) -> Array:
    type_, shape, length = stored.type, stored.shape, sum(piece.length for piece in stored.pieces)
    if type_ not in _BY_NAME:
        raise FormatError(
            f"the entry {name!r} is {type_ or 'no tensor'}, which msnb cannot hold. "
            "`choice_func` can leave it out"
        )
    if len(shape) > _MOST_AXES:
        raise FormatError(f"it is damaged: {name!r} has {len(shape):,} axes")
    if min(shape, default=0) < 0 or math.prod(shape) * _BY_NAME[type_].itemsize != length:
        raise FormatError(f"it is damaged: {name!r} is {type_} of shape {shape}, but has {length} bytes")
    try:
        array = np.empty(shape, _BY_NAME[type_])
    except ValueError:  # it has no elements, but its other sizes are past NumPy's limit
        raise FormatError(f"it is damaged: {name!r} has the shape {shape}") from None
    room = _bytes_of(array)
    for piece in stored.pieces:
        file.seek(piece.start)
        if file.readinto(room[: piece.length]) != piece.length:  # type: ignore[attr-defined]
            raise FormatError("it was cut short while it was being read")
        room = room[piece.length :]
    return array


def write_safetensors(path: Path, entries: Entries, with_crc: bool) -> None:
    from safetensors.numpy import save_file

    _refuse_crc(with_crc)
    arrays = {
        name: np.asarray(value, order="C") for name, value in entries.items() if not isinstance(value, str)
    }
    if strings := sorted(entries.keys() - arrays.keys()):
        raise TypeError(f"safetensors holds only tensors, and {strings[0]!r} is a string. Use a .ckpt file")
    if wide := sorted(name for name, array in arrays.items() if array.dtype == dtypes.complex128.dtype):
        raise TypeError(f"safetensors has no complex128, which {wide[0]!r} is. Use complex64 or a .ckpt file")
    save_file(arrays, path, {"format": "ms", "msnb_version": str(VERSION)})


def read_safetensors(file: BinaryIO, needs_crc: bool, is_chosen: Callable[[str], bool]) -> Entries:
    """The library checks the header. It would read through a map of the file, which doubles the memory."""
    from safetensors import SafetensorError, safe_open

    _refuse_crc(needs_crc)
    try:
        with safe_open(file.name, "numpy") as checked:  # type: ignore[no-untyped-call, unused-ignore]
            names = sorted(checked.keys())
    except SafetensorError:
        raise FormatError(_why_unreadable(file, "safetensors")) from None
    length = int.from_bytes(Extent(0, 8).read(file), "little")
    header = json.loads(Extent(8, length).read(file))

    def stored(name: str) -> _Stored:
        type_, (start, end) = header[name]["dtype"], header[name]["data_offsets"]
        pieces = [Extent(8 + length + start, end - start)]
        return _Stored(_BY_SAFETENSORS_NAME.get(type_, type_), tuple(header[name]["shape"]), pieces)

    return {name: _array(file, name, stored(name)) for name in names if is_chosen(name)}


def _refuse_crc(is_wanted: bool) -> None:
    if is_wanted:
        raise ValueError("`crc_check` works only with .ckpt files")


def _why_unreadable(file: BinaryIO, expected: str) -> str:
    data = Extent(0, 64).read(file)
    if not data:
        return "it is empty"
    if (
        data.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"))
        and data[8:9] != b"{"
    ):
        return "it is a zip or a pickle, as PyTorch saves. msnb never unpickles: save it as safetensors"
    if data.startswith(b"version https://git-lfs"):
        return "it is only a Git LFS pointer. Fetch the file itself with `git lfs pull`"
    if data[8:9] == b"{" and expected == "ckpt":
        return "it seems to be in the safetensors format, so its name should end in .safetensors"
    return f"it is cut short, or is not in the {expected} format"


WRITERS = {"ckpt": write_ckpt, "safetensors": write_safetensors}
READERS = {"ckpt": read_ckpt, "safetensors": read_safetensors}
