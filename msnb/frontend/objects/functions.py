"""Functions as the front end runs them: a syntax tree, and the scope that it closes over."""

from __future__ import annotations

import ast
import copy
import functools
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from msnb.core import recording
from msnb.frontend.objects import source
from msnb.frontend.objects.scopes import Names, Scope, bound_names, has_yield
from msnb.ir.source import Span


@dataclass(frozen=True, eq=False)
class Code:
    """A piece of source that the front end can run: a function's body, or a cell."""

    listing: source.Listing
    name: str
    class_name: str = ""  # the class around it, which `self.__private` is mangled with
    is_library: bool = False  # its nodes take their source line from the user's call

    def span(self, node: Any) -> Span:
        if not hasattr(node, "span"):
            node.span = self.listing.span(node, self.name)
        span: Span = node.span
        return span


class Definition:
    """What all functions made from one `def` or `lambda` share."""

    def __init__(self, node: source.FunctionNode, code: Code) -> None:
        self.node, self.code = node, code
        self.body = (
            node.body
            if isinstance(node.body, list)
            else [ast.copy_location(ast.Return(node.body), node.body)]
        )
        self.parameters = [each for each in ast.iter_child_nodes(node.args) if isinstance(each, ast.arg)]
        self.local, self.declared_global = bound_names([*self.parameters, *self.body])
        self.is_generator = isinstance(node, ast.FunctionDef | ast.Lambda) and bool(has_yield(self.body))

    @classmethod
    def of(cls, node: Any, code: Code) -> Definition:
        if not hasattr(node, "definition"):
            node.definition = cls(node, code)
        definition: Definition = node.definition
        return definition

    @functools.cached_property
    def binder(self) -> types.CodeType:
        """A function with the same parameters that returns them, so that CPython binds the arguments."""
        arguments = copy.copy(self.node.args)
        for field, value in ast.iter_fields(arguments):
            if isinstance(value, ast.arg):
                setattr(arguments, field, ast.arg(value.arg))
            elif field.endswith("args"):
                setattr(arguments, field, [ast.arg(each.arg) for each in value])
        arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
        names = [each.arg for each in self.parameters]
        body = ast.Dict([*map(ast.Constant, names)], [ast.Name(name, ast.Load()) for name in names])
        module = compile(
            ast.fix_missing_locations(ast.Expression(ast.Lambda(arguments, body))), "<binder>", "eval"
        )
        return next(each for each in module.co_consts if isinstance(each, types.CodeType))


class Function:
    """Calling one re-enters the front end, so CPython and library code can be handed it like any function."""

    __slots__ = ("definition", "scope", "defaults", "keyword_defaults", "__dict__")

    def __init__(
        self,
        definition: Definition,
        scope: Scope,
        defaults: tuple[Any, ...],
        keyword_defaults: Mapping[str, Any],
    ) -> None:
        self.definition, self.scope = definition, scope
        self.defaults, self.keyword_defaults = defaults, tuple(keyword_defaults.items())
        self.__name__ = self.__qualname__ = definition.code.name.rpartition(".")[2]

    @classmethod
    def of(cls, function: types.FunctionType, is_library: bool) -> Function:
        listing, node, class_name = source.find(function)
        name = function.__code__.co_qualname.rpartition("<locals>.")[2]
        definition = Definition.of(node, Code(listing, name, class_name, is_library))
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        outer = Scope(Names(function.__globals__, cells=cells))
        return cls(definition, outer, function.__defaults__ or (), function.__kwdefaults__ or {})

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        binder: Callable[..., dict[str, Any]] = types.FunctionType(
            self.definition.binder, {}, None, self.defaults
        )
        binder.__kwdefaults__, binder.__qualname__ = dict(self.keyword_defaults), self.definition.code.name
        return binder(*args, **kwargs)

    def new_scope(self, arguments: Mapping[str, Any]) -> Scope:
        names = Names(self.scope.names.globals, self.definition.local, self.definition.declared_global)
        scope = Scope(names, self.scope)
        scope.update(arguments)
        return scope

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if recording.current() is None:
            raise TypeError(
                f"`{self.__name__}` was defined inside compiled code, and can be called only there"
            )
        return recording.invoke(self, *args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


@dataclass(eq=False)
class Choice:
    """One of several functions or Cells. Which one is known only when the graph runs."""

    index: Any
    options: tuple[Any, ...]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return recording.invoke(self, *args, **kwargs)
