"""Python's statements."""

from __future__ import annotations

import ast
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from msnb.core.operands import Opaque
from msnb.frontend.calls import arrays, attributes, guises, protocols
from msnb.frontend.objects.operators import OPERATORS, in_place
from msnb.frontend.objects.places import MISSING
from msnb.frontend.paths import control
from msnb.frontend.paths.control import Jump
from msnb.frontend.paths.host import defer
from msnb.frontend.paths.trace import Frame
from msnb.frontend.syntax import definitions, expressions, handlers, loops, patterns, while_loops


def execute_all(frame: Frame, nodes: Sequence[ast.stmt]) -> None:
    for node in nodes:
        with Running(frame, node):
            (_handler(type(node)) or unsupported)(frame, node)


class Running:
    """A `with` block for one statement, which is counted, and is where any error in the block began."""

    def __init__(self, frame: Frame, node: ast.stmt) -> None:
        self.trace = frame.trace
        frame.at(node)

    def __enter__(self) -> None:
        self.trace.count_statement()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception):
            self.trace.note_failure(error)


def unsupported(frame: Frame, node: ast.AST) -> NoReturn:
    frame.at(node)
    if isinstance(node, ast.Yield | ast.YieldFrom):
        advice = "Write it as `yield x` or `y = yield x`, and not in a `match`, an `except` or a `finally`."
        raise frame.trace.error("`yield` is not supported here in compiled code", advice, RuntimeError)
    if isinstance(node, ast.TryStar):
        word, advice = "except*", "Use a plain `except`."
    else:
        word = "await" if isinstance(node, ast.Await) else "async" if "Async" in type(node).__name__ else ""
        advice = "Run this outside the compiled code, and pass its result in."
    raise frame.trace.error(
        f"`{word or type(node).__name__}` is not supported in compiled code", advice, RuntimeError
    )


# Assignment


def set_variable(frame: Frame, name: str, value: Any) -> None:
    place, heap = frame.scope.place_of(name), frame.trace.heap
    if value is not MISSING:
        frame.trace.hold_as(value, None if frame.code.is_library else name)
    heap.write(place, value)
    heap.lines[place, id(value)] = frame.trace.source


def assign(frame: Frame, target: ast.expr, value: Any) -> None:
    if isinstance(target, ast.Name):
        set_variable(frame, target.id, value)
    elif isinstance(target, ast.Tuple | ast.List):
        _unpack(frame, target, value)
    else:
        _accessors(frame, target)[1](value)


def _accessors(frame: Frame, target: Any) -> tuple[Callable[[], Any], Callable[[Any], None], Any]:
    """How to read and write a target, and its owner, which is evaluated once. Writing MISSING deletes."""
    trace, statement = frame.trace, frame.trace.source
    if isinstance(target, ast.Name):
        evaluate = functools.partial(expressions.evaluate, frame, target)
        return evaluate, functools.partial(set_variable, frame, target.id), None
    owner = expressions.evaluate(frame, target.value)
    is_attribute = isinstance(target, ast.Attribute)
    key = frame.mangled(target.attr) if is_attribute else expressions.evaluate(frame, target.slice)

    def read() -> Any:
        frame.at(target)
        return (attributes.get_attribute if is_attribute else protocols.get_item)(trace, owner, key)

    def write(value: Any) -> None:
        trace.source = statement
        with expressions.Naming(frame, [(target if is_attribute else target.value, owner)], is_attribute):
            (attributes.set_attribute if is_attribute else protocols.set_item)(trace, owner, key, value)

    return read, write, owner


def unpack(iterable: Any, count: int) -> tuple[Any, ...]:
    """Just so many items. For an object that exists only when the graph runs, it is called then."""
    items = tuple(itertools.islice(iterable, count + 1))
    if len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(items)})")
    return items


def _unpack(frame: Frame, target: ast.Tuple | ast.List, value: Any) -> None:
    targets, star = list(target.elts), None
    for index, each in enumerate(targets):
        if isinstance(each, ast.Starred):
            targets[index], star = each.value, index
    if isinstance(value, Opaque) and not value.examples and star is None:  # as in `fig, ax = plt.subplots()`
        whole = defer(frame.trace, unpack, (value, len(targets)), {})
        value = [defer(frame.trace, operator.getitem, (whole, at), {}) for at in range(len(targets))]
    if star is None:
        items = list(unpack(protocols.iterate(frame.trace, value), len(targets)))
    else:
        items, needed = list(protocols.iterate(frame.trace, value)), len(targets) - 1
        unpack(items[:needed], needed)  # which fails if there are too few
        rest = slice(star, star + len(items) - needed)
        items[rest] = [items[rest]]
    for each, item in zip(targets, items):
        assign(frame, each, item)


def _assign(frame: Frame, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is not None:
        value = expressions.evaluate(frame, node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            frame.at(node)
            assign(frame, target, value)


def _augmented_assign(frame: Frame, node: ast.AugAssign) -> None:
    read, write, owner = _accessors(frame, node.target)
    old, right = read(), expressions.evaluate(frame, node.value)
    left = arrays.latest(frame.trace, old)
    frame.at(node)
    if isinstance(owner, np.ndarray | np.flatiter):
        left = arrays.InGraph(frame.trace).part_to_update(left, right)
    with expressions.Naming(frame, [(node.target, left), (node.value, right)]):
        function = in_place(OPERATORS[type(node.op)])
        new = guises.updated(frame.trace, lambda x: guises.operate(frame.trace, function, x, right), left)
        # An object of the notebook's keeps its own array, which is given its values after the run.
        if not (new is left is not old and frame.trace.watcher.is_outside(old)):
            write(new)


def _delete(frame: Frame, node: ast.Delete | ast.Tuple | ast.List) -> None:
    for target in node.targets if isinstance(node, ast.Delete) else node.elts:
        if isinstance(target, ast.Tuple | ast.List):
            _delete(frame, target)
        elif (
            isinstance(target, ast.Name) and frame.trace.heap.read(frame.scope.place_of(target.id)) is MISSING
        ):
            raise NameError(f"name '{target.id}' is not defined")
        else:
            _accessors(frame, target)[1](MISSING)


# Control flow


def _if(frame: Frame, node: ast.If) -> None:
    condition = expressions.condition(frame, node.test)
    frame.at(node)
    control.branch(
        frame.trace, condition, lambda: execute_all(frame, node.body), lambda: execute_all(frame, node.orelse)
    )


def _return(frame: Frame, node: ast.Return) -> None:
    value = None if node.value is None else expressions.evaluate(frame, node.value)
    frame.at(node)
    assert frame.returns is not None
    raise Jump(frame.returns, value, frame.trace.source)


def _break_or_continue(frame: Frame, node: ast.Break | ast.Continue) -> None:
    target = frame.loops[-1][isinstance(node, ast.Continue)]
    assert target is not None
    raise Jump(target, None, frame.trace.source)


def _expression(frame: Frame, node: ast.Expr) -> None:
    expressions.evaluate(frame, node.value, is_used=False)


def _nothing(frame: Frame, node: ast.stmt) -> None:
    """`pass`, and the declarations, which the scope has already taken in."""


def _handler(kind: type) -> Callable[[Frame, Any], None] | None:
    if not _HANDLERS:  # filled on first use, because these modules and this one import each other
        _HANDLERS.update({
            ast.Assign: _assign, ast.AnnAssign: _assign, ast.AugAssign: _augmented_assign,
            ast.Delete: _delete, ast.If: _if,
            ast.While: while_loops.while_statement, ast.For: loops.for_statement,
            ast.Return: _return, ast.Break: _break_or_continue, ast.Continue: _break_or_continue,
            ast.Match: patterns.match_statement, ast.Expr: _expression,
            ast.Raise: handlers.raise_statement, ast.Assert: handlers.assert_statement,
            ast.Try: handlers.try_statement, ast.With: handlers.with_statement,
            ast.FunctionDef: definitions.def_statement, ast.ClassDef: definitions.class_statement,
            ast.Import: definitions.import_statement, ast.ImportFrom: definitions.import_statement,
            ast.Pass: _nothing, ast.Global: _nothing, ast.Nonlocal: _nothing,
        })  # fmt: skip
    return _HANDLERS.get(kind)


_HANDLERS: dict[type, Callable[[Frame, Any], None]] = {}
