"""The gradients gathered so far in one region. A value that has none has a gradient of zero."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core import dispatch, gradients
from msnb.core.broadcasting import broadcast_like, full
from msnb.core.promotion import converted
from msnb.core.recording import Recorder
from msnb.core.row_tensor import RowTensor
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.graph import FALSE, TRUE, Const, Graph, Value
from msnb.ir.types import STACK, ListType, RowType, TensorType, fits
from msnb.passes import flags
from msnb.passes.autodiff.activity import gradient_type, used_as_float
from msnb.primitives import OPS
from msnb.primitives.containers import lists
from msnb.primitives.containers.stacks import EMPTY
from msnb.primitives.shapes import IOTA


@dataclass(frozen=True)
class Cotangent:
    """The gradient of the result with respect to one value.

    If only one arm of an `if` uses the value, then on the other path nothing flows back to it. `reached` is
    the flag that says so, and `value` then holds zeros. Those zeros must not go through gradient rules:
    0 times an infinite slope is NaN, where eager mode, which never visits the node, gives a clean answer.
    """

    value: Value
    reached: Value


class Cotangents(dict[Value, Cotangent]):
    def __init__(self, recorder: Recorder, active: set[Value]) -> None:
        super().__init__()
        self.recorder, self.active = recorder, active

    def add(self, primal: Value, part: Cotangent | None) -> None:
        """A value that is used twice gets the sum of what flows back from each use."""
        if part is None or primal not in self.active:
            return
        value, reached = part.value, part.reached
        if isinstance(value.type, ListType):  # its gaps say what has not been reached
            reached = TRUE
        if isinstance(value.type, TensorType) and not fits(value.type, type_ := gradient_type(primal.type)):
            assert isinstance(type_, TensorType)
            fitted = gradients.conformed(dispatch.wrap(value), dispatch.wrap(primal))
            value = self.unwrap(converted(fitted, type_.dtype))
        if earlier := self.get(primal):
            value = self.sum(*self._alike(earlier, Cotangent(value, reached)))
            reached = flags.either(self.recorder, earlier.reached, reached)
        if primal.name and not value.name and not isinstance(value, Const) and value.id > primal.id:
            value.name = gradient_name(primal)
        self[primal] = Cotangent(value, reached)

    def _alike(self, a: Cotangent, b: Cotangent) -> list[Value]:
        """Rows plus a dense gradient are dense, but only on a path that gives that gradient."""
        like = next((part.value.type for part in (a, b) if isinstance(part.value.type, RowType)), None)
        if like is None or any(part.reached is TRUE and not _is_rows(part) for part in (a, b)):
            return [a.value, b.value]
        return [self._in_rows(a, like), self._in_rows(b, like)]

    def _in_rows(self, part: Cotangent, like: RowType) -> Value:
        if _is_rows(part):
            return part.value
        return self.unwrap(_every_row_if(dispatch.wrap(part.reached), dispatch.wrap(part.value), like))

    def sum(self, a: Value, b: Value) -> Value:
        if a.type is STACK or isinstance(a.type, ListType):
            return self.recorder.apply("add_stacks" if a.type is STACK else "list_add", a, b)
        return self.unwrap(gradients.add_gradients(dispatch.wrap(a), dispatch.wrap(b)))

    def unwrap(self, operand: Any) -> Value:
        return dispatch.to_value(self.recorder, operand)

    def filled(self, primal: Value, number: int) -> Value:
        """A gradient for `primal` that has `number` everywhere."""
        type_ = gradient_type(primal.type)
        if not isinstance(type_, TensorType):
            return lists.empty(type_) if isinstance(type_, ListType) else EMPTY
        is_known = type_.size is not None
        shape = type_.shape if is_known else gradients.shaped_like_gradient(dispatch.wrap(primal)).shape
        return self.unwrap(full(shape, number, type_.dtype))

    def seed(self, result: Value, given: Value | None) -> Value:
        """The gradient that a result starts with: ones, or those given, in the result's own shape."""
        if given is None:
            return self.filled(result, 1)
        return self.unwrap(
            broadcast_like(dispatch.wrap(given), gradients.shaped_like_gradient(dispatch.wrap(result)))
        )

    def dense(self, value: Value) -> Value:
        return self.recorder.apply("rows_to_dense", value) if isinstance(value.type, RowType) else value

    def value_or_zeros(self, primal: Value) -> Value:
        return self[primal].value if primal in self else self.filled(primal, 0)

    def final(self, primal: Value) -> Any:
        """The gradient as the caller gets it."""
        return as_result(self[primal]) if primal in self else dispatch.wrap(self.filled(primal, 0))

    def as_rows(self, primal: Value, like: RowType) -> tuple[Value, Value]:
        """The gradient and its flag, for a place that holds rows. An absent one has no rows."""
        if primal in self:
            return self._in_rows(self[primal], like), self[primal].reached
        indices = Const(np.zeros(0, like.indices.dtype))
        values = Const(np.zeros((0, *like.values.shape[1:]), like.values.dtype))
        return self.recorder.apply("make_rows", indices, values, shape=like.shape), FALSE

    def spelled_out(self, primal: Value) -> tuple[Value, Value]:
        """The gradient and its flag, for a place whose type is fixed beforehand: dense, and never absent."""
        return self.dense(self.value_or_zeros(primal)), self[primal].reached if primal in self else FALSE


def _is_rows(part: Cotangent) -> bool:
    return isinstance(part.value.type, RowType)


# A lazy optimizer moves only the rows that a RowTensor has. So where eager mode would have a dense gradient
# on some paths and rows on others, a graph has rows on all, and stands for a dense gradient by every row.


def _every_row_if(condition: Tensor, dense: Tensor, like: RowType) -> RowTensor:
    count = dense.shape[0] * Tensor(condition, dtypes.int64).item()
    return RowTensor(Tensor(IOTA(count), like.indices.dtype), dense[:count].copy(), dense.shape)


def as_result(part: Cotangent) -> Any:
    """On a path that does not use a table, its gradient is zeros in every row."""
    gradient, type_ = dispatch.wrap(part.value), part.value.type
    if not isinstance(type_, RowType) or part.reached is TRUE:
        return gradient
    zeros = full(gradient.dense_shape, 0, gradient.dtype)
    is_unused = OPS["logical_not"](dispatch.wrap(part.reached))
    return gradients.add_gradients(gradient, _every_row_if(is_unused, zeros, type_))


def gradient_name(primal: Value) -> str | None:
    return primal.name and f"d_{primal.name}"


def whole_again(graph: Graph, primal: Value, gradient: Any) -> Any:
    """The gradient of an integer parameter that is never used as a float is an integer."""
    like = dispatch.wrap(primal)
    is_widened = (
        isinstance(gradient, Tensor) and isinstance(like, Tensor) and gradient.dtype is not like.dtype
    )
    return Tensor(gradient, like.dtype) if is_widened and used_as_float(graph, [primal]) is None else gradient
