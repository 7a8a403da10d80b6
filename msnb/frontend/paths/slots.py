"""The type that tensors and numbers take where paths meet, and how each is brought to it."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core import dispatch
from msnb.core.broadcasting import full
from msnb.core.interop.proxies import Proxy, handed_back
from msnb.core.operands import Number, Opaque, Operand, kind_of, value_in
from msnb.core.promotion import is_number
from msnb.core.recording import Recorder
from msnb.core.tensor import Tensor
from msnb.frontend.paths.templates import Parts, Slot
from msnb.ir import dtypes
from msnb.ir.graph import Const, Host, Unset, Value
from msnb.ir.types import NUMBER_KINDS, OBJECT, NumberType, RefType, TensorType, Type, common_type
from msnb.primitives.scalars import TO_NUMBER

ABSENT: Any = object()
"""Stands for a value on a path that never uses it."""


@dataclass(eq=False)
class Pending:
    """What a path puts in a slot, if that takes nodes to make. They are added only once the join is final."""

    make: Callable[[], Any]


@dataclass
class NumpySlot(Slot):
    """Its tensor stands for a NumPy array or scalar, and becomes one again once it has data."""

    cls: type[Proxy]

    @staticmethod
    def key(index: int) -> int:
        """In `Parts.objects`, where other templates count up from 0."""
        return -1 - index

    def build(self, parts: Parts) -> Any:
        if (key := self.key(self.index)) not in parts.objects:
            assert isinstance(parts.slots, list)
            parts.slots[self.index] = self.cls.of(parts.slots[self.index])  # a Link may yet make it a view
            parts.objects[key] = handed_back(parts.slots[self.index])
        return parts.objects[key]


def fits_a_slot(value: Any) -> bool:
    return isinstance(value, Operand | int | float | complex) and not isinstance(value, enum.Enum)


def slot_type(values: Sequence[Any], keep_refs: bool) -> Type | None:
    """Tensors must agree in dtype and rank. A number takes the other side's type, if that can hold it."""
    numbers = [value for value in values if is_number(value)]
    if len(numbers) == len(values):
        return NumberType(max(map(kind_of, numbers), key=NUMBER_KINDS.index))
    types = [value._type for value in values if not is_number(value)]
    if numbers or not keep_refs or any(type_ != types[0] for type_ in types):
        types = [type_.tensor if isinstance(type_, RefType) else type_ for type_ in types]
    common: Type | None = types[0]
    for type_ in types:
        common = common and common_type(common, type_)
    if numbers and not (isinstance(common, TensorType) and all(_holds(common, number) for number in numbers)):
        return None
    return common


def _holds(type_: TensorType, number: Any) -> bool:
    if isinstance(number, Number) or isinstance(number, complex) or dtypes.is_inexact(type_.dtype):
        return dtypes.holds(type_.dtype, dtypes.DEFAULTS[kind_of(number)])
    with np.errstate(all="ignore"):
        return abs(number) < 2**63 and bool(np.array(number).astype(type_.dtype).item() == number)


def is_exact(value: Any, type_: Type) -> bool:
    """Whether the value goes into the slot just as it is."""
    return value is ABSENT or (NumberType(kind_of(value)) if is_number(value) else value._type) == type_


def run_time_object(constant: Any) -> Opaque:
    """An object that is known now, for a slot that holds one known only to the run on other paths."""
    stand_in = Opaque._of(Const(constant, OBJECT))
    stand_in._examples = constant, constant
    return stand_in


def into_slot(recorder: Recorder, value: Any, type_: Type) -> Value:
    if value is ABSENT:
        return Unset(type_)
    if type_ is OBJECT and type(known := value_in(value)) is Const:  # IR text cannot spell it
        return recorder.emit("python", (), [OBJECT], {"call": Host("array", lambda: known.data)})[0]
    if isinstance(type_, NumberType):
        if not isinstance(value, Number):
            return Const(type_.kind(value))
        value = value if value.kind is type_.kind else TO_NUMBER(value, kind=type_.kind.__name__)
    elif isinstance(type_, TensorType) and is_number(value):
        shape = [1 if size is None else size for size in type_.shape]
        value = full(shape, value, type_.dtype) if shape else Tensor(value, type_.dtype)
    elif isinstance(type_, TensorType):
        value = value._read()
    return dispatch.to_value(recorder, value)
