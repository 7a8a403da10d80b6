"""`jvp` and `vjp` as Cells."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msnb.compiler.transforms.jacobians import jvp, vjp
from msnb.nn.cell import Cell
from msnb.primitives import Tensor

__all__ = ["Jvp", "Vjp"]


class _OfFunction(Cell):
    def __init__(self, fn: Callable[..., object]) -> None:
        super().__init__()
        self.fn = fn


class Jvp(_OfFunction):
    """Called with the inputs of `fn` and then `v`, it gives the result and its derivative along `v`."""

    def construct(self, *args: Tensor | tuple[Tensor, ...]) -> Any:
        return jvp(self.fn, args[:-1], args[-1])


class Vjp(_OfFunction):
    """Called with the inputs of `fn` and then the result's gradient, it gives the result and theirs."""

    def construct(self, *args: Tensor | tuple[Tensor, ...]) -> Any:
        result, pullback = vjp(self.fn, *args[:-1])
        gradients = pullback(args[-1])
        return result, gradients[0] if len(gradients) == 1 else gradients
