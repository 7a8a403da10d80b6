"""What happens when a primitive is called: it runs now, or it becomes a node of the graph being recorded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from msnb.core import recording, tape
from msnb.core.data import type_of
from msnb.core.errors import DtypeError, NeedsValueError, OperandError
from msnb.core.operands import Number, Opaque, Operand, kind_of
from msnb.core.parameter import Parameter
from msnb.core.row_tensor import RowTensor
from msnb.core.tensor import Tensor
from msnb.ir.graph import Const, Value
from msnb.ir.signatures import SIGNATURES
from msnb.ir.types import NumberType, RefType, RowType, TensorType, Type

if TYPE_CHECKING:
    from msnb.core.record import Op

_WRAPPERS: dict[type, type[Operand]] = {
    TensorType: Tensor,
    NumberType: Number,
    RefType: Parameter,
    RowType: RowTensor,
}


def apply(op: Op, given: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    recorder = recording.current()
    try:
        read = [_as_ref(op, each) if i < op.refs else _as_operand(each) for i, each in enumerate(given)]
        operands = op.prepare(*read)
        return _run(op, operands, attrs) if recorder is None else _record(recorder, op, operands, attrs)
    except OperandError as error:
        blame(error, given)
        raise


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


def _as_ref(op: Op, operand: Any) -> Parameter:
    if not isinstance(operand, Parameter):
        raise DtypeError(f"{op.name} needs a Parameter, and was given {{0}}", "Only a Parameter holds state.")
    return operand


def _as_operand(operand: Any) -> Any:
    """A Parameter is read here, when an operation uses it. Numbers stay numbers until `prepare`."""
    if isinstance(operand, Parameter):
        return operand._read()
    if isinstance(operand, Opaque) and operand.examples and isinstance(operand.examples[0], np.generic):
        return Tensor(operand).item()  # a NumPy scalar counts as a number, as it does eagerly
    if isinstance(operand, Operand):
        return operand
    if isinstance(operand, np.generic):
        return operand.item()
    if isinstance(operand, int | float):
        return kind_of(operand)(operand)
    if isinstance(operand, np.ndarray | list | tuple):
        return Tensor(operand)
    raise TypeError(f"expected a Tensor or a number, and got {describe(operand)}")


def _record(recorder: recording.Recorder, op: Op, operands: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    inputs = [to_value(recorder, operand) for operand in operands]
    node = recorder.node(op.name, inputs, map(Value, SIGNATURES[op.name].result_types(inputs, attrs)), attrs)
    recorder.add(node)
    recorder.recorded(node)
    return tuple(map(wrap, node.outputs)) if op.several else wrap(node.outputs[0])


def _run(op: Op, operands: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    data = [to_data(operand) for operand in operands]
    op.check(*operands, **attrs)  # so that both modes refuse the same things, in the same words
    with np.errstate(all="ignore"):
        result = op.run(*data, **attrs)
    return tuple(map(wrap_data, result)) if op.several else wrap_data(result)


def to_value(recorder: recording.Recorder, operand: Any) -> Value:
    if isinstance(operand, Parameter):
        return recorder.ref_of(operand)
    return recorder.value_of(operand) if isinstance(operand, Operand) else Const(operand)


def to_data(operand: Any) -> Any:
    if not isinstance(operand, Operand) or isinstance(operand, Parameter):
        return operand
    if isinstance(operand._data, Value):
        raise NeedsValueError("a tensor that has a type but no data")
    return tape.live(operand._data)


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
