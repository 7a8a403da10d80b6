"""How a graph travels to local ranks. They are this user's own processes, on a private socket."""

from __future__ import annotations

import io
import pickle
from dataclasses import dataclass
from typing import Any

from msnb.backends.ranks.device import Program
from msnb.ir.graph import FALSE, TRUE, Host
from msnb.ir.source import NOWHERE
from msnb.ir.types import IO, OBJECT, STACK, U

_UNIQUE = (U, IO, OBJECT, STACK, TRUE, FALSE, NOWHERE)
"""The compiler tells these by identity, so a rank must use its own."""

_POSITIONS = {id(each): position for position, each in enumerate(_UNIQUE)}


@dataclass(frozen=True)
class Handle:
    """Stands on the ranks for a Python object, which never leaves the caller's process."""

    position: int


class _Packer(pickle.Pickler):
    def persistent_id(self, thing: Any) -> Any:
        return thing.label if isinstance(thing, Host) else _POSITIONS.get(id(thing))


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, name: Any) -> Any:
        return Host(name) if isinstance(name, str) else _UNIQUE[name]


def packed(program: Program) -> bytes:
    """Without the user's Python functions, which only the caller's process runs."""
    file = io.BytesIO()
    _Packer(file, pickle.HIGHEST_PROTOCOL).dump(program)
    return file.getvalue()


def unpacked(data: bytes) -> Program:
    program: Program = _Unpacker(io.BytesIO(data)).load()
    return program
