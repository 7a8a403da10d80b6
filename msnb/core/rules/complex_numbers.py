"""What a record means for complex numbers.

The gradient of a real loss by `z = a + bi` is `dL/da + i dL/db`, as in PyTorch and MindSpore: a step against
it goes downhill. A tangent is simply the change in `z`. So where a function has a complex derivative `f'`,
the tangent is multiplied by `f'`, as for real numbers, but the gradient by the conjugate of `f'`.

Each primitive is one of three sorts.

    Trait.HOLOMORPHIC   It has such a derivative. `gradients.by_rule` conjugates on both sides of its rule.
    Trait.COMPLEX       Its rules are right as they stand: it only moves or adds numbers, or like `abs` it has
                        no complex derivative, and its rules are written with the functions below.
    neither             It refuses complex operands.

On real tensors, the functions here add no node.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msnb.core.broadcasting import full
from msnb.core.errors import DtypeError
from msnb.core.registry import OPS
from msnb.core.row_tensor import RowTensor
from msnb.core.rules.traits import Kind, Trait
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import COMPLEX, TensorType

if TYPE_CHECKING:
    from msnb.core.record import Op

_ONLY_MOVE_DATA = Kind.SHAPE, Kind.INDEX, Kind.STATE, Kind.STACK, Kind.LIST, Kind.DEVICE
_ARE_PYTHONS = Kind.SCALAR, Kind.HOST


def implied(op: Op) -> Trait:
    """The sort that follows from the rest of a record, if one does."""
    if op.traits & (Trait.HOLOMORPHIC | Trait.COMPLEX):
        return Trait.NONE
    if op.linear or op.kind in (*_ONLY_MOVE_DATA, *_ARE_PYTHONS):
        return Trait.COMPLEX
    if op.traits & (Trait.IDENTITY | Trait.USERS_GRADIENT | Trait.RUNS_PYTHON):
        return Trait.COMPLEX
    return Trait.HOLOMORPHIC if op.linear_in_each else Trait.NONE


def refusing(name: str, type_rule: Callable[..., Any]) -> Callable[..., Any]:
    """The type rule of a primitive that is only for real numbers."""

    @functools.wraps(type_rule)
    def for_real_numbers(*operands: Any, **attrs: Any) -> Any:
        for index, operand in enumerate(operands):
            if is_complex_type(operand):
                raise DtypeError(
                    f"{name} is not defined for complex numbers, and was given {{{index}}}",
                    "Take their `real`, `imag` or `abs` first.",
                )
        return type_rule(*operands, **attrs)

    return for_real_numbers


def extra_work(op: Op, node: Node) -> int:
    """Times the cost for real numbers. A complex sum is two real ones, and a product about four."""
    if not node.inputs or not is_complex_type(node.inputs[0].type):
        return 1
    return 2 if op.linear else 4


def is_complex_type(type_: object) -> bool:
    """For what a type rule is given: a type, or a Python number."""
    if isinstance(type_, TensorType):
        return type_.dtype in dtypes.COMPLEX
    return type_ == COMPLEX or isinstance(type_, complex)


def is_complex(x: object) -> bool:
    """Whether it is a Tensor or a RowTensor of complex numbers."""
    if isinstance(x, Tensor):
        return x._tensor_type.dtype in dtypes.COMPLEX
    return isinstance(x, RowTensor) and dtypes.is_complex(x.dtype)


def _on_values(name: str, x: Any) -> Any:
    return x.with_values(OPS[name](x.values)) if isinstance(x, RowTensor) else OPS[name](x)


def conj(x: Any) -> Any:
    """It takes None too, for a gradient of zero."""
    return _on_values("conj", x) if is_complex(x) else x


def real(x: Any) -> Any:
    return _on_values("real", x) if is_complex(x) else x


def imag(x: Tensor) -> Any:
    return OPS["imag"](x) if is_complex(x) else full(x.shape, 0, x.dtype)


def squared_size(x: Tensor) -> Any:
    """`abs(x) ** 2`, which unlike `abs` is smooth at 0."""
    if not is_complex(x):
        return x * x
    a, b = real(x), imag(x)
    return a * a + b * b
