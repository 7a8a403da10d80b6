"""Who runs a call: the front end, CPython at compile time, or CPython on every run of the graph."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import types
from collections.abc import Mapping
from typing import Any

from msnb.core import recording, trees
from msnb.core.operands import Opaque, value_in
from msnb.core.recording import COMPILED_IN_PLACE
from msnb.frontend.calls import attributes, builtins, compile_time, lists, recursion
from msnb.frontend.objects.functions import Choice, Function
from msnb.frontend.objects.origins import origin_of
from msnb.frontend.objects.places import MISSING
from msnb.frontend.paths import control, host
from msnb.frontend.paths.trace import Trace
from msnb.ir.callers import Origin

Arguments = tuple[Any, ...]
Keywords = Mapping[str, Any]

_MANAGER_CODE = contextlib.contextmanager(iter).__code__


def call(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    if isinstance(function, Function):
        if function.definition.is_generator:
            return trace.start_generator(function, function.bind(args, kwargs))
        return recursion.call(trace, function, function.bind(args, kwargs))
    if isinstance(function, types.MethodType) and isinstance(
        function.__func__, types.FunctionType | Function
    ):
        _keep_outside(trace, function, function.__self__, "self")
        if origin_of(type(function.__self__)) is not Origin.IMPURE:
            return call(trace, function.__func__, (function.__self__, *args), kwargs)
    if isinstance(function, types.BuiltinMethodType):
        _keep_outside(trace, function, function.__self__, f"{trace.watcher.label(function)}.__self__")
    if isinstance(function, functools.partial):
        _keep_outside(trace, function, (function.func, *function.args, function.keywords), "partial")
        return call(trace, function.func, (*function.args, *args), {**function.keywords, **kwargs})
    if isinstance(function, staticmethod):
        return call(trace, function.__func__, args, kwargs)
    if (
        isinstance(function, Choice)
        or any(isinstance(arg, Choice) for arg in args)
        and compile_time.looks_into(function)
    ):
        return control.with_choices_made(
            trace, lambda _, made, *given: call(trace, made, given, kwargs), function, *args
        )
    if isinstance(function, Opaque):
        return host.defer(trace, host.call_method, (function, "__call__", *args), kwargs)
    if not callable(function):
        raise TypeError(f"'{type(function).__name__}' object is not callable")
    if trace.heap.has_growing_lists and (result := lists.call(trace, function, args, kwargs)) is not MISSING:
        return result
    if (result := builtins.call(trace, function, args, kwargs)) is not MISSING:
        return result
    if method := attributes.special(trace, function, "__call__"):
        return call(trace, method, args, kwargs)
    return _call_by_origin(trace, function, args, kwargs)


def _keep_outside(trace: Trace, whole: Any, part: Any, label: str) -> None:
    """What an object from outside holds is from outside too."""
    if trace.watcher.is_outside(whole):
        for each in part if isinstance(part, tuple) else [part]:
            trace.came_in(each, label)


def _call_by_origin(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    origin = origin_of(function)
    if isinstance(function, types.FunctionType) and _is_compiled(function, origin):
        return call(trace, _as_function(trace, function, origin), args, kwargs)
    if origin is Origin.USER and isinstance(function, type) and type(function).__call__ is type.__call__:
        return _instantiate(trace, function, args, kwargs)
    if origin is Origin.LIBRARY:
        return compile_time.call_library(trace, function, args, kwargs)
    if origin is Origin.IMPURE:
        return host.defer(trace, function, args, kwargs)
    result = compile_time.call_now(trace, _in_sight(function), args, kwargs)
    if isinstance(function, _MEMOIZED) and all(
        value_in(leaf) is None for leaf in trees.leaves((args, dict(kwargs), result))
    ):
        # What `lru_cache` remembers can be cleared, so each call of the graph asks it again.
        again = _CallOf(args, tuple(kwargs.items()))
        trace.watcher.require(f"{function.__name__}(...)", again, function, "", result)
    return result


_MEMOIZED = type(functools.cache(len))


@dataclasses.dataclass(frozen=True)
class _CallOf:
    args: Arguments
    kwargs: tuple[tuple[str, Any], ...]

    def __call__(self, function: Any, _: str) -> Any:
        return function(*self.args, **dict(self.kwargs))


def _is_compiled(function: types.FunctionType, origin: Origin) -> bool:
    return origin is Origin.USER or origin is Origin.LIBRARY and function.__code__ in COMPILED_IN_PLACE


def _as_function(trace: Trace, function: types.FunctionType, origin: Origin) -> Function:
    if id(function) not in trace.functions:
        trace.functions[id(function)] = function, Function.of(function, is_library=origin is Origin.LIBRARY)
        if origin is Origin.USER:
            trace.watcher.saw_function(function)
    return trace.functions[id(function)][1]


def _instantiate(trace: Trace, cls: Any, args: Arguments, kwargs: Keywords) -> Any:
    if cls.__new__ is object.__new__:
        instance = object.__new__(cls)
    else:
        instance = call(trace, attributes.get_attribute(trace, cls, "__new__"), (cls, *args), kwargs)
    if isinstance(trace.heap.notice(instance), cls):
        kwargs = {**_made_defaults(trace, cls, len(args), kwargs), **kwargs}
        initialize = attributes.class_member(trace, type(instance), "__init__")
        if initialize is not object.__init__ or cls.__new__ is object.__new__:
            call(trace, initialize, (instance, *args), kwargs)
    return instance


def _made_defaults(trace: Trace, cls: Any, positional: int, given: Keywords) -> Keywords:
    """A dataclass's generated `__init__` has no source, so its default factories are called from here."""
    initialize = cls.__init__
    if not dataclasses.is_dataclass(cls) or origin_of(initialize) is not Origin.PURE:
        return {}
    bound = list(inspect.signature(initialize).parameters)[1 : 1 + positional]
    fields = [each for each in dataclasses.fields(cls) if each.init and each.name not in (*bound, *given)]
    return {
        each.name: call(trace, each.default_factory, (), {})
        for each in fields
        if callable(each.default_factory)
    }


def _in_sight(function: Any) -> Any:
    """If `contextlib.contextmanager` made the function, one like it whose generator the front end runs."""
    if isinstance(function, types.FunctionType) and function.__code__ is _MANAGER_CODE:
        return contextlib.contextmanager(functools.partial(recording.invoke, vars(function)["__wrapped__"]))
    return function
