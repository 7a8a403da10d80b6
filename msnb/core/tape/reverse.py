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
from typing import TYPE_CHECKING, Any

import numpy as np
from autograd.core import VJPNode
from autograd.tracer import new_box
from autograd.util import toposort

from msnb.core import gradients, modes, saved, storage
from msnb.core.data import type_of
from msnb.core.dispatch import wrap_data
from msnb.core.modes import Attrs
from msnb.core.operands import Operand
from msnb.core.storage import Patch
from msnb.core.tape.levels import Level, release
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.types import TensorType

if TYPE_CHECKING:
    from msnb.core.record import Op
    from msnb.core.tape.replay import Replayer


CALL_BYTES = 700
"""About what Python itself takes for a call on the tape, apart from the elements of its arrays."""


class Saving(VJPNode):  # type: ignore[misc]
    """A node that holds data for the backward pass."""

    __slots__ = ("parents", "__weakref__")
    parents: list[VJPNode]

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
        self, parents: list[VJPNode], op: Op, wanted: list[int], out: Any, operands: list[Any], attrs: Attrs
    ) -> None:
        if op.linear:  # its rule needs only types, so the arrays can be freed
            out, operands = type_of(out), [*map(_type_alone, operands[: op.linear]), *operands[op.linear :]]
        self.parents, self.op, self.wanted, self.attrs = parents, op, wanted, attrs
        self.out, self.operands = out, operands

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
        return gradients.by_rule(self.op, self.wanted, g, out, [*map(wrap_data, self.operands)], self.attrs)


class Tape(Level):
    """A Box's node is where the value came from, and leads back to the roots."""

    def __init__(self) -> None:
        super().__init__()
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
        return tuple(
            new_box(each, self.level, _node([call], functools.partial(_as_part, index)))
            for index, each in enumerate(out)
        )

    def count(self, node: Saving) -> None:
        """Add what a new node has saved to the total, which has a limit."""
        self._calls.append(weakref.ref(node))
        size = CALL_BYTES
        for each in node.saved():
            size += (
                each.nbytes
                if type(each) is np.ndarray
                else 0
                if type(each) is TensorType
                else saved.bytes_in(each)
            )
        self._bytes += size
        # A count goes over every call, so the next one waits until there are an eighth more.
        if self._bytes > saved.limit.max_saved_bytes and len(self._calls) > self._counted * 9 / 8:
            self._recount()

    def _live_calls(self) -> list[Saving]:
        return [call for reference in self._calls if (call := reference()) is not None]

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
            call.parents = [VJPNode.new_root()]
        self._calls, self._bytes, self._counted = [], 0, 0
        saved.give_memory_back()

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """After an error or an interrupt, nothing will go back over it."""
        try:
            with modes.entered(self):
                yield
        except BaseException:
            self.abandon()
            raise
        finally:
            self.replayer = None  # the two hold each other

    def watch(self, operand: Operand) -> tuple[Operand, VJPNode]:
        """A copy of a Tensor or a RowTensor that is on this tape, and the node at which its gradient ends."""
        root = VJPNode.new_root()
        return self.boxed(operand, root), root

    def watch_parameter(self, parameter: object) -> VJPNode:
        """Every read of a Parameter leads back to one root, so its gradient is the sum over its reads."""
        return self.parameter_nodes.setdefault(id(parameter), VJPNode.new_root())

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


def _node(parents: Sequence[VJPNode], backward: Any) -> VJPNode:
    node = VJPNode.new_root()
    node.parents, node.vjp = parents, backward
    return node


def _type_alone(data: Any) -> Any:
    return type_ if isinstance(type_ := type_of(data), TensorType) else data


def _as_part(index: int, g: Any) -> list[Any]:
    """The gradient of a primitive that has several results is a dict, by position."""
    return [{index: g}]


class _Totals:
    """The gradients gathered so far. Each is an object of its own, which a patch may change in place."""

    def __init__(self) -> None:
        self.sums: dict[VJPNode, Any] = {}
        self.waiting: dict[VJPNode, list[Patch]] = defaultdict(list)  # for a sum to be added to

    def add(self, node: VJPNode, part: Any) -> None:
        if isinstance(part, Patch) and part.start is None:
            self.waiting[node].append(part)
        elif part is not None:
            part = _patched(part.start, part) if isinstance(part, Patch) else _own(part)
            self.sums[node] = _sum(self.sums.get(node), part)
        if node in self.waiting and node in self.sums:
            self._apply_patches(node)

    def pop(self, node: VJPNode) -> Any:
        if node in self.waiting:
            self.sums[node] = self.waiting[node][0].zeros()
            self._apply_patches(node)
        return self.sums.pop(node, None)

    def _apply_patches(self, node: VJPNode) -> None:
        self.sums[node] = functools.reduce(_patched, self.waiting.pop(node), gradients.dense(self.sums[node]))


def _own(part: Any) -> Any:
    if isinstance(part, Tensor):
        return Tensor._of(storage.compacted(part._contents()))
    return part


def _patched(total: Any, patch: Patch) -> Any:
    if patch.start is None and not dtypes.holds(total.dtype.dtype, patch.operands[0].dtype.dtype):
        return total + storage.computed(patch)  # an integer's gradient becomes a float here
    total._become(dataclasses.replace(patch, start=total))
    return total


def _sum(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, dict):
        a.update({index: _sum(a.get(index), part) for index, part in b.items()})
        return a
    return gradients.add_gradients(a, b)


def backpropagate(seeds: Sequence[tuple[VJPNode, Any]]) -> dict[VJPNode, Any]:
    """The gradient at each root that the seeds reach."""
    end = _node([node for node, _ in seeds], lambda _: [gradient for _, gradient in seeds])
    totals, at_roots = _Totals(), {}
    totals.sums[end] = True
    for node in toposort(end):
        if (g := totals.pop(node)) is None:
            continue
        if not node.parents:
            at_roots[node] = g
            continue
        # Patches come last: by then the parts that were cut from `g` have been copied, and let go of it.
        parts = sorted(zip(node.parents, node.vjp(g)), key=lambda pair: isinstance(pair[1], Patch))
        while parts:
            totals.add(*parts.pop(0))
    return at_roots
