"""The two checkpoint formats, between bytes and named arrays. Neither can run code when it is read.

A `.ckpt` file is MindSpore's protobuf message. That message cannot show that it was cut off between two
entries, so ours start with a header that counts them, in a field that MindSpore skips.
"""

from __future__ import annotations

import functools
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from msnb.core.data import Array

Entries = Mapping[str, Array | str]

VERSION = 1
SLICE_BYTES = 512 * 2**20  # a protobuf message has a limit, so a large tensor is several entries of one name
MOST_BYTES = 2**31 - 1
_MOST_AXES = 64  # as in NumPy
_CRC_MARK, _CRC_BYTES = b"crc_num", 10

# Each field: its name, its number, its type, and whether it repeats.
_MESSAGES = {
    "Tensor": [("dims", 1, "int64", True), ("type", 2, "string", False), ("content", 3, "bytes", False)],
    "Entry": [("name", 1, "string", False), ("tensor", 2, "Tensor", False)],
    "Header": [("version", 1, "int64", False), ("entries", 2, "int64", False)],
    "Checkpoint": [("entries", 1, "Entry", True), ("header", 1000, "Header", False)],
}
_TYPE_NAMES = "Bool Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float16 Float32 Float64".split()
_NAME_OF = {np.dtype(name.lower()): name for name in _TYPE_NAMES}
_BY_SAFETENSORS_NAME = dict(zip("BOOL I8 I16 I32 I64 U8 U16 U32 U64 F16 F32 F64".split(), _TYPE_NAMES))


class FormatError(ValueError):
    """Says what is wrong with a file's contents. The caller adds which file it is."""


@functools.cache
def _checkpoint_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # type: ignore

    file = descriptor_pb2.FileDescriptorProto(name="checkpoint.proto")
    field: Any = descriptor_pb2.FieldDescriptorProto
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, number, type_, repeats in fields:
            kind = {"type_name": type_} if type_ in _MESSAGES else {"type": f"TYPE_{type_.upper()}"}
            label = field.LABEL_REPEATED if repeats else field.LABEL_OPTIONAL
            message.field.add(name=name, number=number, label=label, **kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Checkpoint"))


def _ckpt_entries(name: str, value: Array | str) -> Iterator[dict[str, Any]]:
    if isinstance(value, str):
        dims, type_, content = (0,), "str", value.encode("utf-32-le")
    else:
        dims, type_, content = value.shape, _NAME_OF[value.dtype], value.tobytes()
    for start in range(0, len(content) or 1, SLICE_BYTES):
        tensor = {"dims": dims, "type": type_, "content": content[start : start + SLICE_BYTES]}
        yield {"name": name, "tensor": tensor}


def write_ckpt(entries: Entries, with_crc: bool) -> bytes:
    message = _checkpoint_class()
    parts = [
        message(entries=[entry]).SerializeToString()
        for each in entries.items()
        for entry in _ckpt_entries(*each)
    ]
    data = b"".join([message(header={"version": VERSION, "entries": len(parts)}).SerializeToString(), *parts])
    if len(data) > MOST_BYTES:
        raise ValueError('a .ckpt file holds at most 2 GiB. Use `format="safetensors"`')
    return data + _CRC_MARK + zlib.crc32(data).to_bytes(_CRC_BYTES) if with_crc else data


def _without_crc(data: bytes, is_required: bool) -> bytes:
    if not data[:-_CRC_BYTES].endswith(_CRC_MARK):
        if is_required:
            raise FormatError(
                "it has no checksum to check: it is cut short, or was saved without `crc_check`"
            )
        return data
    body = data[: -_CRC_BYTES - len(_CRC_MARK)]
    if zlib.crc32(body) != int.from_bytes(data[-_CRC_BYTES:]):
        raise FormatError("its checksum is wrong, so it is damaged")
    return body


def read_ckpt(data: bytes, needs_crc: bool, is_chosen: Callable[[str], bool]) -> Entries:
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        checkpoint = _checkpoint_class().FromString(_without_crc(data, needs_crc))
    except DecodeError:
        raise FormatError(_why_unreadable(data, "ckpt")) from None
    header, found = checkpoint.header, len(checkpoint.entries)
    if header.version > VERSION:
        raise FormatError(f"it is in version {header.version} of the format, which needs a newer msnb")
    if header.version and found != header.entries:
        raise FormatError(
            f"it is cut short or damaged: it has {found} entries, and should have {header.entries}"
        )
    if not header.version and not found:
        raise FormatError(_why_unreadable(data, "ckpt"))
    slices: dict[str, list[Any]] = {}
    for entry in checkpoint.entries:
        if not isinstance(entry.name, str):  # protobuf hands over bytes that are not UTF-8 as they are
            raise FormatError(f"it is damaged: an entry has the name {entry.name!r}")
        slices.setdefault(entry.name, []).append(entry.tensor)
    return {name: _joined(name, parts) for name, parts in slices.items() if is_chosen(name)}


def _joined(name: str, parts: list[Any]) -> Array | str:
    type_, shape, content = parts[0].type, tuple(parts[0].dims), b"".join(part.content for part in parts)
    if any((part.type, part.dims) != (type_, parts[0].dims) for part in parts):
        raise FormatError(f"it is damaged: it has two different entries named {name!r}")
    if type_ == "str":
        return content.decode("utf-32-le", "replace")
    if shape == (0,) and content:  # how MindSpore 1.x wrote a scalar's shape
        shape = ()
    return _array(name, type_, shape, content)


def _array(name: str, type_: str, shape: tuple[int, ...], content: bytes) -> Array:
    if type_ not in _TYPE_NAMES:
        raise FormatError(f"the entry {name!r} is {type_ or 'no tensor'}, which msnb cannot hold")
    dtype = np.dtype(type_.lower())
    if len(shape) > _MOST_AXES:
        raise FormatError(f"it is damaged: {name!r} has {len(shape):,} axes")
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != len(content):
        raise FormatError(
            f"it is damaged: {name!r} is {type_} of shape {shape}, but has {len(content)} bytes"
        )
    try:
        return np.frombuffer(content, dtype).reshape(shape)
    except ValueError:  # it has no elements, but its other sizes are past NumPy's limit
        raise FormatError(f"it is damaged: {name!r} has the shape {shape}") from None


def write_safetensors(entries: Entries, with_crc: bool) -> bytes:
    from safetensors.numpy import save

    _refuse_crc(with_crc)
    arrays = {name: value for name, value in entries.items() if not isinstance(value, str)}
    if strings := sorted(entries.keys() - arrays.keys()):
        raise TypeError(f"safetensors holds only tensors, and {strings[0]!r} is a string. Use a .ckpt file")
    return save(arrays, {"format": "ms", "msnb_version": str(VERSION)})


def read_safetensors(data: bytes, needs_crc: bool, is_chosen: Callable[[str], bool]) -> Entries:
    from safetensors import SafetensorError, deserialize

    _refuse_crc(needs_crc)
    try:
        entries = dict(deserialize(data))  # type: ignore[no-untyped-call, unused-ignore]
    except SafetensorError:
        raise FormatError(_why_unreadable(data, "safetensors")) from None
    return {name: _from_safetensors(name, entries[name]) for name in sorted(entries) if is_chosen(name)}


def _from_safetensors(name: str, entry: Mapping[str, Any]) -> Array:
    type_ = _BY_SAFETENSORS_NAME.get(entry["dtype"], entry["dtype"])
    return _array(name, type_, tuple(entry["shape"]), entry["data"])


def _refuse_crc(is_wanted: bool) -> None:
    if is_wanted:
        raise ValueError("`crc_check` works only with .ckpt files")


def _why_unreadable(data: bytes, expected: str) -> str:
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
