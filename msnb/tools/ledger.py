"""Which arrays are alive as a graph runs, and what each is for.

Arrays are told apart by the memory that they own, so a view or a saved value is not counted twice.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core import saved
from msnb.core.chains import Link
from msnb.core.data import Array
from msnb.ir.graph import Node
from msnb.primitives.containers.lists import is_tree

KINDS = PARAMETERS, INPUTS, SAVED, GRADIENTS, OTHER, AGAIN = (
    "Parameters", "inputs and constants", "saved for the backward pass", "gradients", "temporaries",
    "recomputed",
)  # fmt: skip


@dataclass(eq=False, slots=True)
class Buffer:
    """The memory of one array and its views. Times count the primitives that have run."""

    bytes: int
    kind: str
    born: int = 0
    maker: Node | None = None
    holders: int = 0
    used: int = -1  # when it was last an operand,
    user: Node | None = None  # and of what
    saver: Node | None = None  # the last backward node that needs it
    replaced: int | None = None  # when its Parameter was given another array
    is_result: bool = False


def _owner(array: Array) -> Array:
    """The array whose memory this one looks at. A strided view has another kind of object in between."""
    owner, base = array, array.base
    while base is not None:
        owner, base = base if isinstance(base, np.ndarray) else owner, getattr(base, "base", None)
    return owner


class Ledger:
    """Counts the holders of each array, as CPython does."""

    def __init__(self) -> None:
        self.now = self.bytes = 0
        self.buffers: dict[int, Buffer] = {}  # by the id of the array that owns the memory
        self.tuples = Counter[int]()  # the holders of each stack's entry, or of rows
        self.changes = {kind: Counter[int]() for kind in KINDS}  # by time
        self.saved_by = Counter[Node]()
        self.peak, self.peak_step = -1, 0
        self.freed_since_peak: list[Buffer] = []  # of those that were alive then

    def buffers_in(self, data: Any) -> list[Buffer]:
        found = (self.buffers.get(id(_owner(array))) for array in saved.arrays_in(data))
        return [buffer for buffer in found if buffer]

    def hold(self, data: Any, kind: str = INPUTS, maker: Node | None = None) -> None:
        """`kind` and `maker` are for an array that is new."""
        for owner in self._owners(data, 1):
            if id(owner) not in self.buffers:
                self.buffers[id(owner)] = Buffer(owner.nbytes, kind, self.now, maker)
                self.bytes += owner.nbytes
            self.buffers[id(owner)].holders += 1

    def release(self, data: Any) -> None:
        for owner in self._owners(data, -1):
            buffer = self.buffers[id(owner)]
            buffer.holders -= 1
            if not buffer.holders:
                self.close(self.buffers.pop(id(owner)))

    def _owners(self, data: Any, change: int) -> Iterator[Array]:
        """A stack or a list holds its items from when it gains its first holder until it loses its last."""
        waiting = [data]
        while waiting:
            if isinstance(each := waiting.pop(), np.ndarray):
                yield _owner(each)
            elif isinstance(each, (tuple, Link)) or is_tree(each):
                self.tuples[id(each)] += change
                if self.tuples[id(each)] == (change > 0):
                    waiting += each if isinstance(each, (tuple, Link)) else each.values()
                if not self.tuples[id(each)]:
                    del self.tuples[id(each)]

    def close(self, buffer: Buffer) -> None:
        """Only now is it known what the array was for."""
        self.bytes -= buffer.bytes
        if buffer.kind == OTHER and buffer.saver:
            buffer.kind = SAVED
            self.saved_by[buffer.saver] += buffer.bytes
        self.changes[buffer.kind][buffer.born] += buffer.bytes
        self.changes[buffer.kind][self.now] -= buffer.bytes
        if buffer.born <= self.peak_step:
            self.freed_since_peak.append(buffer)

    def tick(self, scratch: int) -> None:
        """A primitive has run, with its operands, its results and `scratch` more bytes all alive at once."""
        self.changes[OTHER][self.now] += scratch
        self.changes[OTHER][self.now + 1] -= scratch
        if self.bytes + scratch > self.peak:
            self.peak, self.peak_step, self.freed_since_peak = self.bytes + scratch, self.now, []
        self.now += 1
