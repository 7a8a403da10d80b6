"""The stacks on which loops, branches and recursion save values for the backward pass.

A stack is a value: `push` gives a new one and leaves the old as it was. Only the gradient pass emits these,
and it differentiates them itself, since the gradient of a stack is a stack and not a tensor.

The last item of a stack's tuple is the running total of its bytes, which `core/saved.py` limits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from msnb.core import saved
from msnb.core.chains import Link
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait
from msnb.ir.graph import Const
from msnb.ir.types import BOOL, STACK
from msnb.primitives.containers.lists import add_lists
from msnb.primitives.elementwise import ADD

EMPTY = Const((), STACK)


ITEM_BYTES = 100
"""About what Python itself takes for an item of a stack, apart from its elements."""

Stack = Sequence[Any]

_STACKS = tuple, Link


def _bytes_of(item: Any) -> int:
    size: int = (item[-1] if item else 0) if type(item) in _STACKS else saved.bytes_in(item)
    return ITEM_BYTES + size


def _push(*entry: Any) -> Stack:
    stack: Stack = Link((*entry, sum(map(_bytes_of, entry))))
    return stack if stack[-1] <= saved.limit.max_saved_bytes else recounted(stack)


def recounted(stack: Stack) -> Stack:
    """The same stack with a true total, if that is within the limit. One weight may be in it many times."""
    count, waiting = saved.Count(), [stack]
    while waiting:
        if not (top := waiting.pop()):
            continue
        while top[0] and 0 < (own := top[-1] - top[0][-1]) < saved.SMALL:  # nothing here to look into
            count.bytes, top = count.bytes + own, top[0]
        for item in top[:-1]:
            count.bytes += ITEM_BYTES
            (waiting.append if type(item) in _STACKS else count.add)(item)
    recount: Stack = Link((*stack[:-1], count.as_running_total()))
    return recount


def _add_stacks(a: Stack, b: Stack) -> Stack:
    """Entry by entry. An empty stack is zero, and flags add up as `or`."""
    tops = []
    while a and b:
        pairs = zip(a[1:-1], b[1:-1])
        tops.append([_ADDERS.get(type(x), ADD.run)(x, y) for x, y in pairs])
        a, b = a[0], b[0]
    total = a or b
    for top in reversed(tops):
        total = _push(total, *top)
    return total


_ADDERS: dict[type, Callable[..., Any]] = {dict: add_lists, type(None): add_lists}
_ADDERS |= dict.fromkeys(_STACKS, _add_stacks)

PUSH = Op("push", Kind.STACK, lambda *_: STACK, _push, NO_GRADIENT, sees_tape=True, traits=Trait.PUSHES)
POP = Op(
    "pop",
    Kind.STACK,
    None,
    lambda stack: tuple(stack[:-1]),
    NO_GRADIENT,
    several=True,
    sees_tape=True,
    traits=Trait.POPS,
)
HAS_ITEMS = Op(
    "has_items", Kind.STACK, lambda stack: BOOL, bool, NO_GRADIENT, code="len({0}) > 0", sees_tape=True
)
ADD_STACKS = Op("add_stacks", Kind.STACK, lambda a, b: STACK, _add_stacks, NO_GRADIENT, sees_tape=True)
