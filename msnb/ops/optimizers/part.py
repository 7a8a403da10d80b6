"""What lets an update be written once, for dense, sparse, float16 and complex gradients."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.promotion import is_half, widened
from msnb.core.rules.complex_numbers import is_complex
from msnb.core.tensor import Numeric
from msnb.ir import dtypes
from msnb.ops.scientific.complex_numbers import view_as_real
from msnb.ops.sparse.lookups import lookup_rows
from msnb.ops.updates import assign
from msnb.primitives import OPS, Parameter, RowTensor, Tensor
from msnb.primitives.complex_numbers import COMPLEX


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
        if self.rows is not None:
            OPS["AssignRows"](parameter, self.rows, stored)
        elif isinstance(parameter, Parameter):
            parameter._become(stored)
        else:  # which checks the shape, as a Parameter does itself
            assign(parameter, stored)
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
