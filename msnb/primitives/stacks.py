"""The stacks on which loops, branches and recursion save values for the backward pass.

A stack is a value: `push` gives a new one and leaves the old as it was. Only the gradient pass emits these,
and it differentiates them itself, since the gradient of a stack is a stack and not a tensor.
"""

from __future__ import annotations

from typing import Any

from msnb.core.record import NO_GRADIENT, Kind, Op
from msnb.ir.graph import Const
from msnb.ir.types import BOOL, STACK
from msnb.primitives.elementwise import ADD

EMPTY = Const((), STACK)


def _add_stacks(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    """Entry by entry. An empty stack is zero, and flags add up as `or`."""
    tops = []
    while a and b:
        tops.append(
            [_add_stacks(x, y) if isinstance(x, tuple) else ADD.run(x, y) for x, y in zip(a[1:], b[1:])]
        )
        a, b = a[0], b[0]
    total = a or b
    for top in reversed(tops):
        total = (total, *top)
    return total


PUSH = Op(
    "push", Kind.STACK, lambda *_: STACK, lambda *entry: entry, NO_GRADIENT, code="({all},)", sees_tape=True
)
POP = Op("pop", Kind.STACK, None, lambda stack: stack, NO_GRADIENT, code="{0}", several=True, sees_tape=True)
HAS_ITEMS = Op(
    "has_items", Kind.STACK, lambda stack: BOOL, bool, NO_GRADIENT, code="bool({0})", sees_tape=True
)
ADD_STACKS = Op("add_stacks", Kind.STACK, lambda a, b: STACK, _add_stacks, NO_GRADIENT, sees_tape=True)
