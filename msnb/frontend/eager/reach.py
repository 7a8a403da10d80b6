"""What a call can get at by itself, through its arguments, attributes, closures and globals."""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Callable, Iterable
from typing import Any

from msnb.core.tensor import Tensor
from msnb.frontend.objects.origins import ATOMS, is_plain_object, items_in, origin_of, viewed_by
from msnb.frontend.objects.places import ClosureCell, attribute_names
from msnb.ir.callers import Origin


def within_reach(function: Any, given: Iterable[Any]) -> list[Any]:
    """Of a library's objects, only the one that is called is looked into."""
    return _reached([function, *given, *_attributes(getattr(function, "__self__", function))], _held_by)


def held_in(thing: Any, in_objects: bool = False) -> list[Any]:
    """The thing, and all in the containers in it. With `in_objects`, also in attributes."""

    def parts(each: Any) -> list[Any]:
        attributes = _attributes(each) if in_objects and is_plain_object(each) else []
        return [*(item for _, item in items_in(each)), *attributes]

    return _reached([thing], parts)


def _reached(waiting: list[Any], parts: Callable[[Any], list[Any]]) -> list[Any]:
    found: dict[int, Any] = {}
    while waiting:
        if id(thing := waiting.pop()) not in found and not isinstance(thing, (Tensor, *ATOMS)):
            found[id(thing)] = thing
            waiting += parts(thing)
    return [*found.values()]


def _held_by(thing: Any) -> list[Any]:
    if isinstance(thing, types.MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, types.FunctionType | type) and origin_of(thing) is not Origin.USER:
        return []
    if isinstance(thing, types.FunctionType):
        named = map(thing.__globals__.get, _globals_read(thing.__code__))
        captured = (ClosureCell(cell).get() for cell in thing.__closure__ or ())
        return [*named, *captured, thing.__defaults__, thing.__kwdefaults__]
    if isinstance(thing, types.GeneratorType) and (frame := thing.gi_frame):
        return [*frame.f_locals.values(), *map(frame.f_globals.get, _globals_read(frame.f_code))]
    if isinstance(thing, type):
        return [*vars(thing).values(), *thing.__bases__]
    items = [*(item for _, item in items_in(thing)), *viewed_by(thing)]
    return [*items, type(thing), *_attributes(thing)] if is_plain_object(thing) else items


def _attributes(thing: Any) -> list[Any]:
    if isinstance(thing, types.ModuleType | type | Tensor):
        return []
    return [getattr(thing, name, None) for name in attribute_names(thing)]


@functools.lru_cache(maxsize=1024)
def _globals_read(code: types.CodeType) -> frozenset[str]:
    own = frozenset(step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    return own.union(*(_globals_read(each) for each in code.co_consts if isinstance(each, types.CodeType)))
