"""The back end for GPUs: parts of a graph become XLA's programs, through JAX. It also runs on XLA's CPU.

segments.py     which parts those are. Generated Python runs the rest on the host, and calls them
translator.py   one part as a JAX function, with lowerings/, stacks.py, images.py and algebra.py
calls.py        compiling it and running it; parameters.py keeps Parameters on the device
listing.py      its StableHLO, to be read

None of them is imported, and nor is JAX, until a graph needs it.
"""

from __future__ import annotations

from msnb.backends.interface import Backend, Conditions, Job, Run, Support
from msnb.backends.python.backend import loaded
from msnb.ir.graph import Node


class Xla(Backend):
    """It wants no pass: XLA fuses for itself."""

    def takes(self, conditions: Conditions) -> bool:
        return conditions.xla is not None

    def supports(self, node: Node) -> Support:
        from msnb.backends.xla.lowerings.support import has_lowering

        return Support.ALONE if has_lowering(node) else Support.NONE

    def compile(self, job: Job, conditions: Conditions) -> Run:
        from msnb.backends.xla.calls import calls_for

        assert conditions.xla is not None
        return loaded(job.graph, calls_for(job.graph, conditions.xla))
