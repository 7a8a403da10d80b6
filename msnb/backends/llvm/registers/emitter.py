"""LLVM IR as plain text, written with Python's operators: `x * x + 1` appends two instructions."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from msnb.ir import dtypes

BOOL = np.dtype(np.bool_)
RARELY = '!prof !{!"branch_weights", i32 1, i32 9999}'
"""After a branch: its first way is seldom taken, so LLVM keeps that way's costs out of the other."""

_FLOATS = {2: "i16", 4: "float", 8: "double"}
"""A 16-bit float is only stored and moved, as its bits. `to` makes it a float32, for arithmetic."""


def _width(dtype: np.dtype[Any]) -> int:
    return 1 if dtypes.is_bool(dtype) else 8 * dtype.itemsize


@functools.cache
def type_text(dtype: np.dtype[Any], lanes: int) -> str:
    """LLVM's name for the type of a register. Its integers have no sign: each instruction says which."""
    element = _FLOATS[dtype.itemsize] if dtypes.is_float(dtype) else f"i{_width(dtype)}"
    return f"<{lanes} x {element}>" if lanes else element


@functools.cache
def suffix(dtype: np.dtype[Any], lanes: int) -> str:
    """A type as it is spelt in the name of an intrinsic, such as `v8f32`."""
    return f"{f'v{lanes}' if lanes else ''}{'f' if dtypes.is_float(dtype) else 'i'}{_width(dtype)}"


def _literal(number: float, dtype: np.dtype[Any]) -> str:
    if dtypes.is_bool(dtype):
        return "true" if number else "false"
    if not dtypes.is_float(dtype):
        return str(int(number))
    # LLVM takes a float of any width as the bits of a double, which must fit that width exactly.
    with np.errstate(over="ignore"):
        if dtypes.is_half(dtype):
            return str(np.array(number, dtype).view(np.int16))
        return "0x" + struct.pack(">d", dtype.type(number)).hex().upper()


def _operator(
    *, floats: str = "", signed: str = "", unsigned: str = "", reflected: bool = False, compares: bool = False
) -> Callable[[Var, Var | float], Var]:
    """A method of two operands, from its instruction for each sort of dtype. A bool counts as unsigned."""

    @functools.cache
    def instruction_for(dtype: np.dtype[Any]) -> str:
        whole = signed if dtypes.is_signed_integer(dtype) else unsigned or signed
        instruction = floats if dtypes.is_float(dtype) else whole
        if not instruction or dtypes.is_half(dtype):
            raise TypeError(f"`{floats or signed}` is not defined for {dtype}")
        return instruction

    def method(self: Var, other: Var | float) -> Var:
        instruction = instruction_for(self.dtype)
        left, right = (self.like(other), self) if reflected else (self, self.like(other))
        text = f"{instruction} {left.type} {left.name}, {right.name}"
        return self.code.emit(BOOL if compares else self.dtype, self.lanes, text)

    return method


class Var:
    """One LLVM value: a scalar if `lanes` is 0, else a vector. A bool is an `i1`."""

    __slots__ = ("code", "dtype", "lanes", "name", "type")

    def __init__(self, code: Emitter, dtype: DTypeLike, lanes: int, name: str) -> None:
        self.code = code
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.lanes = lanes
        self.name = name
        self.type = type_text(self.dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a Var has no value until its code runs: use `select`")

    def like(self, other: Var | float) -> Var:
        """`other` as an operand of this type. Mixed types fail here, where the traceback shows who did it."""
        if not isinstance(other, Var):
            return self.code.constant(other, self.dtype, self.lanes)
        if other.dtype != self.dtype or other.lanes != self.lanes:
            raise TypeError(f"cannot mix {self.lanes} x {self.dtype} with {other.lanes} x {other.dtype}")
        return other

    __add__ = __radd__ = _operator(floats="fadd", signed="add")
    __sub__ = _operator(floats="fsub", signed="sub")
    __rsub__ = _operator(floats="fsub", signed="sub", reflected=True)
    __mul__ = __rmul__ = _operator(floats="fmul", signed="mul")
    __truediv__ = _operator(floats="fdiv")
    __rtruediv__ = _operator(floats="fdiv", reflected=True)
    __and__ = __rand__ = _operator(signed="and")
    __or__ = __ror__ = _operator(signed="or")
    __xor__ = __rxor__ = _operator(signed="xor")
    # A shift by the width of the type, or more, gives poison: the caller must rule it out.
    __lshift__ = _operator(signed="shl")
    __rlshift__ = _operator(signed="shl", reflected=True)
    __rshift__ = _operator(signed="ashr", unsigned="lshr")
    __rrshift__ = _operator(signed="ashr", unsigned="lshr", reflected=True)
    __lt__ = _operator(floats="fcmp olt", signed="icmp slt", unsigned="icmp ult", compares=True)
    __le__ = _operator(floats="fcmp ole", signed="icmp sle", unsigned="icmp ule", compares=True)
    __gt__ = _operator(floats="fcmp ogt", signed="icmp sgt", unsigned="icmp ugt", compares=True)
    __ge__ = _operator(floats="fcmp oge", signed="icmp sge", unsigned="icmp uge", compares=True)
    eq = _operator(floats="fcmp oeq", signed="icmp eq", compares=True)
    ne = _operator(floats="fcmp une", signed="icmp ne", compares=True)

    def __neg__(self) -> Var:
        if dtypes.is_float(self.dtype):  # 0 - x would get the sign of zero wrong
            return self.code.emit(self.dtype, self.lanes, f"fneg {self}")
        return 0 - self

    def __invert__(self) -> Var:
        return self ^ -1

    def to(self, dtype: DTypeLike) -> Var:
        """The same number in another dtype. A float that no integer can hold saturates, and NaN gives 0."""
        old, new = self.dtype, np.dtype(dtype)
        if new == old:
            return self
        if dtypes.is_half(old):
            return self._from_half().to(new)
        if dtypes.is_half(new):
            return self._to_float16() if new == np.float16 else self._to_bfloat16()
        if dtypes.is_bool(new):
            return self.ne(0)
        target = type_text(new, self.lanes)
        if dtypes.is_float(old) and not dtypes.is_float(new):
            sign = "s" if dtypes.is_signed_integer(new) else "u"
            name = f"@llvm.fpto{sign}i.sat.{suffix(new, self.lanes)}.{suffix(old, self.lanes)}"
            self.code.declarations.add(f"declare {target} {name}({self.type})")
            return self.code.emit(new, self.lanes, f"call {target} {name}({self})")
        if dtypes.is_float(old):
            instruction = "fpext" if _width(new) > _width(old) else "fptrunc"
        elif dtypes.is_float(new):
            instruction = "sitofp" if dtypes.is_signed_integer(old) else "uitofp"
        elif _width(new) == _width(old):
            return self.bits(new)
        else:
            instruction = (
                "trunc" if _width(new) < _width(old) else "sext" if dtypes.is_signed_integer(old) else "zext"
            )
        return self.code.emit(new, self.lanes, f"{instruction} {self} to {target}")

    def _from_half(self) -> Var:
        if self.dtype != np.float16:  # a bfloat16 is the upper half of a float32
            return (self.bits(np.uint16).to(np.uint32) << 16).bits(np.float32)
        half, single = self.type.replace("i16", "half"), self.type.replace("i16", "float")
        number = self.code.emit(self.dtype, self.lanes, f"bitcast {self} to {half}")
        return self.code.emit(np.float32, self.lanes, f"fpext {half} {number.name} to {single}")

    def _to_float16(self) -> Var:
        single = self.to(np.float32)
        if self.dtype == np.float64:  # cut off, and odd if that lost anything: then only one step rounds
            back = single.to(np.float64)
            went_up = self.code.intrinsic("fabs", back) > self.code.intrinsic("fabs", self)
            cut = single.bits(np.uint32) - went_up.to(np.uint32)
            single = (cut | back.ne(self).to(np.uint32)).bits(np.float32)
        half, stored = single.type.replace("float", "half"), single.type.replace("float", "i16")
        number = self.code.emit(np.float16, self.lanes, f"fptrunc {single} to {half}")
        return self.code.emit(np.float16, self.lanes, f"bitcast {half} {number.name} to {stored}")

    def _to_bfloat16(self) -> Var:
        single = self.to(np.float32)
        bits = single.bits(np.uint32)
        nearest_even = bits + 0x7FFF + (bits >> 16 & 1)
        kept = single.ne(single).select(bits | 0x400000, nearest_even) >> 16  # a NaN stays one
        return kept.to(np.uint16).bits(dtypes.bfloat16.dtype)

    def bits(self, dtype: DTypeLike) -> Var:
        """The same bits, read as another dtype of the same width."""
        target = type_text(np.dtype(dtype), self.lanes)
        if target == self.type:
            return Var(self.code, dtype, self.lanes, self.name)
        return self.code.emit(dtype, self.lanes, f"bitcast {self} to {target}")

    def select(self, a: Var | float, b: Var | float) -> Var:
        """`a` in the lanes where this bool is true, else `b`. One of the two must be a Var."""
        model = a if isinstance(a, Var) else b
        if not isinstance(model, Var):
            raise TypeError("two Python numbers do not say which dtype to select")
        return self.code.emit(model.dtype, model.lanes, f"select {self}, {model.like(a)}, {model.like(b)}")

    def splat(self, lanes: int) -> Var:
        """This scalar in every lane of a vector. A value that has those lanes already is left alone."""
        if lanes == self.lanes:
            return self
        one = self.code.emit(self.dtype, 1, f"insertelement {type_text(self.dtype, 1)} poison, {self}, i32 0")
        return self.code.emit(
            self.dtype, lanes, f"shufflevector {one}, {one.type} poison, <{lanes} x i32> zeroinitializer"
        )


class Emitter:
    """The body of one function, and the module-level text that it needs."""

    def __init__(self, declarations: set[str] | None = None) -> None:
        self.lines: list[str] = []
        self.declarations = set() if declarations is None else declarations
        self.block = ""
        """The label of the block that is being written, which a `phi` must name. `start` sets it."""
        self._count = 0

    def write(self, text: str) -> None:
        self.lines.append(text)

    def emit(self, dtype: DTypeLike, lanes: int, text: str) -> Var:
        """Append an instruction that gives a value."""
        self._count += 1
        name = f"%v{self._count}"
        self.lines.append(f"{name} = {text}")
        return Var(self, dtype, lanes, name)

    def constant(self, number: float, dtype: DTypeLike, lanes: int) -> Var:
        dtype = np.dtype(dtype)
        text = _literal(number, dtype)
        return Var(self, dtype, lanes, f"splat ({type_text(dtype, 0)} {text})" if lanes else text)

    def intrinsic(self, name: str, first: Var, *others: Var | float) -> Var:
        """Call `llvm.NAME`, whose result has its first argument's type. So has any Python number."""
        args = [first, *(arg if isinstance(arg, Var) else first.like(arg) for arg in others)]
        function = f"{first.type} @llvm.{name}.{suffix(first.dtype, first.lanes)}"
        self.declarations.add(f"declare {function}({', '.join(arg.type for arg in args)})")
        return self.emit(first.dtype, first.lanes, f"call {function}({', '.join(map(str, args))})")

    def label(self) -> str:
        """A new name for a block, without the `%`."""
        self._count += 1
        return f"b{self._count}"

    def start(self, label: str) -> None:
        self.block = label
        self.lines.append(f"{label}:")
