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
