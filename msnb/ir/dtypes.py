"""Element types, under MindSpore's names, and its rules for mixing them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

NumpyDtype = np.dtype[Any]


class DType:
    """An element type, such as `msnb.float32`. There is one object for each."""

    def __init__(self, name: str) -> None:
        self.dtype: NumpyDtype = np.dtype(name)  # NumPy accepts any object that has this attribute
        _BY_NUMPY[self.dtype] = self

    def __str__(self) -> str:
        return self.dtype.name.capitalize().replace("Uint", "UInt")

    def __repr__(self) -> str:
        return f"msnb.{self.dtype.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_numpy, (self.dtype,)


_BY_NUMPY: dict[NumpyDtype, DType] = {}

bool_ = DType("bool")
int8, int16, int32, int64 = map(DType, ("int8", "int16", "int32", "int64"))
uint8, uint16, uint32, uint64 = map(DType, ("uint8", "uint16", "uint32", "uint64"))
float16, float32, float64 = map(DType, ("float16", "float32", "float64"))

byte, short, intc, intp, long = int8, int16, int32, int64, int64
ubyte, ushort, uintc, uintp = uint8, uint16, uint32, uint64
half, single, double = float16, float32, float64

int_type = (int8, int16, int32, int64)
uint_type = (uint8, uint16, uint32, uint64)
float_type = (float16, float32, float64)
signed_type = (*int_type, *float_type)
number_type = (*int_type, *uint_type, *float_type)
all_types = (bool_, *number_type)
Type = DType


class Family:
    """A sort of element type, for checks: `int32 in int_`. No Tensor has one as its dtype."""

    def __init__(self, name: str, members: tuple[DType, ...]) -> None:
        self.name, self.members = name, members

    def __contains__(self, dtype: object) -> bool:
        return dtype in self.members

    def __repr__(self) -> str:
        return f"msnb.dtype.{self.name}"


int_, uint, float_ = Family("int_", int_type), Family("uint", uint_type), Family("float_", float_type)
number = Family("number", number_type)
tensor = tensor_type = Family("tensor_type", all_types)

DEFAULTS: dict[type, NumpyDtype] = {bool: bool_.dtype, int: int64.dtype, float: float32.dtype}
"""The dtype that a Python number gets when no tensor decides."""

_RANK = {"b": 0, "u": 1, "i": 1, "f": 2}


def from_numpy(dtype: NumpyDtype) -> DType:
    return _BY_NUMPY[dtype]


def to_numpy(dtype: Any) -> NumpyDtype:
    """The NumPy dtype for one of ours, NumPy's, a name, or a Python number type."""
    found = DEFAULTS[dtype] if isinstance(dtype, type) and dtype in DEFAULTS else np.dtype(dtype)
    found = found.newbyteorder("=")
    if found not in _BY_NUMPY:
        raise TypeError(f"a Tensor holds booleans, integers or floats, not elements of type {found}")
    return _BY_NUMPY[found].dtype


def holds(dtype: NumpyDtype, other: NumpyDtype) -> bool:
    """Whether `dtype` is of the same sort as `other` or a later one, in the order bool, integer, float."""
    return _RANK[dtype.kind] >= _RANK[other.kind]


def promote(dtypes: Iterable[NumpyDtype], numbers: Iterable[type] = ()) -> NumpyDtype:
    """The dtype that tensors and Python numbers are brought to before they are combined.

    Unlike in NumPy, an integer never widens a float, and a number changes a dtype only to a later sort.
    """
    result = bool_.dtype
    for dtype in dtypes:
        if _RANK[dtype.kind] == _RANK[result.kind]:
            result = np.promote_types(result, dtype)
        elif holds(dtype, result):
            result = dtype
    for kind in numbers:
        if not holds(result, DEFAULTS[kind]):
            result = DEFAULTS[kind]
    return result


def dtype_to_nptype(type_: DType) -> Any:
    return to_numpy(type_).type


def dtype_to_pytype(type_: DType) -> type:
    return type(to_numpy(type_).type().item())


def pytype_to_dtype(obj: Any) -> DType:
    """Here, as in MindSpore, Python's `float` is float64."""
    return from_numpy(to_numpy(np.dtype(obj)))


def type_size_in_bytes(dtype: DType) -> int:
    return to_numpy(dtype).itemsize


def __getattr__(name: str) -> DType:
    """Defining `bool`, `int` and `float` outright would hide Python's own from this file."""
    if name in ("bool", "int", "float"):
        return {"bool": bool_, "int": int32, "float": float32}[name]
    known = ", ".join(each.dtype.name for each in all_types)
    raise AttributeError(f"msnb has no dtype `{name}`. Its dtypes are {known}")
