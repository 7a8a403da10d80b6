"""The `match` statement. Structure is matched at compile time; a tensor may decide a value or a guard."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msnb.core.operands import Opaque
from msnb.frontend.calls import attributes, builtins, protocols
from msnb.frontend.objects.places import MISSING
from msnb.frontend.paths import control
from msnb.frontend.paths.trace import Frame
from msnb.frontend.syntax import expressions, statements

Test = Callable[[], Any]


def match_statement(frame: Frame, node: ast.Match) -> None:
    subject = expressions.evaluate(frame, node.subject)

    def from_case(index: int) -> None:
        if index < len(node.cases):
            case = node.cases[index]
            tests: list[Test] = [lambda: _matches(frame, case.pattern, subject)]
            tests += [lambda: expressions.condition(frame, case.guard)] if case.guard else []  # type: ignore[arg-type]
            holds = expressions.all_of(frame.trace, tests)
            control.branch(
                frame.trace,
                holds,
                lambda: statements.execute_all(frame, case.body),
                lambda: from_case(index + 1),
            )

    from_case(0)


def _all_match(frame: Frame, pairs: Iterable[tuple[ast.pattern, Any]]) -> Any:
    return expressions.all_of(frame.trace, [_test(frame, pattern, value) for pattern, value in pairs])


def _test(frame: Frame, pattern: ast.pattern, value: Any) -> Test:
    return lambda: _matches(frame, pattern, value)


def _matches(frame: Frame, pattern: Any, value: Any) -> Any:
    trace = frame.trace
    frame.at(pattern)
    match pattern:
        case ast.MatchAs() | ast.MatchStar():
            holds = _matches(frame, pattern.pattern, value) if getattr(pattern, "pattern", None) else True  # type: ignore[union-attr]
            if pattern.name and holds is not False:
                statements.set_variable(frame, pattern.name, value)
            return holds
        case ast.MatchValue():
            return protocols.truth(
                trace, protocols.binary(trace, operator.eq, value, expressions.evaluate(frame, pattern.value))
            )
        case ast.MatchSingleton():
            return protocols.truth(trace, protocols.identical(trace, value, pattern.value))
        case ast.MatchOr():
            return expressions.any_of(trace, [_test(frame, option, value) for option in pattern.patterns])
    if isinstance(value, Opaque):
        raise trace.error("`match` cannot look into a Python object that exists only when the graph runs")
    structured = {ast.MatchSequence: _sequence, ast.MatchMapping: _mapping, ast.MatchClass: _instance}
    return structured[type(pattern)](frame, pattern, value)


def _sequence(frame: Frame, pattern: Any, value: Any) -> Any:
    if not isinstance(value, Sequence) or isinstance(value, str | bytes | bytearray):
        return False
    items, patterns = list(protocols.iterate(frame.trace, value)), pattern.patterns
    star = next((index for index, each in enumerate(patterns) if isinstance(each, ast.MatchStar)), None)
    if star is not None and len(items) >= len(patterns) - 1:
        rest = slice(star, star + len(items) - len(patterns) + 1)
        items[rest] = [items[rest]]
    return len(items) == len(patterns) and _all_match(frame, zip(patterns, items))


def _mapping(frame: Frame, pattern: Any, value: Any) -> Any:
    keys = [expressions.evaluate(frame, key) for key in pattern.keys]
    if not isinstance(value, Mapping) or not all(key in value for key in keys):
        return False
    holds = _all_match(frame, zip(pattern.patterns, (value[key] for key in keys)))
    if pattern.rest and holds is not False:
        statements.set_variable(
            frame, pattern.rest, {key: item for key, item in value.items() if key not in keys}
        )
    return holds


def _instance(frame: Frame, pattern: Any, value: Any) -> Any:
    cls = expressions.evaluate(frame, pattern.cls)
    if not builtins.is_instance(frame.trace, value, cls):
        return False
    if cls.__module__ == "builtins" and len(pattern.patterns) == 1:  # as in `int(n)`
        return _matches(frame, pattern.patterns[0], value)
    positional = getattr(cls, "__match_args__", ())[: len(pattern.patterns)]
    if len(positional) < len(pattern.patterns):
        raise TypeError(f"{cls.__name__}() accepts {len(positional)} positional sub-patterns")
    parts = [
        attributes.attribute_or(frame.trace, value, name, MISSING)
        for name in (*positional, *pattern.kwd_attrs)
    ]
    return all(part is not MISSING for part in parts) and _all_match(
        frame, zip([*pattern.patterns, *pattern.kwd_patterns], parts)
    )
