"""Storage and views.

A Tensor that is no view is a *base*, and is its own storage: it holds an array, a tape's Box around one, or
a graph's Value. A view holds its base and the steps that lead from there, such as `[0]` and then `.T`.

    reading a view      gives what it last gave, or takes the steps again if the base has been written since
    writing a view      takes the steps backwards, which makes a new value for the base

Both are made of ordinary primitives, so they mean the same eagerly, on a tape and in a graph, and the IR
needs no aliases. An array is changed in place only if nothing but its Tensor holds it. So a value that a
gradient or a graph needs is never harmed.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from autograd.tracer import Box

from msnb.core import modes, subscripts
from msnb.core.chains import Link
from msnb.core.data import Array, unboxed
from msnb.core.modes import Attrs
from msnb.core.operands import Operand
from msnb.ir.dtypes import DType

if TYPE_CHECKING:
    from msnb.core.record import Op
    from msnb.core.tensor import Tensor

computing_in: ContextVar[DType | None] = ContextVar("computing in", default=None)
"""Inside a Cell that `to_float` was called on: the float type that weights are cast to when read."""

CONTENTS = "_data"
CONTENTS_CODE = "{0}." + CONTENTS
"""What a base holds, as an attribute and as an expression for generated code."""


@dataclass(slots=True)
class Step:
    """A call of a primitive that has the `view` trait, but for its first operand."""

    op: Op
    operands: tuple[Any, ...]
    attrs: dict[str, Any]

    def taken_from(self, whole: Tensor) -> Tensor:
        part: Tensor = self.op.call((whole, *self.operands), self.attrs)
        return part

    def undone(self, whole: Tensor, part: Tensor) -> Tensor | Patch:
        """What `whole` becomes if what this step takes from it becomes `part`."""
        assert self.op.view is not None
        return self.op.view(whole, part, *self.operands, **self.attrs)


Route = tuple["Route", Step] | None
"""The steps so far and the last one. Views share these, so making one costs the same however deep it is."""


@dataclass(slots=True)
class View:
    base: Tensor
    route: Route
    stamp: object = None  # the base's, when the Tensor's data was taken from it

    @property
    def steps(self) -> list[Step]:
        steps, route = [], self.route
        while route:
            route, step = route
            steps.append(step)
        return steps[::-1]


@dataclass(slots=True)
class Doubt:
    """A compiled call's result may be a part of another tensor, and its graph could not tell."""

    part: weakref.ref[Tensor]
    wholes: list[weakref.ref[Tensor]]
    message: str

    def require_apart(self) -> None:
        """Before a write to one of them."""
        if any(may_be_part_of(self.part(), whole()) for whole in self.wholes):
            raise ValueError(self.message)


def may_be_part_of(part: Tensor | None, whole: Tensor | None) -> bool:
    """A part would have no element that the whole lacks."""
    own, all_ = (unboxed(getattr(each, "_data", None)) for each in (part, whole))
    return isinstance(own, np.ndarray) and isinstance(all_, np.ndarray) and bool(np.isin(own, all_).all())


def doubt(part: Tensor, wholes: Sequence[Tensor], message: str) -> None:
    shared = Doubt(weakref.ref(part), [*map(weakref.ref, wholes)], message)
    for each in part, *wholes:
        each._origin = each._origin if isinstance(each._origin, View) else shared


@dataclass(frozen=True, slots=True)
class Patch:
    """`op(start, *operands, **attrs)`, not yet computed, for an `op` that changes a part of `start`.

    Whoever owns `start` can then make the change in place, at the cost of the part and not of the whole.
    """

    start: Tensor | None  # None for a tensor of zeros, which may never have to be made
    op: Op
    operands: tuple[Any, ...]
    attrs: Attrs
    zeros: Any = None  # makes that tensor


def computed(value: Any) -> Any:
    """The Tensor that a Patch stands for. Anything else stays as it is."""
    if not isinstance(value, Patch):
        return value
    return value.op(value.zeros() if value.start is None else value.start, *value.operands, **value.attrs)


# Making views


def view(x: Tensor, op: Op, *operands: Any, **attrs: Any) -> Tensor:
    """`op(x, *operands, **attrs)`, as a view of `x`."""
    step = Step(op, operands, attrs)
    base, route = (x, None) if (known := x._view) is None else (known.base, known.route)
    if computing_in.get() is None:
        result = step.taken_from(x)
    else:
        with as_stored():
            result = step.taken_from(x)
    if base._version:  # more writes may follow, which could not be in place while this held the array
        result._data = compacted(result._data)
    result._view = View(base, Link((route, step)), base._stamp())
    return result


def element(x: Tensor, op: Op, *operands: Any, **attrs: Any) -> Tensor:
    """One element of `x`. A write through it reaches `x`, but it keeps its value when `x` is written.

    So `a[0], a[1] = a[1], a[0]` swaps, and `a[0].add_(1)` adds, both as in MindSpore.
    """
    result: Tensor = op(x, *operands, **attrs)
    result._origin = View(base_of(x), (_route_to(x), Step(op, operands, attrs)))
    return result


def _route_to(tensor: Tensor) -> Route:
    return None if tensor._view is None else tensor._view.route


def link(tensor: Tensor, whole: Tensor, steps: Iterable[Step]) -> Tensor:
    """Make a tensor, which holds what these steps take from `whole`, a view of it."""
    base, route = base_of(whole), _route_to(whole)
    for step in steps:
        route = Link((route, step))
    tensor._view = View(base, route, base._stamp())
    return tensor


def unread_view(like: Tensor, base: Tensor, steps: Iterable[Step]) -> Tensor:
    """A view with the type of `like`, whose steps are taken when it is first used."""
    made = link(like._of(like._tensor_type), base, steps)
    assert made._view is not None
    made._view.stamp = None
    return made


def detached(tensor: Tensor) -> Tensor:
    """For a result that was computed by indexing, but must not act as a view."""
    return tensor if tensor._view is None and tensor._origin is None else tensor._of(tensor._read()._data)


def is_view(thing: object) -> TypeGuard[Tensor]:
    return isinstance(thing, Operand) and thing._view is not None


def base_of(tensor: Tensor) -> Tensor:
    return tensor if tensor._view is None else tensor._view.base


def picked_from(thing: object) -> Tensor | None:
    """For one element of a tensor: the base that a write through it reaches."""
    return thing._origin.base if isinstance(thing, Operand) and isinstance(thing._origin, View) else None


def element_as_view(element: Tensor) -> Tensor:
    """A view that leads to where an element came from. It is for finding the way, and not for reading."""
    made = element._of(element._data)
    assert isinstance(element._origin, View)
    made._view = element._origin
    return made


def view_to_element(tensor: Tensor) -> None:
    """From now on a view of one element keeps its value, as one that `element` made does."""
    tensor._origin, tensor._view = tensor._view, None


def steps_of(tensor: Tensor) -> list[Step]:
    return [] if tensor._view is None else tensor._view.steps


Way = tuple[tuple["Op", tuple[tuple[str, Any], ...]], ...]
"""Steps without their operands: each one's primitive and attributes. `x[0]` and `x[i]` go the same way."""


def way_to(tensor: Tensor) -> tuple[Way, tuple[tuple[Any, ...], ...]]:
    """The way from a tensor's base to it, and the operands of each step."""
    way, operands = [], []
    for step in steps_of(tensor):
        attrs, given = dict(step.attrs), step.operands
        if "key" in attrs:
            attrs["key"], given = subscripts.with_integers_as_operands(attrs["key"], given)
        way.append((step.op, tuple(attrs.items())))
        operands.append(given)
    return tuple(way), tuple(operands)


def steps_on(way: Way, operands: Sequence[Sequence[Any]]) -> Iterator[Step]:
    for (op, items), given in zip(way, operands, strict=True):
        attrs = dict(items)
        if "key" in attrs:
            attrs["key"], given = subscripts.encode(
                subscripts.decode(attrs["key"], given), lambda index: index
            )
        yield Step(op, tuple(given), attrs)


# Reading and writing them


@contextlib.contextmanager
def as_stored() -> Iterator[None]:
    """Meanwhile a Parameter is read in its own dtype, so that writing a part does not round the rest."""
    token = computing_in.set(None)
    try:
        yield
    finally:
        computing_in.reset(token)


def is_current(tensor: Tensor) -> bool:
    return tensor._view is None or tensor._view.stamp == tensor._view.base._stamp()


def current(tensor: Tensor) -> Tensor:
    """A Tensor whose data is what the view shows now."""
    view = tensor._view
    if view is None or view.stamp == (stamp := view.base._stamp()):
        return tensor
    with as_stored():
        part = view.base._read()
        for step in view.steps:
            part = step.taken_from(part)
    if modes.top().recorder is not None:  # these nodes may be in a branch, which later uses are outside
        return part
    tensor._data, view.stamp = compacted(part._data) if view.base._version else part._data, stamp
    return tensor


def write_through(view: View, value: Tensor | Patch) -> None:
    with as_stored():
        steps, wholes = view.steps, [view.base]
        for step in steps[:-1]:
            wholes.append(step.taken_from(wholes[-1]))
        for step in reversed(steps):
            value = step.undone(wholes.pop(), computed(value))
        view.base._become(value)


def overlap(a: Tensor, b: Tensor) -> bool:
    """Whether two views of one base may have an element in common."""
    shape: Any = base_of(a)._tensor_type.shape
    if None in shape:
        return True
    whole = np.empty(shape, bool)  # it is never touched, so it takes no memory
    return np.shares_memory(_region(whole, a), _region(whole, b))


def _region(array: Array, tensor: Tensor) -> Array:
    """A part of the array that has all of the view: that of the steps known before a graph runs."""
    for step in steps_of(tensor):
        if step.operands or "key" not in step.attrs:
            break
        subscript = subscripts.decode(step.attrs["key"], ())
        array = array[subscript if ... in subscript else (*subscript, ...)]  # never a scalar
    return array


# Changing arrays in place


def holds_alone(tensor: Tensor) -> bool:
    """Whether nothing else can see a base's array.

    A copy, a view, a tape, a stack, a guard or a graph may hold it, or hold a NumPy view of it. Python counts
    all of those for us: with no other holder, the count is the holder's own and that of `getrefcount`.
    """
    if sys.getrefcount(tensor._data) > 2:
        return False
    data = tensor._data
    while isinstance(data, Box):
        if sys.getrefcount(data._value) > 2:
            return False
        data = data._value
    return type(data) is np.ndarray and (flags := data.flags).owndata and flags.writeable


def compacted(data: Any) -> Any:
    """The same data, but no longer as a window on a larger array, which it would keep from being reused."""
    if isinstance(data, Box):
        inner = compacted(data._value)
        return data if inner is data._value else type(data)(inner, data._trace, data._node)
    is_window = type(data) is np.ndarray and type(data.base) is np.ndarray and data.size < data.base.size
    return data.copy() if is_window else data


# For the front end, which has to undo writes and to know what a tensor held on each path


def snapshot(tensor: Tensor) -> Any:
    """What the tensor's base holds. Any write changes it to another object."""
    return base_of(tensor)._data


def has_been_written(tensor: Tensor) -> bool:
    """On any path, even one that has been undone."""
    return base_of(tensor)._version > 0


def restore(tensor: Tensor, held: Any) -> None:
    base_of(tensor)._data = held


def as_it_was(tensor: Tensor, held: Any) -> Tensor:
    """What the tensor was when `held` was the snapshot of its base."""
    base = tensor._of(held)
    if tensor._view is None:
        return base
    earlier, base._version = tensor._of(tensor._data), tensor._view.base._version
    earlier._view = View(base, tensor._view.route, tensor._view.stamp)
    return earlier


def rename(tensor: Tensor, same: Tensor) -> None:
    """From now on a tensor is `same`, which has the same elements. A view's base is not written."""
    if tensor._view is None:
        tensor._hold(same)
    else:
        current(tensor)._data = same._contents()


def set_apart(tensor: Tensor) -> None:
    """Give a tensor an array object of its own, so that it can be told from its copies by that."""
    tensor._data = unboxed(tensor._data).view()
