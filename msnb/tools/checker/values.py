"""The results of eager mode, of the graph after each pass, and of the generated code, against each other."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msnb.backends.evaluator import Evaluator
from msnb.backends.python.backend import loaded
from msnb.backends.stages import Role, Step
from msnb.compiler.jit import without_jit
from msnb.core import dispatch
from msnb.ir.graph import Graph
from msnb.tools.checker.findings import Finding, blaming
from msnb.tools.checker.outcomes import ERROR, Outcome, Rounding
from msnb.tools.checker.subject import Subject, result_labels, run_graph
from msnb.tools.sandbox import eagerly


def check_values(subject: Subject) -> list[Finding]:
    passes = _through_passes(subject)
    return [_against_eager(subject, passes), passes]


def _against_eager(subject: Subject, passes: Finding) -> Finding:
    """What counts is the whole compiled call. The first stage tells if the front end is to blame."""
    title = "The compiled call does what eager mode does"
    call, compilation = subject.call, subject.compilation
    if subject.is_cell:
        return Finding(title, None, "A cell's set-up cannot be run again. Check a call instead.")

    def finished(run: Callable[[Sequence[Any]], Sequence[Any]]) -> Outcome:
        return subject.outcome(lambda: subject.program.finish(run(subject.args), subject.objects))

    with eagerly(), without_jit():
        eager = subject.outcome(lambda: call.function(*call.args, **call.kwargs))
    failure = f"\nEagerly it raises {subject.failure}" if eager[ERROR] else ""
    rounding = Rounding(lambda runner: finished(runner(subject.lowered).run))
    if difference := rounding.difference(eager, finished(Evaluator(subject.program.graph).run)):
        finding = blaming(title, compilation.steps[0], difference)
        return Finding(title, False, finding.detail + failure, finding.culprit)
    if difference := rounding.difference(eager, finished(lambda _: compilation.run(subject.inputs, "O1"))):
        return Finding(title, False, f"Compiled, {difference}.", passes.culprit)
    return Finding(title, True, rounding.remark())


def _runs_of_stages(subject: Subject) -> Iterator[tuple[Step | None, Callable[[], Any]]]:
    compilation = subject.compilation

    def wrapped(run: Callable[..., Sequence[Any]], *args: Any) -> Callable[[], Any]:
        return lambda: [*map(dispatch.wrap_data, run(*args), compilation.whole_graph.result_types)]

    for step in compilation.steps:
        if step.role is Role.SHARD:  # one device cannot run this, nor any that follows
            yield step, wrapped(compilation.run, subject.inputs, "O0")
            break
        if step.changed and not step.is_callee:
            yield step, functools.partial(run_graph, step.graph, subject.args)
    else:
        yield None, wrapped(loaded(compilation.graph, {}), subject.args)
    yield None, wrapped(compilation.run, subject.inputs, "O1")


def _through_passes(subject: Subject) -> Finding:
    title = "Every pass, and the generated code, keeps the answer"
    labels = result_labels(len(subject.compilation.whole_graph.result_types))

    def rounding_of(graph: Graph) -> Rounding:
        return Rounding(
            lambda runner: subject.outcome(lambda: run_graph(graph, subject.args, runner), labels)
        )

    expected, rounding = Outcome(), rounding_of(subject.lowered)
    for step, run in _runs_of_stages(subject):
        now = subject.outcome(run, labels)
        if difference := rounding.difference(expected, now):
            return blaming(title, step, difference)
        if step and expected and step.role is Role.GRADIENT:  # a cell's `--grad` adds results
            expected, rounding = now, rounding_of(step.graph)
        expected = expected or now
    return Finding(title, True, rounding.remark())
