"""Protobuf's wire format, in which MindSpore writes its checkpoints and summaries.

The protobuf library holds a whole message, and copies each field on the way out. A checkpoint is one message
of gigabytes, so here a long field is only found, and its reader takes it straight to where it belongs.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

_FIXED_LENGTHS = {1: 8, 5: 4}  # by the wire type, for doubles and floats


class WireError(ValueError):
    """The bytes are no message."""


class Extent(NamedTuple):
    """Where a field's bytes are in a file."""

    start: int
    length: int

    def read(self, file: BinaryIO) -> bytes:
        file.seek(self.start)
        return file.read(self.length)


def _varint(number: int) -> bytes:
    number &= 2**64 - 1
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def field(number: int, value: int | float | np.float32 | bytes) -> bytes:
    """One field of a message. Its key says how long the value is."""
    if isinstance(value, bytes):
        return opening(number, len(value)) + value
    if isinstance(value, np.float32):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, float):
        return _varint(number << 3 | 1) + struct.pack("<d", value)
    return _varint(number << 3) + _varint(value)


def message(*values: int | float | bytes, first: int = 1) -> bytes:
    return b"".join(itertools.starmap(field, enumerate(values, first)))


def opening(number: int, length: int) -> bytes:
    """What comes before the `length` bytes of a field."""
    return _varint(number << 3 | 2) + _varint(length)


def _read_varint(file: BinaryIO) -> int:
    """As a signed integer of 64 bits."""
    number = 0
    for shift in range(0, 64, 7):
        if not (byte := file.read(1)):
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return (number + 2**63) % 2**64 - 2**63
    raise WireError


def numbers_in(file: BinaryIO, packed: Extent) -> Iterator[int]:
    """The integers of a repeated field that was written as one."""
    file.seek(packed.start)
    while file.tell() < packed.start + packed.length:
        yield _read_varint(file)


def fields_in(file: BinaryIO, extent: Extent) -> Iterator[tuple[int, int | Extent]]:
    """Each field's number, with its integer or with where its bytes are."""
    position, end = extent.start, extent.start + extent.length
    while position < end:
        file.seek(position)
        number, wire_type = divmod(_read_varint(file), 8)
        if number <= 0 or wire_type not in (0, 2, *_FIXED_LENGTHS):
            raise WireError
        integer = _FIXED_LENGTHS.get(wire_type) or _read_varint(file)
        start, length = file.tell(), integer if wire_type else 0
        if length < 0 or (position := start + length) > end:
            raise WireError
        yield number, Extent(start, length) if wire_type else integer
