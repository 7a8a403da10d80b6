"""`def`, `lambda`, `class` and `import` inside compiled code."""

from __future__ import annotations

import ast
import dataclasses
import importlib
import types
from collections.abc import Sequence
from typing import Any

from msnb.frontend.calls import attributes, calls
from msnb.frontend.objects.functions import Definition, Function
from msnb.frontend.objects.scopes import Names, Scope, bound_names
from msnb.frontend.paths.trace import Frame
from msnb.frontend.syntax import expressions, statements


def make_function(frame: Frame, node: ast.FunctionDef | ast.Lambda) -> Function:
    arguments = node.args
    defaults = tuple(expressions.evaluate(frame, default) for default in arguments.defaults)
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults)
    keyword_defaults = {
        name.arg: expressions.evaluate(frame, default) for name, default in keywords if default
    }
    definition = Definition.of(node, dataclasses.replace(frame.code, name=getattr(node, "name", "<lambda>")))
    # A method does not see the variables of its class's body.
    scope = frame.scope.parent if "__qualname__" in frame.scope.names.local else frame.scope
    assert scope is not None
    return Function(definition, scope.captured(), defaults, keyword_defaults)


def _define(frame: Frame, name: str, made: Any, decorators: Sequence[Any]) -> None:
    for decorator in reversed(decorators):
        made = calls.call(frame.trace, decorator, (frame.trace.heap.notice(made),), {})
    statements.set_variable(frame, name, made)


def def_statement(frame: Frame, node: ast.FunctionDef) -> None:
    decorators = [expressions.evaluate(frame, each) for each in node.decorator_list]
    _define(frame, node.name, make_function(frame, node), decorators)


def class_statement(frame: Frame, node: ast.ClassDef) -> None:
    decorators = [expressions.evaluate(frame, each) for each in node.decorator_list]
    bases, keywords = expressions.arguments(frame, node.bases, node.keywords)
    globals_, heap = frame.scope.names.globals, frame.trace.heap
    outer = heap.notice(Scope(Names(globals_, frozenset({"__class__"})), frame.scope))
    local, declared_global = bound_names(node.body)
    body = heap.notice(Scope(Names(globals_, local | {"__qualname__"}, declared_global), outer))
    inside = frame.within(body)
    inside.code = dataclasses.replace(frame.code, class_name=node.name)
    statements.execute_all(inside, node.body)
    fields = [
        each for each in node.body if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name)
    ]
    members = {inside.mangled(name): value for name, value in body.items()}
    members["__annotations__"] = {ast.unparse(each.target): ast.unparse(each.annotation) for each in fields}
    members["__module__"] = globals_.get("__name__", "__main__")
    outer["__class__"] = types.new_class(
        node.name, bases, keywords, lambda namespace: namespace.update(members)
    )
    _define(frame, node.name, outer["__class__"], decorators)


def import_statement(frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
    imported: dict[str, Any] = {}
    exec(compile(ast.Module([node], []), "<import>", "exec"), frame.scope.names.globals, imported)
    if isinstance(node, ast.ImportFrom):
        path = "." * node.level + (node.module or "")
        module = importlib.import_module(path, frame.scope.names.globals.get("__package__"))
        frame.trace.watcher.admit(module, path)
        imported = {
            each.asname or each.name: attributes.get_attribute(frame.trace, module, each.name)
            for each in node.names
        }
    for name, value in imported.items():
        frame.trace.came_in(value, name)
        statements.set_variable(frame, name, value)
