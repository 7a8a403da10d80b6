"""Lookups whose gradients are RowTensors, and updates that take such gradients."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.broadcasting import full
from msnb.core.gradients import dense
from msnb.core.promotion import is_half, widened
from msnb.core.rules.complex_numbers import is_complex
from msnb.core.tensor import Numeric, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ops.declaring import Gives, public
from msnb.ops.primitive import Primitive
from msnb.ops.scientific.complex_numbers import view_as_real
from msnb.primitives import OPS, Parameter, RowTensor, Tensor
from msnb.primitives.complex_numbers import COMPLEX
from msnb.primitives.composites import composite
from msnb.primitives.indexing import IN_RANGE, along, written
from msnb.primitives.shapes import RESHAPE


def lookup_rows(table: TensorLike, indices: TensorLike) -> Tensor:
    """`table[indices]`, with a RowTensor for its gradient. Of a Parameter, only those rows are read."""
    if isinstance(table, Parameter):
        return table._as_computed(OPS["LoadRows"](table, indices))
    return OPS["gather_rows"](table, indices)


@public()
class SparseGatherV2(Primitive):
    """`Gather`, whose gradient along axis 0 is a RowTensor."""

    def __init__(self) -> None:
        super().__init__()

    def __call__(self, input_params: TensorLike, input_indices: TensorLike, axis: int) -> Tensor:
        table = as_tensor(input_params)
        if not -table.ndim <= axis < table.ndim:
            raise ValueError(f"axis {axis} is out of range for a tensor with {table.ndim} axes")
        if axis % table.ndim == 0:
            return lookup_rows(table, input_indices)
        return table[along(axis % table.ndim, IN_RANGE(input_indices, table.shape[axis], what="index"))]


@public()
class EmbeddingLookup(Primitive):
    """Rows of one piece of a larger table, which starts at row `offset`. Rows of other pieces are zero."""

    def __init__(self) -> None:
        super().__init__()

    def __call__(self, input_params: TensorLike, input_indices: TensorLike, offset: int) -> Tensor:
        table, indices = as_tensor(input_params), as_tensor(input_indices)
        shape = OPS["gather_rows"].check(table, indices).shape[indices.ndim :]
        rows = RESHAPE(indices - offset, indices.size)
        inside = (rows >= 0) & (rows < table.shape[0])
        found = lookup_rows(table, rows[inside])
        result = written(full((indices.size, *shape), 0, found.dtype), inside, found)
        return RESHAPE(result, *indices.shape, *shape)


def widened_gradient(gradient: Tensor | RowTensor) -> Tensor | RowTensor:
    if isinstance(gradient, RowTensor):
        return gradient.with_values(widened(gradient.values)) if dtypes.is_half(gradient.dtype) else gradient
    return widened(gradient) if is_half(gradient) else gradient


class Part:
    """The part of each Parameter that an update works on: the rows of a gradient, or all of it.

    An update that reads and writes through a Part is written once, for both kinds of gradient. It also works
    on float16 in float32, where the square of a gradient neither overflows nor vanishes.
    And as in PyTorch, it steps the two parts of a complex number as two real ones, along one more axis.
    """

    rows: Tensor | None
    gradient: Tensor

    def __init__(self, gradient: Tensor | RowTensor) -> None:
        """Rows given twice are summed first, and then get one step."""
        if isinstance(gradient, RowTensor):
            self.rows, self.gradient = OPS["distinct_rows"](widened_gradient(gradient))
        else:
            self.rows, self.gradient = None, widened(gradient)
        self.is_complex = is_complex(self.gradient)
        self.gradient = self._apart(self.gradient)

    def _apart(self, x: Tensor) -> Tensor:
        if is_complex(x) != self.is_complex:
            raise TypeError("a Parameter, its state and its gradient must all be complex, or all real")
        return view_as_real(x) if self.is_complex else x

    def joined(self, x: Tensor) -> Tensor:
        """What was computed from the gradient, in the form that it came in."""
        return COMPLEX(x[..., 0], x[..., 1]) if self.is_complex else x

    def read(self, parameter: Tensor) -> Tensor:
        held = parameter._read() if self.rows is None else lookup_rows(parameter, self.rows)
        return self._apart(widened(held))

    def write(self, parameter: Tensor, value: Tensor) -> Tensor:
        """Gives what was written, with the digits that float16 has no room for."""
        stored = Tensor(self.joined(value), parameter.dtype)
        if self.rows is None:
            parameter._become(stored)
        else:
            OPS["AssignRows"](parameter, self.rows, stored)
        return value if is_half(stored) or self.is_complex else stored

    def subtract(self, parameter: Tensor, change: Tensor) -> None:
        self.write(parameter, self.read(parameter) - change)

    def average(self, parameter: Tensor, decay: Numeric, sample: Tensor) -> Tensor:
        """Move a running average towards `sample`.

        With samples of 0 it would end on a subnormal number, which a processor is many times slower with.
        A few rows are cheap to set to 0 instead. For a whole tensor, that would be three more passes over it.
        """
        moved = decay * self.read(parameter) + (1 - decay) * sample
        if self.rows is not None:
            moved = OPS["where"](abs(moved) < float(dtypes.finfo(moved.dtype.dtype).tiny), 0, moved)
        return self.write(parameter, moved)


def adam_rate(lr: Numeric, beta1_power: Numeric, beta2_power: Numeric) -> Tensor:
    """The learning rate, corrected for both moments having started at zero."""
    return lr * OPS["sqrt"](1 - beta2_power) / (1 - beta1_power)


def adam_direction(
    part: Part, m: Tensor, v: Tensor, beta1: Numeric, beta2: Numeric, epsilon: Numeric,
    nesterov: bool = False, largest_v: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Update Adam's moments, and give the step that the learning rate then scales."""
    g = part.gradient
    mean, square = part.average(m, beta1, g), part.average(v, beta2, g * g)
    if nesterov:
        mean = beta1 * mean + (1 - beta1) * g
    if largest_v is not None:
        square = part.write(largest_v, OPS["maximum"](part.read(largest_v), square))
    return mean / (OPS["sqrt"](square) + epsilon)


@composite("adam", refs=4)
def ADAM_UPDATE(
    weight: Parameter, m: Parameter, v: Parameter, largest_v: Parameter | None, gradient: Tensor | RowTensor,
    rate: Numeric, beta1_power: Numeric, beta2_power: Numeric, *, beta1: Numeric, beta2: Numeric,
    eps: Numeric, nesterov: bool, lazy: bool,
) -> None:  # fmt: skip
    """Unless it is `lazy`, the rows that a RowTensor lacks move too, as they would for a gradient of 0."""
    part = Part(gradient if lazy else dense(gradient))
    direction = adam_direction(part, m, v, beta1, beta2, eps, nesterov, largest_v)
    part.subtract(weight, adam_rate(rate, beta1_power, beta2_power) * direction)


@public(gives=Gives.OPERAND)
class FusedSparseAdam(Primitive):
    """One Adam step from some rows of a gradient. Every row moves, as it would for the dense gradient."""

    is_lazy = False

    def __init__(self, use_locking: bool = False, use_nesterov: bool = False) -> None:
        super().__init__()
        self.use_locking, self.use_nesterov = use_locking, use_nesterov

    def __call__(
        self, var: Parameter, m: Parameter, v: Parameter, beta1_power: Numeric, beta2_power: Numeric,
        lr: Numeric, beta1: Numeric, beta2: Numeric, epsilon: Numeric, gradient: Tensor, indices: TensorLike,
    ) -> tuple[Parameter, Parameter, Parameter]:  # fmt: skip
        ADAM_UPDATE(
            var, m, v, None, RowTensor(indices, gradient, var.shape), lr, beta1_power, beta2_power,
            beta1=beta1, beta2=beta2, eps=epsilon, nesterov=self.use_nesterov, lazy=self.is_lazy,
        )  # fmt: skip
        return var, m, v


@public()
class FusedSparseLazyAdam(FusedSparseAdam):
    """One Adam step on the given rows alone. The other rows, and their moments, stay as they are."""

    is_lazy = True
