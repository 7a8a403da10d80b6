"""The body of a function that is being called."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Mapping
from typing import Any

from msnb.frontend.objects.functions import Function
from msnb.frontend.objects.places import MISSING, Entry
from msnb.frontend.paths import control
from msnb.frontend.paths.control import Target
from msnb.frontend.paths.trace import Frame, Trace
from msnb.frontend.syntax import statements


def new_frame(trace: Trace, function: Function, arguments: Mapping[str, Any]) -> Frame:
    definition = function.definition
    frame = Frame(trace, definition.code, trace.heap.notice(function.new_scope(arguments)))
    if isinstance(definition.node, ast.AsyncFunctionDef):
        statements.unsupported(frame, definition.node)
    first = next(iter(definition.node.args.posonlyargs + definition.node.args.args), None)
    frame.first_argument = arguments[first.arg] if first else MISSING
    for name, value in arguments.items():
        trace.hold_as(value, None if definition.code.is_library else name)
    return frame


def run_body(trace: Trace, function: Function, arguments: Mapping[str, Any]) -> Any:
    """Compile one call of a function in place."""
    definition, call_site = function.definition, trace.source
    frame = new_frame(trace, function, arguments)

    def run(target: Target) -> None:
        frame.returns = target
        try:
            statements.execute_all(frame, definition.body)
            frame.at(definition.body[-1])
        finally:
            if not frame.scope.is_captured:
                variables = [Entry(frame.scope, name) for name in definition.local]
                trace.heap.forget(variables)
                for path, variable in itertools.product(target.paths, variables):  # those that left early
                    path.changes.pop(variable, None)

    frame.at(definition.node)
    result = control.run_to_target(trace, run, f"the result of `{definition.code.name}`")
    trace.returned_at = trace.source
    trace.source = call_site if call_site.line else trace.source
    return result
