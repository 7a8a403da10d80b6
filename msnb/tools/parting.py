"""Where two runs part, given results of theirs that differ.

The two programs need not be written alike. From each result, go back through the arrays that have no equal
in the other run. The earliest of those is where they part, unless it also leads to an array that has an
equal: then it is only another way to the same end.
"""

from __future__ import annotations

import bisect
import functools
import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from msnb.ir.reaching import reached
from msnb.tools.traces import Entry, Trace, distance

MOST_CANDIDATES = 64


class Side:
    """One run, seen against the other."""

    def __init__(self, own: Trace, other: Trace, tolerance: float, is_backward: bool) -> None:
        self.own, self.other, self.tolerance, self.is_backward = own, other, tolerance, is_backward
        self._in_step = 0  # for this many entries the two runs have done the same operations
        for a, b in zip(own.entries, other.entries):
            if (a.node.op, a.shape, a.layers) != (b.node.op, b.shape, b.layers):
                break
            self._in_step += 1
        self._by_size: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
        self._by_layer: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in (each for each in other.entries if each.sketch is not None):
            self._by_size[math.prod(entry.shape)].append((_magnitude(entry), entry.index))
            for path in entry.layers:
                self._by_layer[path].append(entry)
        for candidates in self._by_size.values():
            candidates.sort()
        self.has_equal = functools.cache(self._has_equal)

    def are_equal(self, a: Entry, b: Entry) -> bool:
        if b.sketch is None or math.prod(a.shape) != math.prod(b.shape):
            return False
        gap, size = distance(a.sketch, b.sketch)
        return gap <= (self.tolerance * size if a.is_float or b.is_float else 0)

    def _has_equal(self, entry: Entry) -> bool:
        if entry.sketch is None:
            return False
        if self.is_backward and entry.node.forward is None:  # the values are known to agree
            return True
        # While the runs are in step, a search could find a number of another pass that happens to be near.
        if entry.index < self._in_step:
            return self.are_equal(entry, self.other.entries[entry.index])
        candidates = self._by_size[math.prod(entry.shape)]
        middle = bisect.bisect(candidates, (_magnitude(entry), 0))
        near = candidates[max(middle - MOST_CANDIDATES // 2, 0) : middle + MOST_CANDIDATES // 2]
        return any(self.are_equal(entry, self.other.entries[index]) for _, index in near)

    def unmatched_before(self, ends: Iterable[Entry]) -> set[Entry]:
        def unmatched(entries: Iterable[Entry]) -> list[Entry]:
            return [entry for entry in entries if not self.has_equal(entry)]

        return reached(unmatched(ends), lambda entry: unmatched(entry.parents))

    def is_a_layer_that_differs(self, entry: Entry) -> bool:
        """The other has a layer of the same path, whose output has the same shape, and other values."""
        twins = [twin for path in entry.layers for twin in self._by_layer[path] if twin.shape == entry.shape]
        return (
            bool(twins)
            and entry.sketch is not None
            and not any(self.are_equal(entry, twin) for twin in twins)
        )

    def first_apart(self, ends: Iterable[Entry | None]) -> Entry | None:
        apart = sorted(self.unmatched_before(filter(None, ends)), key=lambda entry: entry.index)
        rejoined = [
            entry for entry in self.own.entries if entry.is_float and entry.sketch is not None
            and any(parent.sketch is not None and not self.has_equal(parent) for parent in entry.parents)
            and np.any(entry.sketch) and self.has_equal(entry)
        ]  # fmt: skip
        detours = self.unmatched_before(parent for entry in rejoined for parent in entry.parents)
        for entry in (each for each in apart if each.sketch is not None):
            if entry not in detours:
                return entry
            if self.is_a_layer_that_differs(entry):  # part of its output may well lead to equal arrays
                inside = (
                    each for each in self.unmatched_before([entry]) if each.node.scope == entry.node.scope
                )
                return min((each for each in inside if each.sketch is not None), key=lambda each: each.index)
        return next(
            (each for each in reversed(apart) if each.sketch is not None), apart[-1] if apart else None
        )


def _magnitude(entry: Entry) -> float:
    """Equal arrays have nearly the same, so only a few need to be compared."""
    return float(np.abs(entry.sketch).sum(dtype=np.float64, where=np.isfinite(entry.sketch)))


def parameters_behind(entry: Entry) -> list[int]:
    """The positions of the Parameters that go into it, other than by way of the inputs."""
    found, seen, waiting = [], set[Entry](), [entry]
    while waiting:
        if (each := waiting.pop()) not in seen:
            seen.add(each)
            found += [] if each.parameter is None else [each.parameter]
            waiting += [parent for parent in reversed(each.parents) if parent.sketch is None]
    return [*dict.fromkeys(found)]
