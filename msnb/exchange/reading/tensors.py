"""The tensors in a file. A size that the file claims is believed only once the data is seen to be there."""

from __future__ import annotations

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from msnb.core.data import Array
from msnb.ir import dtypes
from msnb.ir.dtypes import NumpyDtype
from msnb.ir.parser import MAX_RANK
from msnb.ir.types import Shape

DTYPES: dict[int, NumpyDtype] = {helper.np_dtype_to_tensor_dtype(each): each for each in dtypes.ANY}
"""By ONNX's number for each."""


class DamagedError(ValueError):
    """The file breaks ONNX's rules. `models.read` adds its name."""


class UnsupportedError(NotImplementedError):
    """msnb cannot compute this node. It is drawn all the same, and fails when it is run."""


@dataclass(frozen=True)
class Foreign:
    """In place of a tensor that msnb cannot hold."""

    what: str
    shape: Shape = ()


def quoted(name: str) -> str:
    """A name from the file, on one line and with no control characters."""
    return name if name.isprintable() and name else json.dumps(name)


def text(field: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    if isinstance(field, bytes):
        raise DamagedError(f"the name {field[:40]!r} is not UTF-8")
    return field


def dtype_name(number: int) -> str:
    is_known = number in onnx.TensorProto.DataType.values()
    return str(onnx.TensorProto.DataType.Name(number)).lower() if is_known else f"dtype {number}"


def dtype_of(number: int | str) -> NumpyDtype:
    """The first opsets give a dtype by its name."""
    number = onnx.TensorProto.DataType.Value(number) if isinstance(number, str) else number
    if number not in DTYPES:
        raise UnsupportedError(f"msnb has no tensors of {dtype_name(number)}")
    return DTYPES[number]


class Store:
    """Reads tensors: from the model itself, or from other files in its folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.realpath(folder))
        self._parts: dict[tuple[Path, int, int], bytes] = {}
        self._unread: dict[Path, int] = {}

    def array(self, tensor: onnx.TensorProto) -> Array | Foreign:
        name, shape = f"`{quoted(text(tensor.name))}`" if tensor.name else "a constant", tuple(tensor.dims)
        if len(shape) > MAX_RANK or any(size < 0 for size in shape):
            raise DamagedError(f"{name} has the shape {list(shape[:MAX_RANK])}")
        if tensor.data_type not in DTYPES:
            return Foreign(f"tensors of {dtype_name(tensor.data_type)}", shape)
        dtype = DTYPES[tensor.data_type]
        try:
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                data = self._external(tensor, name, math.prod(shape) * dtype.itemsize)
                array = np.frombuffer(data, dtype).reshape(shape)
            else:
                array = numpy_helper.to_array(tensor)
        except DamagedError:
            raise
        except (ValueError, TypeError):
            raise DamagedError(f"{name} is to be {dtype.name}{list(shape)}, and its data is not") from None
        return np.asarray(array.view(np.uint8) != 0) if dtypes.is_bool(dtype) else array

    def _external(self, tensor: onnx.TensorProto, name: str, needed: int) -> bytes:
        place = {entry.key: text(entry.value) for entry in tensor.external_data}
        path = self._inside(place.get("location", ""), name)
        start, length = int(place.get("offset", 0)), int(place.get("length", needed))
        size = path.stat().st_size
        if length != needed or start < 0:
            raise ValueError
        if start + length > size:
            raise DamagedError(
                f"{quoted(path.name)} is cut short: it has {size:,} bytes, "
                f"and {name} ends at {start + length:,}"
            )
        if (path, start, length) not in self._parts:
            # Tensors that overlap could make a small file take any amount of memory.
            self._unread[path] = self._unread.get(path, size) - length
            if self._unread[path] < 0:
                raise DamagedError(f"{name} overlaps other tensors in {quoted(path.name)}")
            with path.open("rb") as file:
                file.seek(start)
                self._parts[path, start, length] = file.read(length)
        return self._parts[path, start, length]

    def _inside(self, location: str, name: str) -> Path:
        given = Path(location.replace("\\", "/"))
        path = Path(os.path.realpath(self.folder / given))
        if given.anchor or ".." in given.parts or not path.is_relative_to(self.folder):
            raise DamagedError(
                f"the data of {name} is at {quoted(location)}, and data is read only from inside the model's "
                "own folder: not by `..`, by an absolute path, or by a link that leads out of it"
            )
        if not os.path.isfile(path):
            raise DamagedError(
                f"the data of {name} is in {quoted(location)}, and the model's folder has no such file"
            )
        return path
