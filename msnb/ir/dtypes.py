"""Element types, under MindSpore's names, and its rules for mixing them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

try:
    import ml_dtypes  # it teaches NumPy the name

    _BRAIN_FLOAT = "bfloat16"
except ModuleNotFoundError:  # it has no build for WebAssembly. There, two bytes that nothing can compute with
    _BRAIN_FLOAT = "V2"

NumpyDtype = np.dtype[Any]


class DType:
    """An element type, such as `msnb.float32`. There is one object for each."""

    def __init__(self, name: str) -> None:
        self.dtype: NumpyDtype = np.dtype(name)  # NumPy accepts any object that has this attribute
        _BY_NUMPY[self.dtype] = self

    def __str__(self) -> str:
        return self.dtype.name.capitalize().replace("Uint", "UInt").replace("Bfloat", "BFloat")

    def __repr__(self) -> str:
        return f"msnb.{self.dtype.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_numpy, (self.dtype,)


_BY_NUMPY: dict[NumpyDtype, DType] = {}

bool_ = DType("bool")
int8, int16, int32, int64 = map(DType, ("int8", "int16", "int32", "int64"))
uint8, uint16, uint32, uint64 = map(DType, ("uint8", "uint16", "uint32", "uint64"))
float16, float32, float64 = map(DType, ("float16", "float32", "float64"))
bfloat16 = DType(_BRAIN_FLOAT)  # float32's range, with two or three digits
_LACKING = bfloat16 if _BRAIN_FLOAT == "V2" else None
complex64, complex128 = map(DType, ("complex64", "complex128"))

byte, short, intc, intp, long = int8, int16, int32, int64, int64
ubyte, ushort, uintc, uintp = uint8, uint16, uint32, uint64
half, single, double = float16, float32, float64
cfloat, cdouble = complex64, complex128

int_type = (int8, int16, int32, int64)
uint_type = (uint8, uint16, uint32, uint64)
float_type = (float16, float32, float64, bfloat16)
complex_type = (complex64, complex128)
signed_type = (*int_type, *float_type, *complex_type)
number_type = (*int_type, *uint_type, *float_type, *complex_type)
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

DEFAULTS: dict[type, NumpyDtype] = {
    bool: bool_.dtype,
    int: int64.dtype,
    float: float32.dtype,
    complex: complex128.dtype,
}
"""The dtype that a Python number gets when no tensor decides."""

# Ask these, and never NumPy's kind letter: that of bfloat16 is "V", and that of a complex number is not "f".

BOOLS = frozenset({bool_.dtype})
SIGNED = frozenset(each.dtype for each in int_type)
INTEGERS = SIGNED | {each.dtype for each in uint_type}
FLOATS = frozenset(each.dtype for each in float_type)
HALVES = frozenset({float16.dtype, bfloat16.dtype})
"""The floats of two bytes. They are for storing numbers, and work on them is done in float32."""
COMPLEX = frozenset(each.dtype for each in complex_type)
WHOLE, NUMBERS = BOOLS | INTEGERS, INTEGERS | FLOATS | COMPLEX
ANY = BOOLS | NUMBERS


def _among(members: frozenset[NumpyDtype]) -> Callable[[NumpyDtype | DType], bool]:
    spellings = [each.newbyteorder(order) for each in members for order in ("<", ">")]
    return frozenset([*spellings, *(_BY_NUMPY[each] for each in members)]).__contains__


is_bool, is_integer, is_float = _among(BOOLS), _among(INTEGERS), _among(FLOATS)
is_signed_integer, is_half = _among(SIGNED), _among(HALVES)
is_complex = _among(COMPLEX)
is_inexact = _among(FLOATS | COMPLEX)
"""Whether such elements change smoothly, are rounded, and can be NaN."""
is_supported = _among(ANY)
"""Whether a Tensor can hold such elements."""


def finfo(dtype: NumpyDtype) -> np.finfo[Any]:
    """The limits of a float. NumPy's own function does not know bfloat16."""
    ask: Callable[[NumpyDtype], np.finfo[Any]] = ml_dtypes.finfo if dtype == bfloat16.dtype else np.finfo
    return ask(dtype)


def real_of(dtype: NumpyDtype) -> NumpyDtype:
    """The dtype of the two parts of a complex number. Any other is its own."""
    return np.finfo(dtype).dtype if dtype in COMPLEX else dtype


def complex_of(dtype: NumpyDtype) -> NumpyDtype:
    """The complex dtype that such elements take when they meet a complex number."""
    return promote([dtype], [complex])


def from_numpy(dtype: NumpyDtype) -> DType:
    return _BY_NUMPY[dtype]


def to_numpy(dtype: Any) -> NumpyDtype:
    """The NumPy dtype for one of ours, NumPy's, a name, or a Python number type."""
    if type(dtype) is DType:
        if dtype is _LACKING:
            raise TypeError("bfloat16 needs the ml_dtypes package, which a browser lacks. Use float16")
        return dtype.dtype
    found = DEFAULTS[dtype] if isinstance(dtype, type) and dtype in DEFAULTS else np.dtype(dtype)
    found = found.newbyteorder("=")
    if found not in _BY_NUMPY:
        raise TypeError(
            f"a Tensor holds booleans, integers, floats or complex numbers, not elements of type {found}"
        )
    return _BY_NUMPY[found].dtype


def holds(dtype: NumpyDtype, other: NumpyDtype) -> bool:
    """Whether `dtype` is of the same sort as `other` or a later one: bool, integer, float, complex."""
    if is_complex(dtype) or is_complex(other):
        return is_complex(dtype)
    return is_float(dtype) or is_bool(other) or is_integer(dtype) and is_integer(other)


# The promotion lattice: for each type, those just above it. Operands meet at the lowest type above them all.
# Python's numbers lie below the dtypes of their sort, so a number never widens a tensor of its own
# sort. All integers lie below all floats, so unlike in NumPy an integer never widens a float.
_JUST_ABOVE = {
    "bool": ["int"],
    "int": ["uint8", "int8"],
    "uint8": ["uint16", "int16"],
    "uint16": ["uint32", "int32"],
    "uint32": ["uint64", "int64"],
    "uint64": ["int65"],
    "int8": ["int16"],
    "int16": ["int32"],
    "int32": ["int64"],
    "int64": ["int65"],
    "int65": ["float"],
    "float": ["float16", "bfloat16", "complex"],
    "float16": ["float32"],
    "bfloat16": ["float32"],
    "float32": ["float64", "complex64"],
    "float64": ["complex128"],
    "complex": ["complex64"],
    "complex64": ["complex128"],
    "complex128": [],
}
_STANDS_IN = {"int": int64.dtype, "int65": float64.dtype, "float": float32.dtype, "complex": complex64.dtype}
"""For the places in the lattice that are no dtype."""


@functools.cache
def _at_or_above(name: str) -> frozenset[str]:
    return frozenset({name}).union(*map(_at_or_above, _JUST_ABOVE[name]))


@functools.cache
def _meeting(operands: frozenset[NumpyDtype], numbers: frozenset[type]) -> NumpyDtype:
    names = [*(dtype.name for dtype in operands), *(kind.__name__ for kind in numbers)]
    shared = _at_or_above("bool").intersection(*map(_at_or_above, names))
    [lowest] = [name for name in shared if _at_or_above(name) == shared]
    return _STANDS_IN[lowest] if lowest in _STANDS_IN else np.dtype(lowest)


def promote(dtypes: Iterable[NumpyDtype], numbers: Iterable[type] = ()) -> NumpyDtype:
    """The dtype that tensors and Python numbers are brought to before they are combined."""
    return _meeting(frozenset(dtypes), frozenset(numbers))


def dtype_to_nptype(type_: DType) -> Any:
    """NumPy's type for a dtype, such as `np.float32`."""
    return to_numpy(type_).type


def dtype_to_pytype(type_: DType | NumpyDtype) -> type:
    """Python's type for an element of a dtype: `bool`, `int`, `float` or `complex`."""
    return type(np.zeros((), to_numpy(type_)).item())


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
