"""The call that is being checked, and ways to run it that leave no trace."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from msnb.backends.evaluator import Evaluator
from msnb.backends.stages import Role, last_step
from msnb.compiler.compilation import Compilation
from msnb.core import dispatch, trees
from msnb.core.gradients import dense
from msnb.ir.graph import Graph
from msnb.primitives import RowTensor, Tensor
from msnb.tools.calls import Call
from msnb.tools.checker.outcomes import ERROR, PRINTED, Outcome
from msnb.tools.checker.rounding import Runner
from msnb.tools.sandbox import leaving_no_trace


def _plain(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray | np.generic):
        return np.array(leaf) if not leaf.dtype.hasobject else "an array of objects"
    if isinstance(leaf := dispatch.wrap_data(leaf), Tensor | RowTensor):
        return dense(leaf).asnumpy()
    return leaf if isinstance(leaf, int | float | str | None) else f"a {type(leaf).__name__}"


def result_labels(count: int) -> list[str]:
    return ["the result"] if count == 1 else [f"result {number + 1}" for number in range(count)]


class Subject:
    def __init__(self, call: Call) -> None:
        self.call, self.compilation, self.inputs = call, call.compile(), call.inputs()
        self.program = self.compilation.program
        self.args = [*self.inputs, *self.program.parameters]
        self.is_cell = isinstance(call.function, Compilation)
        self.objects = call.objects()
        self.lowered = last_step(self.compilation.steps, Role.LOWER).graph
        self.failure = ""  # the message of the error that ended the latest run

    def name_of(self, position: int) -> str:
        """Of one of `args`."""
        name = self.lowered.params[position].name
        if position < len(self.inputs):
            return f"the input `{name}`" if name else f"input {position + 1}"
        names = [each.name for each in self.lowered.params[len(self.inputs) :]]
        number = f" ({position - len(self.inputs) + 1})" if names.count(name) > 1 else ""
        return f"the Parameter `{name}`{number}"

    @contextlib.contextmanager
    def quietly(self) -> Iterator[io.StringIO]:
        with leaving_no_trace(self.program, self.objects), np.errstate(all="ignore"):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                yield printed

    def outcome(self, run: Callable[[], Any], labels: Sequence[str] = ()) -> Outcome:
        with self.quietly() as printed:
            try:
                leaves, error = [*trees.leaves(run())], None
            except Exception as failure:
                error = next(cls.__name__ for cls in type(failure).__mro__ if cls.__module__ == "builtins")
                leaves, self.failure = [], f"{error}: {failure}"
            results = dict(zip(labels or result_labels(len(leaves)), map(_plain, leaves)))
            parameters = enumerate(self.program.parameters, len(self.inputs))
            state = {f"{self.name_of(position)} afterwards": each.asnumpy() for position, each in parameters}
            for _, position, _ in self.program.writes:
                if position is not None and isinstance(self.objects[position], Tensor | np.ndarray):
                    state[f"argument {position + 1} afterwards"] = _plain(self.objects[position])
            return {ERROR: error, **results, **state, PRINTED: printed.getvalue()}


def run_graph(graph: Graph, args: Sequence[Any], runner: Runner = Evaluator) -> list[Any]:
    return [*map(dispatch.wrap_data, runner(graph).run(args), graph.result_types)]
