"""`%graph_check`: the graph against eager mode, and its gradient against autograd and finite differences.

findings.py      the report
subject.py       the call, and ways to run it that leave no trace
rounding.py      how far rounding alone can move a result, measured by shaking each operation
outcomes.py      whether two runs differ by more than that
values.py        eager mode, each pass and the generated code, against each other
differences.py   slopes by finite differences, with their own error
nudging.py       running a graph in float64 with one value nudged
rules.py         each gradient rule against the slope of its own operation
gradients.py     the whole gradient against autograd and against the slope
"""

from __future__ import annotations

from typing import Any

from msnb.tools.calls import Call
from msnb.tools.checker.findings import Finding, Report
from msnb.tools.checker.gradients import check_gradients
from msnb.tools.checker.subject import Subject
from msnb.tools.checker.values import check_values

__all__ = ["Finding", "Report", "graph_check"]


def graph_check(function: Any, /, *args: Any, **kwargs: Any) -> Report:
    """Check the call `function(*args, **kwargs)` and its gradient. It changes nothing."""
    subject = Subject(Call.of(function, *args, **kwargs))
    values = check_values(subject)
    gradients, cuts = check_gradients(subject)
    return Report([*values, *gradients], cuts)
