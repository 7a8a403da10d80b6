"""The memory that native calls work in. All graphs share it, so what they need does not add up."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from msnb.core.data import Array

Forms = Sequence[tuple[tuple[int, ...], np.dtype[Any]]]

FIRST_FRAME = 64
"""Before it, the memory for frames holds a tag of 0, which stands for the empty stack, and these words."""

FRAMES_WORD = 1  # how many bytes the frames may take
PLACE_WORD = 2  # which of `places_in(steps)` an interrupted call had reached
WORKSPACE_WORD = 3  # how many bytes the workspace has
NEEDED_WORD = 4  # how many a call found that it needs

FIRST_FRAME_BYTES = 1 << 20
SPARE_FOR_ALIGNING = 64

CALLS_SERVED = 256
"""Then the memory is given back, so that what one unusual call has touched is not held for good."""

WORTH_FREEING = 1 << 24

[_ONLY_HERE] = map(sys.getrefcount, [object()])
_NOTHING = np.empty(SPARE_FOR_ALIGNING, np.uint8)


class Scratch:
    """One call at a time has it. The system zeroes each page of new memory, which is slow, so it is kept."""

    def __init__(self) -> None:
        self.workspace, self.workspace_bytes = _NOTHING, 0
        self.frames = np.zeros(FIRST_FRAME // 8, np.int64)
        self.calls_left = CALLS_SERVED
        self.results: dict[Hashable, list[list[Array]]] = {}
        self.frames_for = 0, 0  # the need and the limit that they were last made ready for
        self.result_bytes = 0
        self.latest_graph: Hashable = None

    def grow_workspace(self, size: int) -> None:
        self.workspace = _NOTHING  # so that the two are never there together
        self.workspace = np.empty(size + SPARE_FOR_ALIGNING, np.uint8)
        self.workspace_bytes = self.frames[WORKSPACE_WORD] = size

    def grow_frames(self, size: int) -> None:
        self.frames = head = self.frames[: FIRST_FRAME // 8].copy()
        self.frames = np.empty(-(-size // 8), np.int64)
        self.frames[: len(head)] = head

    def arrays_for(self, call: Hashable, graph: Hashable, forms: Forms) -> list[Array]:
        """The results of one of that call's last two runs, where nobody else still holds them.

        So a Parameter goes back and forth between two arrays.
        """
        earlier: Sequence[list[Array]] = self.results.get(call, ())
        for arrays in earlier:
            if sum(map(sys.getrefcount, arrays)) == _ONLY_HERE * len(arrays):
                break
        else:
            if len(earlier) < 2:
                return self._new_arrays(call, graph, forms)
            arrays = earlier[0]
            for index, count in enumerate([*map(sys.getrefcount, arrays)]):
                arrays[index] = arrays[index] if count == _ONLY_HERE else np.empty_like(arrays[index])
        if arrays is earlier[0]:
            self.results[call].reverse()  # the latest goes last
        return arrays

    def _new_arrays(self, call: Hashable, graph: Hashable, forms: Forms) -> list[Array]:
        if graph != self.latest_graph and self.result_bytes > WORTH_FREEING:
            self.results, self.result_bytes = {}, 0  # or those of many graphs would add up
        arrays = [np.empty(*form) for form in forms]
        self.results.setdefault(call, []).append(arrays)
        self.latest_graph = graph
        self.result_bytes += sum(array.nbytes for array in arrays)
        return arrays

    @property
    def bytes(self) -> int:
        return self.workspace_bytes + self.frames.nbytes + self.result_bytes


IDLE: list[Scratch] = []
"""At most one. A call takes it out, so another thread that calls meanwhile makes its own."""


def make_room(size: int) -> None:
    """NumPy is about to need so many bytes, and cannot use ours."""
    if any(WORTH_FREEING < scratch.bytes < 4 * size for scratch in IDLE):
        IDLE.clear()
