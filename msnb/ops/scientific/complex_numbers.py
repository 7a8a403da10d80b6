"""Making complex numbers, and taking them apart. A real number is one whose imaginary part is 0."""

# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Sequence

from msnb.core import storage
from msnb.core.promotion import floating, widened
from msnb.core.rules import complex_numbers
from msnb.core.tensor import TensorLike, as_tensor
from msnb.ops.arguments import as_inexact, require_rank
from msnb.ops.declaring import Gives, operation, operator_class, tensor_property
from msnb.ops.tensors.arrays import stack, swapaxes, transpose
from msnb.primitives import Op, Tensor
from msnb.primitives.complex_numbers import COMPLEX, IMAG, REAL
from msnb.primitives.elementwise import ATAN2, COS, SIN, direction


class Component(Tensor):
    """What `z.real` and `z.imag` give. They are attributes in NumPy and PyTorch, and methods in MindSpore."""

    __slots__ = ()

    def __call__(self) -> Tensor:
        return Tensor(self)


@operation(operator=True, mint=True)
def real(input: TensorLike) -> Tensor:
    """The real part of each element."""
    return complex_numbers.real(as_tensor(input))


@operation(operator=True, mint=True)
def imag(input: TensorLike) -> Tensor:
    """The imaginary part of each element."""
    return complex_numbers.imag(as_tensor(input))


def part_of(z: Tensor, part: Op) -> Tensor:
    """`REAL` or `IMAG`, as a view. The imaginary part of a real tensor is only zeros."""
    if complex_numbers.is_complex(z):
        return storage.view(z, part)
    return z[...] if part is REAL else imag(z)


@tensor_property("real", Gives.VIEW)
def _real(self: Tensor) -> Tensor:
    """A view of the real parts. Called, as MindSpore's `z.real()`, it gives a copy."""
    return Component._instead_of(part_of(self, REAL))


@tensor_property("imag", Gives.VIEW)
def _imag(self: Tensor) -> Tensor:
    """A view of the imaginary parts. Called, as MindSpore's `z.imag()`, it gives a copy."""
    return Component._instead_of(part_of(self, IMAG))


@operation(method=True, operator=True)
def conj(input: TensorLike) -> Tensor:
    """Each element with the opposite imaginary part."""
    return complex_numbers.conj(as_tensor(input))


@operation(method=True, operator=True)
def angle(input: TensorLike) -> Tensor:
    """The angle from the positive real axis to each element, from -pi to pi."""
    z = as_inexact(input)
    return ATAN2(imag(z), real(z))


@operation(method=True)
def sgn(input: TensorLike) -> Tensor:
    """Each element over its size, or 0 for 0."""
    return direction(as_tensor(input))


@operation(operator=True, mint=True)
def polar(abs: TensorLike, angle: TensorLike) -> Tensor:
    """The complex numbers of these sizes and angles."""
    size, turn = map(
        widened, floating(as_tensor(abs), angle if isinstance(angle, float) else as_tensor(angle))
    )
    return COMPLEX(size * COS(turn), size * SIN(turn))


@operator_class()
def Complex(real: TensorLike, imag: TensorLike) -> Tensor:
    """The complex numbers that have these parts."""
    return COMPLEX(real, imag)


@operator_class()
def ComplexAbs(x: TensorLike) -> Tensor:
    """The distance of each element from 0."""
    return abs(as_tensor(x))


@operation(method=True)
def is_complex(input: TensorLike) -> bool:
    """Whether the dtype is complex."""
    return complex_numbers.is_complex(as_tensor(input))


@operation(method=True)
def isreal(input: TensorLike) -> Tensor:
    """Whether each element's imaginary part is 0."""
    return imag(input) == 0


@operation()
def view_as_real(input: TensorLike) -> Tensor:
    """A real tensor with one more axis, along which are each element's two parts. It is a copy."""
    if not is_complex(input):
        raise TypeError(f"view_as_real needs complex numbers, not {as_tensor(input)._tensor_type}")
    return stack([real(input), imag(input)], -1)


@operation(method=True)
def adjoint(x: TensorLike) -> Tensor:
    """The conjugate transpose of each matrix."""
    return conj(swapaxes(require_rank("adjoint", x, at_least=2), -1, -2))


@tensor_property("mH")
def _adjoints(self: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return adjoint(self)


@tensor_property("H")
def _adjoint(self: Tensor) -> Tensor:
    """The conjugate transpose of a matrix."""
    return adjoint(require_rank("`H`", self, 2))


@operator_class()
def ConjugateTranspose(x: TensorLike, perm: Sequence[int]) -> Tensor:
    """The conjugates, with the axes in the order `perm`."""
    return conj(transpose(x, perm))
