"""What a function may read when CPython runs it, as it does a callback or a user's pass. Its code tells."""

from __future__ import annotations

import functools
import types
from typing import Any

from msnb.frontend.guards.guards import Guards, Watcher
from msnb.frontend.objects.origins import items_in, origin_of
from msnb.frontend.objects.places import ClosureCell, Entry, Place
from msnb.frontend.objects.source import own_code
from msnb.ir.callers import Origin, origin_of_module


class Reads:
    """Adds a guard for each place that some code may read."""

    def __init__(self, guards: Guards) -> None:
        self.watcher = Watcher(lambda array, label: None)
        self.watcher.guards = guards
        self.followed: set[int] = set()

    def follow(self, thing: Any, label: str) -> None:
        if id(thing) in self.followed:
            return
        self.followed.add(id(thing))
        self.watcher.admit(thing, label)
        if isinstance(thing, types.FunctionType):
            self.function(thing)
        elif _is_users(thing):
            self.attributes(thing, label)
        inside = [getattr(thing, name, None) for name in _WRAPPED] if isinstance(thing, _WRAPPERS) else []
        for item in [*inside, *(item for _, item in items_in(thing))]:
            self.follow(item, label)

    def read(self, place: Place, label: str) -> None:
        self.watcher.saw(place, place.get(), label)
        self.follow(place.get(), label)

    def function(self, function: types.FunctionType) -> None:
        if origin_of(function) is Origin.USER:
            self.watcher.saw_function(function)
            self.follow((function.__defaults__, function.__kwdefaults__), function.__name__)
            for name in _names_in(own_code(function)):
                self.read(Entry(function.__globals__, name), name)
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
                self.read(ClosureCell(cell, name), name)

    def attributes(self, thing: Any, label: str) -> None:
        for name in [name for name in getattr(thing, "__dict__", ()) if name != "__builtins__"]:
            self.watcher.require(f"{label}.{name}", _attribute, thing, name, vars(thing)[name])
            self.follow(vars(thing)[name], f"{label}.{name}")
        for cls in thing.__mro__ if isinstance(thing, type) else [type(thing)]:
            self.follow(cls, cls.__name__)


_WRAPPERS = (functools.partial, types.MethodType, staticmethod, classmethod, property)
_WRAPPED = ("func", "args", "keywords", "__func__", "__self__", "fget")


def _is_users(thing: Any) -> bool:
    """Whether it is a module, a class or an object of the user's own."""
    if isinstance(thing, types.ModuleType):
        return origin_of_module(thing.__name__) is Origin.USER
    cls = thing if isinstance(thing, type) else type(thing)
    return type(thing) is types.SimpleNamespace or origin_of(cls) is Origin.USER


def _attribute(thing: Any, name: str) -> Any:
    return vars(thing).get(name)


def _names_in(code: types.CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]
