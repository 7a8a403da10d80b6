"""Passing a write on along Ties, so that tensors which share storage on this run still agree."""

from __future__ import annotations

from msnb.core import storage
from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.paths import control
from msnb.frontend.paths.ties import Flag, both, either
from msnb.frontend.paths.trace import Trace


def pass_on(trace: Trace, written: Tensor) -> None:
    """First up to the bases, and then down from those to all else that is tied to them.

    A tensor is tied only to older ones, so one sweep each way reaches everything.
    """
    if not trace.heap.tied or trace.passing_on:
        return
    sharing = trace.heap.sharing
    ties = [(tensor, tie) for key, tensor in trace.heap.tied.items() for tie in sharing[key].ties.values()]
    reached: dict[int, Flag] = {id(written): True}
    with trace.counting("passing_on"):
        for tensor, tie in reversed(ties):
            if id(tensor) in reached:
                holds = both(reached[id(tensor)], tie.holds)
                reached[id(tie.base)] = either(reached.get(id(tie.base), False), holds)
                _copy_if(trace, holds, tensor, tie.view(tensor))
        # A write to a Parameter cuts the gradient, so even what was written has to be read back from one.
        changed, reads_back = set(reached), any(isinstance(tie.base, Parameter) for _, tie in ties)
        for tensor, tie in ties:
            is_stale = id(tie.base) in changed and (reads_back or tensor is not written)
            if is_stale and not trace.heap.conflict_in(tensor):
                changed.add(id(tensor))
                _copy_if(trace, tie.holds, tie.view(tensor), tensor)


def _copy_if(trace: Trace, flag: Flag, source: Tensor, target: Tensor) -> None:
    with storage.as_stored():
        control.branch(trace, flag, lambda: target._become(trace.checked(source)._read()), lambda: None)
