"""The record of a primitive: all that the compiler knows about one operation."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msnb.core import dispatch, promotion, tape
from msnb.core.data import unboxed
from msnb.core.errors import OperandError
from msnb.core.operands import Operand
from msnb.core.registry import OPS
from msnb.core.row_tensor import RowTensor
from msnb.ir.signatures import SIGNATURES, Effect, Signature
from msnb.ir.types import RefType

Gradient = Callable[..., Sequence[Any]]
"""`rule(wanted, g, out, *operands, **attrs)` gives the gradients of the operands at the `wanted` positions.

`g` is the gradient of the result `out`. A rule is written in primitives, so it can itself be differentiated.
It may give None for zero. Broadcasting and promotion are undone for it.
"""


class Kind(enum.Enum):
    """How an operation's result depends on its operands. Passes that treat many alike go by this."""

    ELEMENTWISE = enum.auto()  # with broadcasting
    REDUCTION = enum.auto()  # over `attrs["axes"]`
    ALONG_AXIS = enum.auto()  # keeps the shape, and mixes elements only along `attrs["axis"]`
    CONTRACTION = enum.auto()
    SHAPE = enum.auto()  # rearranges or repeats elements
    INDEX = enum.auto()
    SCALAR = enum.auto()  # on Python numbers
    STATE = enum.auto()  # reads or writes a Parameter
    HOST = enum.auto()  # runs Python
    STACK = enum.auto()
    OTHER = enum.auto()


@dataclass(eq=False)
class Op:
    """Making one registers it. Call it with Tensors, and with its attributes as keywords."""

    name: str
    kind: Kind
    type_rule: Callable[..., Any] | None  # from the operands' types; None if each node declares its own
    kernel: Callable[..., Any]  # from NumPy arrays, which it must not change
    gradient: Gradient | None = None  # None: the result does not change smoothly with the operands
    effect: Effect = Effect.NONE
    prepare: Callable[..., Sequence[Any]] = promotion.first_as_tensor
    code: str | None = None  # an expression for generated code, if there is a plainer one than a call
    refs: int = 0  # this many leading operands are Parameters, which are not read
    several: bool = False  # the kernel gives a tuple of results
    sees_tape: bool = False  # the kernel only moves data about, so Boxes can pass through it
    keeps_rows: bool = False  # the gradient rule can take a RowTensor for `g`
    run: Callable[..., Any] = field(init=False)  # the kernel, on autograd's tape

    def __post_init__(self) -> None:
        self.run = self._on_tape()
        OPS[self.name] = self
        SIGNATURES[self.name] = Signature(self.type_rule, self.effect)

    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        return dispatch.apply(self, operands, attrs)

    def check(self, *operands: Any, **attrs: Any) -> Any:
        """The type of the result, or the error that these operands deserve."""
        assert self.type_rule is not None
        types = [
            self._type_of(i, each) if isinstance(each, Operand) else each for i, each in enumerate(operands)
        ]
        try:
            return self.type_rule(*types, **attrs)
        except OperandError as error:
            raise dispatch.blame(error, operands) from None

    def _type_of(self, position: int, operand: Any) -> Any:
        type_ = operand._type
        return type_.tensor if isinstance(type_, RefType) and position >= self.refs else type_

    def backward(
        self, wanted: Sequence[int], g: Any, out: Any, operands: Sequence[Any], attrs: Mapping[str, Any]
    ) -> list[Any]:
        """Apply the gradient rule. The tape and the gradient pass both come through here."""
        from msnb.core.gradients import conformed, dense, zero_gradient

        assert self.gradient is not None
        if self.several:
            g = tuple(zero_gradient(result) if part is None else dense(part) for part, result in zip(g, out))
        elif isinstance(g, RowTensor) and not self.keeps_rows:
            g = g.to_dense()
        gradients = self.gradient(wanted, g, out, *operands, **attrs)
        return [conformed(gradient, operands[i]) for i, gradient in zip(wanted, gradients, strict=True)]

    def _on_tape(self) -> Callable[..., Any]:
        if self.sees_tape:
            return self.kernel
        if self.gradient is None:
            return lambda *data, **attrs: self._compute(*map(unboxed, data), **attrs)
        taped = tape.register(self._compute, self._backward_on_data)
        if not self.several:
            return taped

        def run_and_split(*data: Any, **attrs: Any) -> tuple[Any, ...]:
            results = taped(*data, **attrs)
            return tuple(tape.pick(results, index) for index in range(len(unboxed(results))))

        return run_and_split

    def _compute(self, *data: Any, **attrs: Any) -> Any:
        result = self.kernel(*data, **attrs)
        return tape.Several(map(_as_array, result)) if self.several else _as_array(result)

    def _backward_on_data(self, wanted: Any, g: Any, out: Any, data: Any, attrs: Any) -> list[Any]:
        if self.several:
            out = tuple(dispatch.wrap_data(tape.pick(out, index)) for index in range(len(unboxed(out))))
            g = [g.get(index) for index in range(len(out))]
        else:
            out = dispatch.wrap_data(out)
        return self.backward(wanted, g, out, [dispatch.wrap_data(each) for each in data], attrs)


def _as_array(result: Any) -> Any:
    """NumPy gives scalars for 0-d results, and autograd has no Box for the integer ones."""
    return np.asarray(result) if isinstance(result, np.generic) else result


def each(*rules: Callable[..., Any] | None) -> Gradient:
    """A gradient from one `rule(g, out, *operands, **attrs)` for each leading operand."""

    def gradient(wanted: Sequence[int], *args: Any, **attrs: Any) -> list[Any]:
        chosen = [rules[index] if index < len(rules) else None for index in wanted]
        return [None if rule is None else rule(*args, **attrs) for rule in chosen]

    return gradient
