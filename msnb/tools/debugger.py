"""`%graph_debug`: records one run, so that it can be stepped through in both directions."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from msnb.backends.nan_check import InPass, Inside, NanCheckingEvaluator, NonFinite, numbers_in
from msnb.backends.nodes import writes
from msnb.compiler.compilation import Compilation
from msnb.core.parameter import array_of
from msnb.core.record import Trait
from msnb.ir.display import display
from msnb.ir.errors import RunError
from msnb.ir.graph import Node, Value
from msnb.ir.signatures import Effect
from msnb.ir.types import is_token
from msnb.primitives import OPS, Parameter
from msnb.tools.calls import Call
from msnb.tools.sandbox import copies_of, leaving_no_trace

MEMORY_CAP = 256 * 2**20
"""Bytes that a recording may hold."""

STEP_BYTES = 600  # about what a step costs, apart from its arrays
UNITS = ("node", "line", "iteration")


@dataclasses.dataclass(frozen=True, slots=True)
class Step:
    """A primitive that ran, a branch that was chosen, or the start of a pass of a loop."""

    node: Node
    inputs: tuple[tuple[Value, Any], ...]  # each value of the graph, with its data
    outputs: tuple[tuple[Value, Any], ...]
    inside: tuple[Inside, ...]
    parameters: tuple[Any, ...]  # what each holds after the step

    @property
    def entered(self) -> Inside | None:
        """The arm or the pass that begins here, if this is no primitive."""
        return self.inside[-1] if self.node.regions else None


class _Enough(BaseException):
    """The recording is full and the first NaN is known, so the rest of the run would show nothing."""


class _Recorder(NanCheckingEvaluator):
    def __init__(self, recording: Recording, parameters: Sequence[Parameter]) -> None:
        compilation = recording.compilation
        super().__init__(compilation.whole_graph, [step.graph for step in compilation.steps])
        self.recording, self.parameters = recording, parameters
        self.held = tuple(array_of(each) for each in parameters)
        self.bytes, self.counted = 0, set[int]()

    def found(self, first: NonFinite) -> None:
        self.recording.nan = self.recording.nan or first

    def entered(self, values: Sequence[Value], data: Sequence[Any]) -> None:
        self.keep(
            self.inside[-1].node, [pair for pair in zip(values, data) if not is_token(pair[0].type)], []
        )

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        given = [array_of(each) if isinstance(each, Parameter) else each for each in operands]
        inputs, had_nan = [*zip(node.operands, given)], self.recording.nan is not None
        try:
            results = super().apply(node, operands)
        except Exception:
            self.keep(node, inputs, [], is_needed=True)
            raise
        if OPS[node.op].effect & Effect.WRITE:
            self.held = tuple(array_of(each) for each in self.parameters)
        is_first_nan = not had_nan and self.recording.nan is not None
        if is_first_nan:
            self.recording.nan_step = len(self.recording.steps)
        self.keep(node, inputs, [*zip(node.outputs, results)], is_first_nan)
        return results

    def keep(self, node: Node, inputs: list[Any], outputs: list[Any], is_needed: bool = False) -> None:
        recording = self.recording
        if not recording.is_full:
            self.bytes += STEP_BYTES + 8 * len(self.held) * writes(node, Trait.WHOLE | Trait.ROWS)
            for _, data in outputs:  # an array is never changed, so keeping it takes no copy
                if id(data) not in self.counted and (array := numbers_in(data)) is not None:
                    self.counted.add(id(data))
                    self.bytes += array.nbytes
            recording.is_full = self.bytes > recording.memory_cap
        if is_needed or not recording.is_full:
            recording.steps.append(Step(node, tuple(inputs), tuple(outputs), self.inside, self.held))
        if recording.is_full and recording.nan:
            raise _Enough


class Recording:
    """One run, step by step. In a notebook it shows as the debugger."""

    def __init__(self, compilation: Compilation, inputs: Sequence[Any]) -> None:
        self.compilation, self.memory_cap = compilation, MEMORY_CAP
        self.steps: list[Step] = []
        self.nan: NonFinite | None = None  # the first NaN or infinity,
        self.nan_step: int | None = None  # and the step that made it
        self.error: RunError | None = None  # what stopped the run, at the last step
        self.is_full = False  # whether steps were left out, because of the memory cap
        parameters = copies_of(compilation.program.parameters)
        refs = compilation.whole_graph.params[len(inputs) :]
        self.parameter_values = refs[: len(parameters)]
        try:
            with leaving_no_trace(compilation.program):
                _Recorder(self, parameters).run([*inputs, *parameters])
        except RunError as error:
            self.error = error.with_traceback(None)
        except _Enough:
            pass

    def move(self, start: int, by: str = "node", direction: int = 1) -> int:
        """The step where the next node, line or iteration begins; with `direction` -1, the one before."""
        if by not in UNITS or direction not in (1, -1):
            raise ValueError(f"a move is by one of {UNITS}, and its direction is 1 or -1")
        last = len(self.steps) - 1
        ahead = range(start + 1, last + 1) if direction == 1 else range(start - 1, 0, -1)
        return next((index for index in ahead if self._begins(index, by)), last if direction == 1 else 0)

    def _begins(self, index: int, unit: str) -> bool:
        node, before = self.steps[index].node, self.steps[index - 1].node.source
        is_new_line = (node.source.file, node.source.line) != (before.file, before.line)
        return (
            unit == "node" or isinstance(self.steps[index].entered, InPass) or unit == "line" and is_new_line
        )

    @property
    def notices(self) -> list[str]:
        full = (
            f"The recording reached its cap of {self.memory_cap / 2**20:g} MB. "
            "Later steps were checked for NaN, but not kept."
        )
        stopped = [f"The run stopped: {self.error.headline}"] if self.error else []
        return stopped + [full] * self.is_full

    def __repr__(self) -> str:
        verdict = str(self.nan) if self.nan else "No operation made a NaN or an infinity."
        count = "1 step" if len(self.steps) == 1 else f"{len(self.steps):,} steps"
        return "\n".join([f"Recorded {count}.", verdict, *self.notices])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return display().mimebundle(self)


def graph_debug(function: Any, /, *args: Any, **kwargs: Any) -> Recording:
    """Record the call `function(*args, **kwargs)` on copies of its Parameters, and find its first NaN."""
    call = Call.of(function, *args, **kwargs)
    return Recording(call.compile(), call.inputs())
