"""`%graph_debug`: records one run, so that it can be stepped through in both directions."""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.backends.describing import SHOWN_WHOLE, numbers_in
from msnb.backends.nan_check import NonFinite
from msnb.backends.places import InPass, with_unrolled
from msnb.backends.statistics import Statistics
from msnb.core.record import is_view
from msnb.ir.display import display
from msnb.ir.errors import RunError
from msnb.ir.graph import GradientBy, Mark, Node, Value
from msnb.tools.calls import Call
from msnb.tools.replay import MarkWatcher, Replay
from msnb.tools.steps import STEP_BYTES, Data, Enough, Step, Stepper, Store
from msnb.tools.wording import listed

MEMORY_CAP = 256 * 2**20
"""Bytes that a recording may hold: half for the steps, and half for the values of those last looked at."""

UNITS = ("node", "line", "iteration", "layer")


class _Recorder(Stepper, MarkWatcher):
    def __init__(self, recording: Recording, store: Store) -> None:
        self.recording, self.store, self.has_room = recording, store, True
        self.statistics: dict[Value, Statistics] = {}  # of the latest data of each large value
        super().__init__(store.replay)

    def found(self, first: NonFinite) -> None:
        self.recording.nan, self.recording.nan_step = first, len(self.recording.steps)
        self.is_checking = False

    def saw(self, mark: Mark, data: Any) -> None:
        if isinstance(mark, GradientBy) and isinstance(mark.primal, Value) and self.recording.nan:
            if (array := numbers_in(data)) is not None and not np.isfinite(array).all():
                self.recording.bad_gradients.append(mark.primal.name or "<argument>")

    def step(self, node: Node, data: Data, written: Any, has_failed: bool) -> None:
        recording, store = self.recording, self.store
        is_needed = has_failed or recording.nan_step == len(recording.steps)
        recording.is_full |= (len(recording.steps) + 1) * STEP_BYTES > recording.memory_cap // 2
        if is_needed:
            store.pinned[self.count] = data
        elif not recording.is_full:
            store.last = self.count
            self.has_room = self.has_room and store.window.add(self.count, data, written)
        if is_needed or not recording.is_full:
            inside = with_unrolled(self.inside, node)
            recording.steps.append(Step(node, inside, self.count, self._summaries(node, data), store))
        if recording.is_full and recording.nan and not has_failed:
            raise Enough

    def _summaries(self, node: Node, data: Data) -> tuple[Any, ...]:
        summaries = []
        for value, result in data.outputs:
            if (array := numbers_in(result)) is not None and array.size <= SHOWN_WHOLE:
                summaries.append(array.copy())  # a view would keep its base alive
            elif array is not None:
                # A weight is often only transposed, and it may be most of what a model has.
                same = self.statistics.get(node.inputs[0]) if _has_the_same_elements(node) else None
                self.statistics[value] = same or Statistics.of(array)
                summaries.append(self.statistics[value])
        return tuple(summaries)


def _has_the_same_elements(node: Node) -> bool:
    if not is_view(node):
        return False
    before, after = (getattr(value.type, "size", None) for value in (node.inputs[0], node.outputs[0]))
    return before is not None and before == after


class Recording:
    """One run, step by step. In a notebook it shows as the debugger."""

    def __init__(self, replay: Replay) -> None:
        self.replay, self.compilation, self.memory_cap = replay, replay.compilation, MEMORY_CAP
        self.steps: list[Step] = []
        self.nan: NonFinite | None = None  # the first NaN or infinity,
        self.nan_step: int | None = None  # and the step that made it
        self.bad_gradients: list[str] = []  # the inputs and Parameters whose gradients are not finite
        self.error: RunError | None = None  # what stopped the run, at the last step
        self.is_full = False  # whether steps were left out, because of the memory cap
        try:
            _Recorder(self, Store(replay, self.memory_cap // 2)).start()
        except RunError as error:
            self.error = error.with_traceback(None)

    def move(self, start: int, by: str = "node", direction: int = 1, depth: int | None = None) -> int:
        """The step where the next node, line, iteration or layer begins; with `direction` -1, the one before.

        A move by layer steps over all that lies deeper than `depth`. The outermost Cell has depth 0.
        """
        if by not in UNITS or direction not in (1, -1):
            raise ValueError(f"a move is by one of {UNITS}, and its direction is 1 or -1")
        last = len(self.steps) - 1
        ahead = range(start + 1, last + 1) if direction == 1 else range(start - 1, 0, -1)
        return next(
            (index for index in ahead if self._begins(index, by, depth)), last if direction == 1 else 0
        )

    def _begins(self, index: int, unit: str, depth: int | None) -> bool:
        step, before = self.steps[index], self.steps[index - 1]
        if unit == "layer":
            end = None if depth is None else depth + 1
            return step.layers[:end] != before.layers[:end]
        unrolled = [place for place in step.inside if isinstance(place, InPass) and place.node is None]
        if isinstance(step.entered, InPass) or any(place not in before.inside for place in unrolled):
            return True
        a, b = step.node.source, before.node.source
        return unit == "node" or unit == "line" and (a.file, a.line) != (b.file, b.line)

    @property
    def notices(self) -> list[str]:
        notices = []
        if self.nan and self.nan.is_backward and self.bad_gradients:
            names = [*dict.fromkeys(self.bad_gradients)]
            notices.append(
                f"It reaches the gradient{'s' * (len(names) > 1)} by {listed(names, 6)}, and no other."
            )
        elif self.nan and self.nan.is_backward and not self.is_full and not self.error:
            notices.append("It is dropped on the way: every gradient is finite.")
        if self.error:
            notices.append(f"The run stopped: {self.error.headline}")
        if self.is_full:
            notices.append(
                f"The recording reached its cap of {self.memory_cap / 2**20:g} MB. "
                "Later steps were checked for NaN, but not kept."
            )
        return notices

    def __repr__(self) -> str:
        verdict = str(self.nan) if self.nan else "No operation made a NaN or an infinity."
        count = "1 step" if len(self.steps) == 1 else f"{len(self.steps):,} steps"
        return "\n".join([f"Recorded {count}.", verdict, *self.notices])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return display().mimebundle(self)


def graph_debug(function: Any, /, *args: Any, **kwargs: Any) -> Recording:
    """Record the call `function(*args, **kwargs)` on copies of its Parameters, and find its first NaN.

    In place of a call, give an error that was raised under `check_nan`, to record the call that raised it.
    """
    if not isinstance(function, BaseException):
        return Recording(Replay.of(Call.of(function, *args, **kwargs)))
    if (failed := getattr(function, "failed_call", None)) is None or args or kwargs:
        raise TypeError("an error can be debugged only by itself, and if a call raised it under `check_nan`")
    return Recording(Replay(failed.compilation, failed.inputs, failed.parameters))
