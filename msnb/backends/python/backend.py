"""Generated Python as a back end."""

from __future__ import annotations

from msnb.backends.evaluator import Evaluator
from msnb.backends.interface import Backend, Conditions, Job, Run
from msnb.backends.python.codegen import generate
from msnb.backends.python.segment import SegmentCalls
from msnb.backends.work import Meter
from msnb.ir.graph import Graph


class GeneratedPython(Backend):
    def compile(self, job: Job, conditions: Conditions) -> Run:
        return loaded(job.graph, {})


def loaded(graph: Graph, calls: SegmentCalls, meter: Meter | None = None) -> Run:
    """The graph's function, which tries `calls` for some of its parts."""
    code = generate(graph, calls, meter)
    try:
        code.load()
    except SyntaxError as error:
        if "too many" not in error.msg:  # CPython stops at 20 nested loops, or 100 levels of indentation
            raise
        return Evaluator(graph).run
    return code.run
