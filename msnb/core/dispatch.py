"""Calling a primitive: its operands are read, promoted and checked, and their data goes to the top mode."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from autograd.numpy.numpy_boxes import ArrayBox

from msnb.core import modes, recording
from msnb.core.data import type_of
from msnb.core.errors import DtypeError, NeedsValueError, OperandError
from msnb.core.interop.proxies import ScalarProxy, among
from msnb.core.modes import Attrs, Mode
from msnb.core.operands import Number, Opaque, Operand, kind_of
from msnb.core.parameter import Parameter
from msnb.core.registry import OPS
from msnb.core.row_tensor import RowTensor
from msnb.core.rules.traits import Kind, Trait
from msnb.core.tensor import Tensor, copy_of
from msnb.ir.dtypes import NumpyDtype
from msnb.ir.graph import Const, Value
from msnb.ir.types import NUMBER_KINDS, OBJECT, NumberType, RefType, RowType, TensorType, Type

if TYPE_CHECKING:
    from msnb.core.record import Op

_WRAPPERS: dict[type, type[Operand]] = {
    TensorType: Tensor,
    NumberType: Number,
    RefType: Parameter,
    RowType: RowTensor,
}
_WITH_A_SHAPE = np.ndarray, np.generic, ArrayBox


Conversions = tuple[tuple[int, NumpyDtype], ...]
"""The positions of the operands that a call converts, each with its new dtype."""

MAX_REMEMBERED = 4096
_passed: dict[Hashable, Conversions] = {}
"""The eager calls that have passed their type rule, by primitive, attributes and types."""


def apply(op: Op, given: Sequence[Any], attrs: Attrs) -> Any:
    mode = modes.top()
    try:
        operands = [
            each
            if type(each) is Tensor and each._view is None and i >= op.refs
            else _as_operand(op, i, given)
            for i, each in enumerate(given)
        ]
        if mode.recorder is None:
            result = _run(mode, op, operands, attrs)
        elif (result := mode.recorder.special_case(op, operands, attrs)) is not None:
            return result
        else:
            result = mode.compute(
                op, [to_value(mode.recorder, each) for each in op.prepare(*operands)], attrs
            )
    except OperandError as error:
        blame(error, given)
        raise
    if type(result) is np.ndarray:
        return Tensor._of(result)
    wrapper = wrap_data if mode.recorder is None else wrap
    return tuple(map(wrapper, result)) if op.several else wrapper(result)


@np.errstate(all="ignore")
def _run(mode: Mode, op: Op, operands: Sequence[Any], attrs: Attrs) -> Any:
    """Promotion and the type rule take longer than a small kernel, so a repeated call skips them."""
    data: list[Any] = []
    key, numbers = [op, *attrs.items()], []
    for each in operands:
        if isinstance(each, Parameter):
            data.append(each)
            key.append(each._tensor_type)
        elif isinstance(each, Tensor) and isinstance(held := each._data, _WITH_A_SHAPE):
            data.append(held)
            key.append((held.dtype, held.shape))
        elif type(each) in NUMBER_KINDS:
            data.append(each)
            key.append(type(each))
            numbers.append(each)
        else:
            return mode.compute(op, _checked(op, op.prepare(*operands), attrs), attrs)
    try:
        conversions = _passed.get(tuple(key))
        conversions = _passed.get((*key, *numbers)) if conversions is None else conversions
    except TypeError:  # an attribute that cannot be hashed
        conversions = None
    if conversions is None:
        prepared = op.prepare(*operands)
        data = _checked(op, prepared, attrs)
        _remember(key, numbers, operands, prepared, attrs)
    for position, dtype in conversions or ():
        each = data[position]
        is_number = isinstance(each, int | float | complex)
        data[position] = (
            np.array(each, dtype) if is_number else mode.compute(OPS["cast"], [each], {"dtype": dtype.name})
        )
    return mode.compute(op, data, attrs)


def _checked(op: Op, prepared: Sequence[Any], attrs: Attrs) -> list[Any]:
    data = [*map(to_data, prepared)]
    op.check(*prepared, **attrs)  # so that both modes refuse the same things, in the same words
    return data


def _remember(
    key: list[Any], numbers: list[Any], given: Sequence[Any], prepared: Sequence[Any], attrs: Attrs
) -> None:
    """Only a call whose operands were at most cast can be done again without `prepare`."""
    changed = [(position, new) for position, new in enumerate(prepared) if new is not given[position]]
    are_casts = all(
        isinstance(new, Tensor) and new.shape == getattr(given[i], "shape", ()) for i, new in changed
    )
    if are_casts and all(map(is_plain, attrs.values())):
        if len(_passed) >= MAX_REMEMBERED:
            _passed.clear()
        # A number that stays one is a size, whose value the type rule has seen.
        has_sizes = any(isinstance(each, int | float | complex) for each in prepared)
        conversions = tuple((position, new.dtype.dtype) for position, new in changed)
        _passed[(*key, *numbers) if has_sizes else tuple(key)] = conversions


def is_plain(attr: Any) -> bool:
    """Whether IR text can hold it. Anything else, such as a user's function, is not to be kept alive."""
    return (
        all(map(is_plain, attr))
        if type(attr) is tuple
        else attr is None or isinstance(attr, int | float | str)
    )


def blame(error: OperandError, operands: Sequence[Any]) -> OperandError:
    """Tell an error which operands its messages speak of."""
    if not error.operands:
        error.operands, error.types = operands, [describe(operand) for operand in operands]
    return error


def describe(operand: Any) -> str:
    """An object's type, for a message."""
    if isinstance(operand, Tensor):
        return str(operand._tensor_type)
    if isinstance(operand, Operand):
        return str(operand._type)
    if isinstance(operand, np.ndarray):
        return str(type_of(operand))
    return "None" if operand is None else type(operand).__name__


def _as_operand(op: Op, position: int, given: Sequence[Any]) -> Any:
    """A Parameter or a view is read here, when an operation uses it. Numbers stay numbers until `prepare`."""
    operand = given[position]
    if operand is None and op.kind is Kind.COMPOSITE:  # an optional operand
        return None
    if position < op.refs:
        if not isinstance(operand, Parameter):
            raise DtypeError(
                f"{op.name} needs a Parameter, and was given {{0}}", "Only a Parameter holds state."
            )
        return operand
    if type(operand) in NUMBER_KINDS:
        return operand
    if isinstance(operand, ScalarProxy):
        computes = op.kind is Kind.ELEMENTWISE and not op.traits & (Trait.CONVERTS | Trait.IDENTITY)
        return among(operand, given) if computes else copy_of(operand)
    if isinstance(operand, Tensor):
        return operand._read()
    if isinstance(operand, Opaque) and operand.examples and isinstance(operand.examples[0], np.generic):
        return Tensor(operand).item()  # a NumPy scalar counts as a number, as it does eagerly
    if isinstance(operand, Operand):
        return operand
    if isinstance(operand, np.generic):
        return operand.item()
    if isinstance(operand, int | float | complex):
        return kind_of(operand)(operand)
    if isinstance(operand, np.ndarray | list | tuple):
        return Tensor(operand)
    raise TypeError(f"expected a Tensor or a number, and got {describe(operand)}")


def to_value(recorder: recording.Recorder, operand: Any) -> Value:
    if isinstance(operand, Parameter):
        return recorder.ref_of(operand)
    if operand is None:
        return Const(None, OBJECT)
    return recorder.value_of(operand) if isinstance(operand, Operand) else Const(operand)


def to_data(operand: Any) -> Any:
    if not isinstance(operand, Operand) or isinstance(operand, Parameter):
        return operand
    if isinstance(data := operand._contents(), Value | TensorType):
        raise NeedsValueError("a tensor that has a type but no data")
    return modes.live(data)


def value_of(result: Any) -> Value:
    """The graph's value for what a primitive gave, just now, while recording."""
    value = result._contents()
    assert isinstance(value, Value)
    return value


def wrap(value: Value) -> Any:
    """The object that stands for a graph's value in Python code."""
    if type(value) is Const and isinstance(value.type, NumberType):
        return value.data
    return _WRAPPERS.get(type(value.type), Opaque)._of(value)


def wrap_data(data: Any, type_: Type | None = None) -> Any:
    """The object that holds run-time data in Python code."""
    type_ = type_ or type_of(data)
    if isinstance(type_, TensorType):
        return Tensor._of(np.asarray(data) if isinstance(data, np.generic) else data)
    return RowTensor._of(data) if isinstance(type_, RowType) else data
