"""Reverse mode on a tape, as PyNative mode and the evaluator use it.

Each differentiated value is in one of autograd's Boxes, which points to the node that made it. The walk
back along those nodes is ours, because autograd's own refuses integers and makes rows dense.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

import numpy as np
from autograd.core import VJPNode
from autograd.tracer import new_box

from msnb.core import chains, gradients, modes, saved, storage
from msnb.core.data import quiet, type_of
from msnb.core.dispatch import wrap_data
from msnb.core.modes import Attrs
from msnb.core.operands import Operand
from msnb.core.storage import Patch
from msnb.core.tape.levels import Level, release
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.graph import tick
from msnb.ir.types import TensorType

if TYPE_CHECKING:
    from msnb.core.record import Op
    from msnb.core.tape.replay import Replayer


CALL_BYTES = 700
"""About what Python itself takes for a call on the tape, apart from the elements of its arrays."""


SMALL = 4096
"""Elements. Up to here, making a whole gradient takes less time than keeping track of a patch."""

_ARRAY = np.ndarray


class Root(VJPNode):  # type: ignore[misc]
    """The node of a value that a gradient is asked for."""

    __slots__ = ()
    parents = ()
    __init__ = object.__init__


class Maker(VJPNode):  # type: ignore[misc]
    """The node of a value that was made from others."""

    __slots__ = ("parents", "order")
    parents: Sequence[VJPNode]
    order: int  # larger than that of each parent

    if chains.NEED_CARE:

        def __del__(self) -> None:
            parents, self.parents = [getattr(self, "parents", ())], ()
            chains.let_go(parents)

    def send_back(self, totals: Totals) -> None:
        """Take this node's gradient, which is now whole, and add to those of its parents."""
        g = as_operand(totals.pop(self))
        # Patches come last: by then the parts that were cut from `g` have been copied, and let go of it.
        parts = sorted(zip(self.parents, self.vjp(g)), key=lambda pair: isinstance(pair[1], Patch))
        while parts:
            totals.add(*parts.pop(0))


class Part(Maker):
    """One of several results. The gradient of what made them is a dict, by their places."""

    __slots__ = ("place",)

    def __init__(self, whole: Maker, place: int) -> None:
        self.parents, self.order, self.place = (whole,), tick(), place

    def send_back(self, totals: Totals) -> None:
        totals.add(self.parents[0], {self.place: totals.pop(self)})


class Saving(Maker):
    """A node that holds data for the backward pass."""

    __slots__ = ("__weakref__",)

    def saved(self) -> Sequence[Any]:
        raise NotImplementedError

    def primitives(self) -> Iterable[Op]:
        """Those whose gradient rules it will use."""
        raise NotImplementedError

    def forget(self) -> None:
        raise NotImplementedError


def freed_error() -> RuntimeError:
    return RuntimeError("this gradient cannot be taken: an error has freed the values that it needs")


class Call(Saving):
    """The node for a call of a primitive, with what its rule needs."""

    __slots__ = ("op", "wanted", "out", "operands", "attrs")

    def __init__(
        self,
        parents: Sequence[VJPNode],
        op: Op,
        wanted: list[int],
        out: Any,
        operands: list[Any],
        attrs: Attrs,
    ) -> None:
        if op.linear:  # its rule needs only types, so the arrays can be freed
            out, operands = type_of(out), [*map(_type_alone, operands[: op.linear]), *operands[op.linear :]]
        self.parents, self.op, self.wanted, self.attrs = parents, op, wanted, attrs
        self.out, self.operands, self.order = out, operands, tick()

    def saved(self) -> tuple[Any, ...]:
        return (*self.out, *self.operands) if type(self.out) is tuple else (self.out, *self.operands)

    def primitives(self) -> Iterable[Op]:
        return (self.op,)

    def forget(self) -> None:
        self.out, self.operands = None, []

    def vjp(self, g: Any) -> list[Any]:
        if not self.operands:
            raise freed_error()
        if self.op.several:
            g, out = [g.get(index) for index in range(len(self.out))], tuple(map(wrap_data, self.out))
        else:
            out = wrap_data(self.out)
        return by_rule(self.op, self.wanted, g, out, [*map(wrap_data, self.operands)], self.attrs)


def by_rule(
    op: Op, wanted: Sequence[int], g: Any, out: Any, operands: Sequence[Any], attrs: Attrs
) -> list[Any]:
    """The gradients of the `wanted` operands. One is a Patch only for a small part of a large operand."""
    return [
        storage.computed(part) if isinstance(part, Patch) and _is_cheap(part, operands[position]) else part
        for position, part in zip(wanted, gradients.by_rule(op, wanted, g, out, operands, attrs))
    ]


def _is_cheap(patch: Patch, whole: Tensor) -> bool:
    return bool(whole.size <= max(SMALL, 4 * getattr(patch.operands[0], "size", 1)))


class Tape(Level):
    """A Box's node is where the value came from, and leads back to the roots."""

    def __init__(self) -> None:
        super().__init__()
        self.takes_shortcuts = type(self.below) is modes.Run
        self.replayer: Replayer | None = None  # it takes over, once `recompute` has been used
        self._calls: list[weakref.ref[Saving]] = []  # weakly: what nothing leads back to is freed at once
        self._bytes = 0  # a running total, as saved.py explains
        self._counted = 0  # how many calls the last proper count found

    def compute(self, op: Op, data: Sequence[Any], attrs: Attrs) -> Any:
        if op.sees_tape:
            return self.below.compute(op, data, attrs)
        inner, wanted, parents = self.opened_boxes(data)
        if self.replayer is not None:
            return self.replayer.compute(op, inner, wanted, parents, attrs)
        out = self.below.compute(op, inner, attrs)
        if not wanted or op.gradient is None:
            return out
        return self.results_of(Call(parents, op, wanted, out, inner, attrs), out)

    def results_of(self, call: Call, out: Any) -> Any:
        self.count(call)
        if not call.op.several:
            return new_box(out, self.level, call)
        return tuple(new_box(each, self.level, Part(call, index)) for index, each in enumerate(out))

    def count(self, node: Saving, size: int = 0) -> None:
        """Add what a new node has saved to the total, which has a limit. Its `size` may be known already."""
        self._calls.append(weakref.ref(node))
        self._bytes += size or CALL_BYTES + sum(map(saved.bytes_in, node.saved()))
        # A count goes over every call, so the next one waits until there are an eighth more.
        if self._bytes > saved.limit.max_saved_bytes and len(self._calls) > self._counted * 9 / 8:
            self._recount()

    def _live_calls(self) -> list[Saving]:
        return [call for reference in self._calls if (call := reference()) is not None]

    def has_used(self, operand: Operand) -> bool:
        """Whether a call that is still on the tape has taken this operand."""
        node = self.node_of(operand)
        return node is not None and any(node in call.parents for call in self._live_calls())

    def primitives(self) -> set[Op]:
        """Those whose gradient rules a backward pass may use."""
        return {op for call in self._live_calls() for op in call.primitives()}

    def _recount(self) -> None:
        count, self._calls = saved.Count(), [*map(weakref.ref, self._live_calls())]
        for call in self._live_calls():
            count.bytes += CALL_BYTES
            for each in call.saved():
                count.add(each)
        if count.bytes > saved.limit.max_saved_bytes:
            self.abandon()
        self._bytes, self._counted = count.as_running_total(), len(self._calls)

    def abandon(self) -> None:
        """Free what has been saved. The variables in a traceback's frames would keep it all alive."""
        for call in self._live_calls():
            call.forget()
            call.parents = [Root()]
        self._calls, self._bytes, self._counted = [], 0, 0
        saved.give_memory_back()

    def opened(self) -> contextlib.AbstractContextManager[None]:
        return _Opened(self)

    def watch(self, operand: Operand) -> tuple[Operand, VJPNode]:
        """A copy of a Tensor or a RowTensor that is on this tape, and the node at which its gradient ends."""
        root = Root()
        return self.boxed(operand, root), root

    def watch_parameter(self, parameter: object) -> VJPNode:
        """Every read of a Parameter leads back to one root, so its gradient is the sum over its reads."""
        return self.parameter_nodes.setdefault(id(parameter), Root())

    @contextlib.contextmanager
    def watching_in_place(self, tensors: Sequence[Tensor]) -> Iterator[None]:
        """Open the tape, with these very objects on it."""
        for tensor in tensors:
            tensor._data = self.watch(tensor)[0]._data
        try:
            with self.opened():
                yield
        finally:
            for tensor in tensors:
                release(tensor)


class _Opened(modes.entered):
    """Not a generator: one that Ctrl-C has left suspended would change the mode whenever it is freed."""

    mode: Tape

    def __exit__(self, *error: object) -> None:
        super().__exit__()
        self.mode.replayer = None  # the two hold each other
        if error[0] is not None:  # nothing will go back over it
            self.mode.abandon()


def _type_alone(data: Any) -> Any:
    return type_ if isinstance(type_ := type_of(data), TensorType) else data


class Totals:
    """The gradients gathered so far. One that is on no tape is held as a bare array."""

    def __init__(self) -> None:
        self.sums: dict[VJPNode, Any] = {}
        self.waiting: dict[VJPNode, list[Patch]] = defaultdict(list)  # for a sum to be added to
        self.queue: list[tuple[int, Maker]] = []  # a heap of the nodes that have some, with the latest on top

    def add(self, node: VJPNode, part: Any) -> None:
        if part is None:
            return
        if node not in self.sums:
            if node.parents:
                heappush(self.queue, (-node.order, node))
            if type(part) is _ARRAY:
                self.sums[node] = part
                return
            self.sums[node] = None
        if type(part) is not _ARRAY:
            if isinstance(part, Patch) and part.start is None:
                self.waiting[node].append(part)
                part = None
            else:
                part = _own(_patched(part.start, part) if isinstance(part, Patch) else part)
        self.sums[node] = part if self.sums[node] is None else _sum(self.sums[node], part)
        if self.waiting and node in self.waiting and self.sums[node] is not None:
            del part
            self._apply_patches(node)

    def pop(self, node: VJPNode) -> Any:
        if self.waiting and node in self.waiting:
            self.sums[node] = self.waiting[node][0].zeros()
            self._apply_patches(node)
        return self.sums.pop(node)

    def _apply_patches(self, node: VJPNode) -> None:
        total = gradients.dense(as_operand(self.sums.pop(node)))
        self.sums[node] = _own(functools.reduce(_patched, self.waiting.pop(node), total))


def as_operand(total: Any) -> Any:
    if type(total) is dict:
        return {place: as_operand(part) for place, part in total.items()}
    return Tensor._of(total) if type(total) is _ARRAY else total


def _own(part: Any) -> Any:
    """A patch may change a total in place, so no two are the same Tensor."""
    if not isinstance(part, Tensor):
        return part
    data = storage.compacted(part._contents())
    return data if type(data) is _ARRAY else Tensor._of(data)


def _patched(total: Any, patch: Patch) -> Any:
    if patch.start is None and not dtypes.holds(total.dtype.dtype, patch.operands[0].dtype.dtype):
        return total + storage.computed(patch)  # an integer's gradient becomes a float here
    total._become(dataclasses.replace(patch, start=total))
    return total


def _sum(a: Any, b: Any) -> Any:
    if type(a) is _ARRAY and type(b) is _ARRAY and a.dtype is b.dtype:
        return quiet().run(np.add, a, b, out=...)
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, dict):
        a.update({index: _sum(a.get(index), part) for index, part in b.items()})
        return a
    return _own(gradients.add_gradients(as_operand(a), as_operand(b)))


def backpropagate(seeds: Sequence[tuple[VJPNode, Any]]) -> dict[VJPNode, Any]:
    """The gradient at each root that the seeds reach. It goes back over the nodes from the last one made."""
    totals = Totals()
    for node, seed in seeds:
        totals.add(node, seed)
    while totals.queue:
        heappop(totals.queue)[1].send_back(totals)
    for root in list(totals.waiting):
        totals.sums[root] = totals.pop(root)
    return as_operand(totals.sums)  # type: ignore[no-any-return]
