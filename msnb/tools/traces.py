"""Every array that one run computes, with what it came from, so that two runs can be compared."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msnb.backends.places import InPass, Inside, PlacingEvaluator, with_unrolled
from msnb.core.data import Array, Rows
from msnb.core.parameter import Parameter, array_of
from msnb.core.record import Kind, kind_of_node, written_by
from msnb.ir import dtypes
from msnb.ir.graph import Mark, Node
from msnb.ir.scope import Output
from msnb.primitives import OPS
from msnb.primitives.containers.lists import items_of
from msnb.tools.replay import MarkWatcher, Replay

SKETCH = 8192
"""An array with more elements than this is folded down to this many."""

MOST_BYTES, ENTRY_BYTES = 512 * 2**20, 500


def dense(data: Array | Rows | complex) -> Array:
    return np.asarray(OPS["rows_to_dense"].run(data) if isinstance(data, Rows) else data)


@functools.lru_cache(maxsize=64)
def _weights(count: int) -> Array:
    return np.random.default_rng(0).standard_normal(count).astype(np.float32) / math.sqrt(count)


@np.errstate(all="ignore")
def sketch_of(array: Array) -> Array:
    """Each element counts in one weighted sum. So unlike a sample, it shows a difference in any."""
    flat = array.astype(np.result_type(np.float32, array.dtype), order="C").reshape(-1)
    if flat.size <= SKETCH:
        return flat
    flat = np.nan_to_num(flat, copy=False, nan=np.nan, posinf=0, neginf=0)  # or a mask would hide the rest
    rows = np.pad(flat, (0, -flat.size % SKETCH)).reshape(-1, SKETCH)
    return np.asarray(_weights(len(rows)) @ rows)


@np.errstate(all="ignore")
def distance(a: Array, b: Array) -> tuple[float, float]:
    """The largest difference, and the largest finite size of an element. Two NaNs are equal."""
    a, b = (each.astype(np.result_type(np.float32, a.dtype, b.dtype), copy=False) for each in (a, b))
    apart = np.where((a == b) | (a != a) & (b != b), 0, np.abs(a - b))
    sizes = (np.abs(each).max(initial=0, where=np.isfinite(each)) for each in (a, b))
    gap = float(apart.max(initial=0))
    return math.inf if math.isnan(gap) else gap, float(max(sizes))


@dataclass(eq=False, slots=True)
class Entry:
    """One array."""

    index: int
    node: Node
    parents: list[Entry]
    shape: tuple[int, ...]
    dtype: dtypes.NumpyDtype
    sketch: Any  # None if it comes only from Parameters and constants
    parameter: int | None = None  # the position of the one that it is read from
    inside: tuple[Inside, ...] = ()
    layers: list[str] = field(default_factory=list)  # the paths of those whose output it is

    @property
    def loops(self) -> list[InPass]:
        return [place for place in with_unrolled(self.inside, self.node) if isinstance(place, InPass)]

    @property
    def is_float(self) -> bool:
        return dtypes.is_inexact(self.dtype)


class Trace(PlacingEvaluator, MarkWatcher):
    """Making one runs the call."""

    def __init__(self, replay: Replay) -> None:
        super().__init__(replay.as_written)
        self.replay, self.entries, self.room = replay, list[Entry](), MOST_BYTES
        self.parameters = replay.copies()
        self.written: dict[int, Entry | None] = {}  # by a Parameter's position, what it was last given
        self._positions = {id(each): position for position, each in enumerate(self.parameters)}
        self._inputs = {id(each) for each in replay.inputs}
        # An operand is alive, so no other array can have taken its id since it was entered.
        self._latest: dict[int, Entry] = {}
        self.results = replay.run(self, self.parameters)

    @property
    def is_full(self) -> bool:
        return self.room < 0

    def entry_of(self, data: object) -> Entry | None:
        return (
            self._latest.get(id(data)) if isinstance(data, np.ndarray | Rows) and not self.is_full else None
        )

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        results = super().apply(node, operands)
        if written_by(node):
            self.written[self._positions[id(operands[0])]] = self.entry_of(operands[-1])
        if kind_of_node(node) is Kind.STACK or self.is_full:
            return results
        if kind_of_node(node) is Kind.LIST:
            if any(self.entry_of(result) or not isinstance(result, np.ndarray) for result in results):
                return results
            operands = [*items_of(operands[0]).values()]
        parents = [*filter(None, map(self.entry_of, operands))]
        position = next((self._positions[id(x)] for x in operands if isinstance(x, Parameter)), None)
        varies = not self._inputs or any(id(x) in self._inputs for x in operands)
        varies = varies or any(each.sketch is not None for each in parents)
        for result in results:
            is_handed_on = (
                any(result is x for x in operands) or position is not None and position in self.written
            )
            if isinstance(result, np.ndarray | Rows) and not (is_handed_on and self.entry_of(result)):
                array = result.values if isinstance(result, Rows) else result
                sketch = sketch_of(array) if varies else None
                entry = Entry(
                    len(self.entries), node, parents, array.shape, array.dtype, sketch, position, self.inside
                )
                self.entries.append(entry)
                self._latest[id(result)] = entry
                self.room -= ENTRY_BYTES + (0 if sketch is None else sketch.nbytes)
        return results

    def saw(self, mark: Mark, data: Any) -> None:
        if isinstance(mark, Output) and (entry := self.entry_of(data)):
            if (layer := self.replay.tree.giver_of(mark)) and layer.call.is_cell:
                entry.layers.append(f"{layer.inner_path}[{mark.position}]")
                entry.sketch = sketch_of(dense(data)) if entry.sketch is None else entry.sketch

    def final(self, position: int) -> Array:
        return array_of(self.parameters[position])
