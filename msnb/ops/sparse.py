"""Lookups whose gradients are RowTensors, and updates that take such gradients."""

from __future__ import annotations

from typing import Any

from msnb.core.broadcasting import full
from msnb.core.gradients import dense
from msnb.core.tensor import as_tensor
from msnb.ops.primitive import Primitive
from msnb.primitives import OPS, Parameter, RowTensor, Tensor
from msnb.primitives.indexing import IN_RANGE, along, written
from msnb.primitives.shapes import RESHAPE

__all__ = ["EmbeddingLookup", "FusedSparseAdam", "FusedSparseLazyAdam", "SparseGatherV2"]


def lookup_rows(table: Any, indices: Any) -> Any:
    """`table[indices]`, with a RowTensor for its gradient. Of a Parameter, only those rows are read."""
    if isinstance(table, Parameter):
        return table._as_computed(OPS["LoadRows"](table, indices))
    return OPS["gather_rows"](table, indices)


class SparseGatherV2(Primitive):
    """`Gather`, whose gradient along axis 0 is a RowTensor."""

    def __init__(self) -> None:
        super().__init__()

    def __call__(self, input_params: Any, input_indices: Any, axis: int) -> Any:
        table = as_tensor(input_params)
        if not -table.ndim <= axis < table.ndim:
            raise ValueError(f"axis {axis} is out of range for a tensor with {table.ndim} axes")
        if axis % table.ndim == 0:
            return lookup_rows(table, input_indices)
        return table[along(axis % table.ndim, IN_RANGE(input_indices, table.shape[axis], what="index"))]


class EmbeddingLookup(Primitive):
    """Rows of one piece of a larger table, which starts at row `offset`. Rows of other pieces are zero."""

    def __init__(self) -> None:
        super().__init__()

    def __call__(self, input_params: Any, input_indices: Any, offset: int) -> Any:
        table, indices = as_tensor(input_params), as_tensor(input_indices)
        shape = OPS["gather_rows"].check(table, indices).shape[indices.ndim :]
        rows = RESHAPE(indices - offset, indices.size)
        inside = (rows >= 0) & (rows < table.shape[0])
        found = lookup_rows(table, rows[inside])
        result = written(full((indices.size, *shape), 0, found.dtype), inside, found)
        return RESHAPE(result, *indices.shape, *shape)


class Part:
    """The part of each Parameter that an update works on: the rows of a gradient, or all of it.

    An update that reads and writes through a Part is written once, for both kinds of gradient.
    """

    def __init__(self, gradient: Any) -> None:
        """Rows given twice are summed first, and then get one step."""
        self.rows, self.gradient = None, gradient
        if isinstance(gradient, RowTensor):
            self.rows, self.gradient = OPS["distinct_rows"](gradient)

    def read(self, parameter: Parameter) -> Any:
        return parameter.value() if self.rows is None else lookup_rows(parameter, self.rows)

    def write(self, parameter: Parameter, value: Any) -> Any:
        """Gives what was written: `value`, rounded to the Parameter's dtype."""
        value = Tensor(value, parameter.dtype)
        if self.rows is None:
            OPS["Assign"](parameter, value)
        else:
            OPS["AssignRows"](parameter, self.rows, value)
        return value

    def subtract(self, parameter: Parameter, change: Any) -> None:
        self.write(parameter, self.read(parameter) - change)

    def average(self, parameter: Parameter, decay: Any, sample: Any) -> Any:
        """Move a running average towards `sample`."""
        return self.write(parameter, decay * self.read(parameter) + (1 - decay) * sample)


def adam_rate(lr: Any, beta1_power: Any, beta2_power: Any) -> Any:
    """The learning rate, corrected for both moments having started at zero."""
    return lr * OPS["sqrt"](1 - beta2_power) / (1 - beta1_power)


def adam_direction(
    part: Part, m: Parameter, v: Parameter, beta1: Any, beta2: Any, epsilon: Any,
    nesterov: bool = False, largest_v: Parameter | None = None,
) -> Any:  # fmt: skip
    """Update Adam's moments, and give the step that the learning rate then scales."""
    g = part.gradient
    mean, square = part.average(m, beta1, g), part.average(v, beta2, g * g)
    if nesterov:
        mean = beta1 * mean + (1 - beta1) * g
    if largest_v is not None:
        square = part.write(largest_v, OPS["maximum"](part.read(largest_v), square))
    return mean / (OPS["sqrt"](square) + epsilon)


class FusedSparseAdam(Primitive):
    """One Adam step from some rows of a gradient. Every row moves, as it would for the dense gradient."""

    def __init__(self, use_locking: bool = False, use_nesterov: bool = False) -> None:
        super().__init__()
        self.use_locking, self.use_nesterov = use_locking, use_nesterov

    def __call__(
        self, var: Parameter, m: Parameter, v: Parameter, beta1_power: Any, beta2_power: Any,
        lr: Any, beta1: Any, beta2: Any, epsilon: Any, gradient: Any, indices: Any,
    ) -> tuple[Parameter, Parameter, Parameter]:  # fmt: skip
        part = self._part(RowTensor(indices, gradient, var.shape))
        direction = adam_direction(part, m, v, beta1, beta2, epsilon, self.use_nesterov)
        part.subtract(var, adam_rate(lr, beta1_power, beta2_power) * direction)
        return var, m, v

    def _part(self, gradient: RowTensor) -> Part:
        return Part(dense(gradient))


class FusedSparseLazyAdam(FusedSparseAdam):
    """One Adam step on the given rows alone. The other rows, and their moments, stay as they are."""

    def _part(self, gradient: RowTensor) -> Part:
        return Part(gradient)
