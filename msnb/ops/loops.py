"""Loops as operators. Each is the Python loop that it stands for, and compiles as that loop would."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from msnb.core.recording import branches_on_tensors
from msnb.core.tensor import Integer
from msnb.ops.declaring import Gives, public
from msnb.primitives import Tensor


@public(Gives.OPERAND)
class WhileLoop:
    """`WhileLoop()(cond_func, loop_func, init_val)` applies `loop_func` for as long as `cond_func` holds."""

    @branches_on_tensors
    def __call__(
        self, cond_func: Callable[[Any], Any], loop_func: Callable[[Any], Any], init_val: Any
    ) -> Any:
        value = init_val
        while cond_func(value):
            value = loop_func(value)
        return value


@public(Gives.OPERAND)
class ForiLoop:
    """`ForiLoop()(lower, upper, loop_func, init_val)` applies `loop_func(i, value)` for each i of the range.

    Without `unroll`, or if a bound is a Tensor, a graph has the body once, and i is known only when it runs.
    """

    @branches_on_tensors
    def __call__(
        self, lower: Integer, upper: Integer, loop_func: Callable[[Any, Any], Any], init_val: Any,
        unroll: bool = True,
    ) -> Any:  # fmt: skip
        value, end = init_val, upper if unroll else Tensor(upper)
        for i in range(lower, end):
            value = loop_func(i, value)
        return value


@public(Gives.OPERAND)
class Scan:
    """`Scan()(loop_func, init, xs)` applies `loop_func(carry, x)`, which gives the next carry and an output.

    The result is the last carry and the list of outputs. With `xs` None, x is None, `length` times.
    A list has its length when it is compiled, so the loop is unrolled whatever `unroll` says.
    """

    @branches_on_tensors
    def __call__(
        self, loop_func: Callable[[Any, Any], Any], init: Any, xs: Sequence[Any] | Tensor | None,
        length: int | None = None, unroll: bool = True,
    ) -> tuple[Any, list[Any]]:  # fmt: skip
        if xs is None and length is None:
            raise ValueError("Scan needs `xs` or a `length`")
        if xs is not None and length is not None and length != len(xs):
            raise ValueError(f"`length` is {length}, but `xs` has {len(xs)} items")
        carry, outputs = init, []
        for x in [None] * (length or 0) if xs is None else xs:
            carry, output = loop_func(carry, x)
            outputs.append(output)
        return carry, outputs
