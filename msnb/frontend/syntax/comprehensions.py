"""A comprehension over items whose number a tensor decides is the `for` statement that it stands for."""

from __future__ import annotations

import ast
import functools
from typing import Any

from msnb.frontend.paths.trace import Frame
from msnb.frontend.syntax import loops

RESULT = "<items>"
"""The variable that collects the items. No name of the user's can be this."""


def collected(frame: Frame, node: ast.ListComp | ast.GeneratorExp, iterable: Any, consumer: Any) -> list[Any]:
    """`frame` has the comprehension's own scope, and `iterable` is that of its first clause."""
    result: list[Any] = frame.trace.heap.notice([])
    frame.trace.heap.write(frame.scope.place_of(RESULT), result)
    loops.loop_over(
        frame, _as_statement(node, {any: True, all: False}.get(consumer)), iterable, keeps_targets=False
    )
    return result


@functools.lru_cache(maxsize=256)
def _as_statement(node: ast.ListComp | ast.GeneratorExp, decides: bool | None) -> ast.For:
    """If an item whose truth is `decides` settles the matter, as for `any`, only that one is collected."""
    append = ast.Attribute(ast.Name(RESULT, ast.Load()), "append", ast.Load())
    body: list[Any] = [
        ast.Expr(ast.Call(append, [node.elt if decides is None else ast.Constant(decides)], []))
    ]
    if decides is not None:
        body = [ast.If(node.elt if decides else ast.UnaryOp(ast.Not(), node.elt), [*body, ast.Break()], [])]
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        body = [ast.For(clause.target, clause.iter, body, [], None)]
        if decides is not None and clause is not node.generators[0]:
            body.append(ast.If(append.value, [ast.Break()], []))
    loop: ast.For = ast.fix_missing_locations(ast.copy_location(body[0], node))
    return loop
