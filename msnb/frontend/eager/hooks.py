"""What rewritten code calls. Outside a transform, and in compiled code, each hook does what Python would."""

from __future__ import annotations

import collections
import copy
import functools
import itertools
import math
import operator
import sys
import threading
import types
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from msnb.core import recording, trees
from msnb.core.interop import leaving
from msnb.core.interop.arrays import as_complex, is_numerical
from msnb.core.interop.proxies import ArrayProxy, Proxy, ScalarProxy, as_float
from msnb.core.tensor import Tensor
from msnb.frontend.eager import rewriting
from msnb.frontend.eager.arrays import OnTape, is_marked, out_of_sight
from msnb.frontend.eager.reach import within_reach
from msnb.frontend.objects import source
from msnb.frontend.objects.origins import ATOMS, Origin, origin_of, origin_of_module
from msnb.primitives.scalars import MATH, MATH_QUESTIONS


class _Run:
    """From the start of the outermost transform's call of the user's function, to its end."""

    def __init__(self) -> None:
        self.arrays = OnTape()
        self.met: dict[int, Any] = {}  # the functions and classes that have been looked at
        self.hooked: list[types.FunctionType] = []

    def follow(self, thing: Any) -> None:
        """Have it run with hooks if it is the user's function, and its methods if it is such a class."""
        if id(thing) in self.met:
            return
        if isinstance(thing, types.FunctionType):
            self.met[id(thing)] = thing
            if _lend_hooks(thing):
                self.hooked.append(thing)
        elif isinstance(thing, type):
            self.met[id(thing)] = thing
            for cls in thing.__mro__ if _is_users(thing) else ():
                for member in [*vars(cls).values()] if origin_of(cls) is Origin.USER else ():
                    self.follow(member)
        elif isinstance(thing, _WRAPPERS):
            for name in _WRAPPED:
                self.follow(getattr(thing, name, None))


_WRAPPERS = (
    types.MethodType, functools.partial, staticmethod, classmethod, property, functools.cached_property,
    type(functools.cache(len)), np.vectorize,
)  # fmt: skip
_WRAPPED = "__func__", "func", "fget", "fset", "__wrapped__", "pyfunc"
_run: ContextVar[_Run | None] = ContextVar("run with hooks", default=None)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """How a transform calls the user's function."""
    if recording.current() is not None:
        return recording.invoke(function, *args, **kwargs)
    if (run := _run.get()) is not None:
        return run.arrays.all_latest(callee(seen(function))(*args, **kwargs))
    token = _run.set(run := _Run())
    try:
        return run.arrays.checked(call(function, *args, **kwargs))
    finally:
        _run.reset(token)
        for each in run.hooked:
            _take_hooks_back(each)
        run.arrays.write_back()


# A function is lent the rewritten code. So it has its hooks whoever calls it, even an operator or `map`.

_hooked_codes: dict[tuple[types.CodeType, str], types.CodeType | None] = {}
_borrowers = collections.Counter[types.FunctionType]()  # threads may differentiate one function at once
_own_codes: dict[types.FunctionType, types.CodeType] = {}
_lock = threading.Lock()
MOST_REMEMBERED = 4096


def _lend_hooks(function: types.FunctionType) -> bool:
    with _lock:
        if function not in _borrowers:
            code = function.__code__
            if source.is_rewritten(code) or origin_of(function) is not Origin.USER:
                return False
            if (key := (code, code.co_filename)) not in _hooked_codes:
                if len(_hooked_codes) >= MOST_REMEMBERED:
                    _hooked_codes.clear()
                _hooked_codes[key] = rewriting.with_hooks(function, sys.modules[__name__])
            if (hooked := _hooked_codes[key]) is None:
                return False
            _own_codes[function], function.__code__ = code, hooked
        _borrowers[function] += 1
        return True


def _take_hooks_back(function: types.FunctionType) -> None:
    with _lock:
        _borrowers[function] -= 1
        if not _borrowers[function]:
            del _borrowers[function]
            function.__code__ = _own_codes.pop(function)


def _is_users(cls: type) -> bool:
    """A Cell is written for Tensors, and is left to run at full speed."""
    return origin_of(cls) is Origin.USER and all(
        origin_of(each) is not Origin.LIBRARY for each in cls.__mro__
    )


# Values

_INERT: set[type] = {
    *ATOMS,
    Tensor,
    ArrayProxy,
    ScalarProxy,
    list,
    tuple,
    dict,
    slice,
    types.ModuleType,
    types.BuiltinFunctionType,
}
"""Classes whose objects need nothing from `seen`."""
_NOT_USERS: weakref.WeakSet[type] = weakref.WeakSet()
"""Others like those, as they are met."""


def seen(value: Any) -> Any:
    if (cls := type(value)) in _INERT or (run := _run.get()) is None or cls in _NOT_USERS:
        return value
    if cls is np.ndarray:
        return run.arrays.latest(value)
    if isinstance(value, np.inexact | np.ndarray):  # a scalar, or of a subclass, which no proxy can stand for
        is_a_nan = isinstance(value, np.inexact) and value != value
        if run.arrays.has_marked and (is_a_nan and is_marked(value) or run.arrays.is_out_of_date(value)):
            raise out_of_sight()
        return value
    if cls is types.GeneratorType:
        is_unseen = run.arrays.proxies and _lacks_hooks(value)
        if is_unseen and any(map(run.arrays.is_out_of_date, within_reach(value, ()))):
            raise out_of_sight()
    elif isinstance(value, (types.FunctionType, type, *_WRAPPERS)):
        run.follow(value)
    elif id(cls) not in run.met:
        run.follow(cls)
        if not _is_users(cls):
            _NOT_USERS.add(cls)
    return value


def _lacks_hooks(generator: Any) -> bool:
    """One of the user's that began before the transform did."""
    frame = generator.gi_frame
    is_users = frame is not None and origin_of_module(frame.f_globals.get("__name__", "")) is Origin.USER
    return is_users and not source.is_rewritten(generator.gi_code)


def dtype_of(owner: Any) -> Any:
    return owner._tensor_type.dtype if isinstance(owner, Proxy) else seen(owner.dtype)


def items(iterable: Any) -> Any:
    """The body of a loop may write a tensor into the array that the loop goes over."""
    if type(iterable) is np.ndarray and iterable.ndim:
        return (seen(iterable)[index] for index in range(len(iterable)))
    if type(iterable) is types.GeneratorType and _lacks_hooks(iterable):
        return map(next, map(seen, itertools.repeat(iterable)))
    return map(seen, iterable) if type(iterable) in (list, tuple) else iterable


# Calls


def callee(function: Any) -> Any:
    """What to call in its place. The user's frame makes the call, as `super` and `locals` need."""
    if (run := _run.get()) is None or type(function) is types.FunctionType and function in _borrowers:
        return function
    if (own := _BUILTINS.get(id(function))) is not None:
        return functools.partial(own, function)
    if type(function) is functools.partial:
        return functools.partial(callee(function.func), *map(seen, function.args), **function.keywords)
    if is_numerical(function):
        return functools.partial(_call_numpy, run.arrays, function)
    if run.arrays.proxies and not _is_in_sight(function):
        return functools.partial(_without_hooks, function)
    return function


def _is_in_sight(function: Any) -> bool:
    """It has hooks, or is one of Python's own, which only hand arrays on."""
    function = function.__func__ if isinstance(function, types.MethodType) else function
    if origin_of(function) is Origin.PURE or not callable(function):
        return True
    if isinstance(function, types.FunctionType):
        return source.is_rewritten(function.__code__)
    return _is_users(function if isinstance(function, type) else type(function))


def _without_hooks(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """If it could read an array that is out of date, the user's code in it gets hooks, or it is refused."""
    if (run := _run.get()) is None:
        return function(*args, **kwargs)
    origin = origin_of(getattr(function, "__func__", function))
    if origin is Origin.LIBRARY or function is copy.deepcopy:
        args = tuple(map(run.arrays.all_latest, args))
    reach = within_reach(function, (*args, *kwargs.values())) if run.arrays.proxies else []
    if any(map(run.arrays.is_out_of_date, reach)):
        if origin not in (Origin.USER, Origin.LIBRARY) or not all([_can_follow(run, each) for each in reach]):
            raise out_of_sight()
    return function(*args, **kwargs)


def _can_follow(run: _Run, thing: Any) -> bool:
    if isinstance(thing, types.FunctionType) and origin_of(thing) is Origin.USER:
        run.follow(thing)
        return source.is_rewritten(thing.__code__)
    return not (origin_of(type(thing)) is Origin.LIBRARY and getattr(thing, "compiles", False))


def _call_numpy(arrays: OnTape, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(owner := getattr(function, "__self__", None)) is np.ndarray:
        function = getattr(arrays.latest(owner), function.__name__)
    if getattr(function, "__name__", "") != "shuffle":  # which has to get the user's own list
        args, kwargs = arrays.all_latest((args, kwargs))
    result = arrays.call(function, args, kwargs)
    return function(*args, **kwargs) if result is NotImplemented else result


def _with_latest(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For one that looks into the containers that it is given."""
    run = _run.get()
    return function(*(args if run is None else map(run.arrays.all_latest, args)), **kwargs)


def _is_differentiated(value: Any) -> bool:
    return isinstance(value, Tensor) and leaving.is_differentiated(value)


def _float(function: Any, *args: Any) -> Any:
    return as_float(*args) if len(args) == 1 and _is_differentiated(args[0]) else function(*args)


def _complex(function: Any, *args: Any, **kwargs: Any) -> Any:
    return (as_complex if any(map(_is_differentiated, args)) else function)(*args, **kwargs)


def _math(function: Any, *args: Any, **kwargs: Any) -> Any:
    if not any(map(_is_differentiated, (*args, *kwargs.values()))):
        return function(*args, **kwargs)
    numbers, named = trees.map_leaves(
        lambda x: Tensor.item(x) if isinstance(x, Tensor) else x, (args, kwargs)
    )
    answer = function(*numbers, **named)  # which raises Python's own errors
    if (on_tensors := MATH.get(f"math.{function.__name__}")) is None:
        return answer
    return ScalarProxy.of(Tensor(on_tensors(*(Tensor(_float(float, each), np.float64) for each in args))))


def _fsum(function: Any, terms: Any) -> Any:
    terms = list(terms)
    return (
        sum(_float(float, each) for each in terms) if any(map(_is_differentiated, terms)) else function(terms)
    )


def _dist(function: Any, p: Any, q: Any) -> Any:
    offsets = [a - b for a, b in zip(p, q, strict=True)]
    return _math(math.hypot, *offsets) if any(map(_is_differentiated, offsets)) else function(p, q)


def _by_class(function: Any, *args: Any, **kwargs: Any) -> Any:
    """A proxy answers as what it stands for."""
    if function is type and len(args) == 3:  # a new class belongs to the module of the frame that makes it
        args = *args[:2], {"__module__": sys._getframe(1).f_globals.get("__name__"), **args[2]}
    return function(*(each.example() if isinstance(each, Proxy) else each for each in args), **kwargs)


def _over_items(function: Any, *args: Any, **kwargs: Any) -> Any:
    return function(
        *(items(each) if function is not iter or type(each) is np.ndarray else each for each in args),
        **kwargs,
    )


def _applying(function: Any, applied: Any, *args: Any) -> Any:
    """`map` or `reduce`, whose third argument is no iterable."""
    count = len(args) if function is map else 1
    return function(callee(seen(applied)), *map(items, args[:count]), *args[count:])


def _ordering(function: Any, *args: Any, key: Any = None, **kwargs: Any) -> Any:
    """The items that it gives are the user's own. Only what is compared has proxies put in."""
    if (run := _run.get()) is not None:
        given = (lambda item: item) if key is None else callee(key)
        key = lambda item: run.arrays.all_latest(given(item))  # noqa: E731
    return function(*map(items, args) if len(args) == 1 else args, key=key, **kwargs)


def _sum(function: Any, terms: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(items(terms), *args, **kwargs)


_INSTEAD: dict[Callable[..., Any], list[Any]] = {
    _float: [float],
    _complex: [complex],
    _math: [getattr(math, label.removeprefix("math.")) for label in (*MATH, *MATH_QUESTIONS)],
    _fsum: [math.fsum],
    _dist: [math.dist],
    _by_class: [isinstance, np.isscalar, type],
    _over_items: [enumerate, iter, zip],
    _ordering: [min, max, sorted],
    _sum: [sum],
    _with_latest: [print],
    _without_hooks: [copy.deepcopy],
    _applying: [map, functools.reduce],
}
_BUILTINS = {id(function): own for own, functions in _INSTEAD.items() for function in functions}


# Operators and writes


class _Target:
    """What is subscripted in place of an array, or of `np.r_`."""

    def __init__(self, arrays: OnTape, owner: Any) -> None:
        self.arrays, self.owner = arrays, owner

    def __getitem__(self, key: Any) -> Any:
        joined = self.arrays.joined(self.owner, key)
        return self.owner[key] if joined is NotImplemented else joined

    def __setitem__(self, key: Any, value: Any) -> None:
        arrays = self.arrays
        value = arrays.all_latest(value)
        arrays.to_be_written(arrays.latest(self.owner), value)[key] = value

    real = property(fset=lambda self, value: target(self.owner.real).__setitem__(..., value))
    imag = property(fset=lambda self, value: target(self.owner.imag).__setitem__(..., value))


def target(owner: Any) -> Any:
    is_numpys = isinstance(owner, np.ndarray | np.flatiter) or owner is np.r_ or owner is np.c_
    return _Target(run.arrays, owner) if is_numpys and (run := _run.get()) else owner


def binary(left: Any, name: str, right: Any) -> Any:
    function = getattr(operator, name)
    result = NotImplemented if (run := _run.get()) is None else run.arrays.binary(function, left, right)
    return function(left, right) if result is NotImplemented else result


def update(old: Any, name: str, change: Any) -> Any:
    """A name keeps its array, which is given its last values when the transform ends."""
    if name == "imod" and isinstance(old, str | bytes):
        return old % change  # a tensor tells formatting by the operator
    new = binary(seen(old), name, change)
    return old if type(old) is np.ndarray and new is seen(old) else new


def updating_item(owner: Any, key: Any) -> Callable[[str, Any], None]:
    """The item is read before the right side is computed, as Python does it."""
    old = owner[key]

    def finish(name: str, change: Any) -> None:
        run = _run.get()
        part = run.arrays.part_to_update(seen(old), change) if run and type(owner) is np.ndarray else old
        target(owner)[key] = update(part, name, change)

    return finish


def updating_attribute(owner: Any, attribute: str) -> Callable[[str, Any], None]:
    old = getattr(owner, attribute)
    return lambda name, change: setattr(owner, attribute, update(old, name, change))
