"""One run of the user's code under a transform, and the functions that have hooks while it lasts."""

from __future__ import annotations

import collections
import functools
import threading
import types
from contextvars import ContextVar
from typing import Any

import numpy as np

from msnb.frontend.eager import rewriting
from msnb.frontend.eager.arrays import OnTape
from msnb.frontend.objects import source
from msnb.frontend.objects.origins import origin_of
from msnb.ir.callers import Origin


class Run:
    """From the start of the outermost transform's call of the user's function, to its end."""

    def __init__(self, hooks: types.ModuleType) -> None:
        self.hooks, self.arrays = hooks, OnTape()
        self.met: dict[int, Any] = {}  # the functions and classes that have been looked at
        self.hooked: list[types.FunctionType] = []

    def follow(self, thing: Any) -> None:
        """Have it run with hooks if it is the user's function, and its methods if it is such a class."""
        if id(thing) in self.met:
            return
        if isinstance(thing, types.FunctionType):
            self.met[id(thing)] = thing
            if _lend_hooks(thing, self.hooks):
                self.hooked.append(thing)
        elif isinstance(thing, type):
            self.met[id(thing)] = thing
            for cls in thing.__mro__ if is_users(thing) else ():
                for member in [*vars(cls).values()] if origin_of(cls) is Origin.USER else ():
                    self.follow(member)
        elif isinstance(thing, WRAPPERS):
            for name in _WRAPPED:
                self.follow(getattr(thing, name, None))

    def end(self) -> None:
        for function in self.hooked:
            _take_hooks_back(function)
        self.arrays.write_back()


WRAPPERS = (
    types.MethodType, functools.partial, staticmethod, classmethod, property, functools.cached_property,
    type(functools.cache(len)), np.vectorize,
)  # fmt: skip
_WRAPPED = "__func__", "func", "fget", "fset", "__wrapped__", "pyfunc"
current: ContextVar[Run | None] = ContextVar("run with hooks", default=None)


# A function is lent the rewritten code. So it has its hooks whoever calls it, even an operator or `map`.

_hooked_codes: dict[tuple[types.CodeType, str], types.CodeType | None] = {}
borrowers = collections.Counter[types.FunctionType]()  # threads may differentiate one function at once
_own_codes: dict[types.FunctionType, types.CodeType] = {}
_lock = threading.Lock()
MOST_REMEMBERED = 4096


def _lend_hooks(function: types.FunctionType, hooks: types.ModuleType) -> bool:
    with _lock:
        if function not in borrowers:
            code = function.__code__
            if source.is_rewritten(code) or origin_of(function) is not Origin.USER:
                return False
            if (key := (code, code.co_filename)) not in _hooked_codes:
                if len(_hooked_codes) >= MOST_REMEMBERED:
                    _hooked_codes.clear()
                _hooked_codes[key] = rewriting.with_hooks(function, hooks)
            if (hooked := _hooked_codes[key]) is None:
                return False
            _own_codes[function], function.__code__ = code, hooked
        borrowers[function] += 1
        return True


def _take_hooks_back(function: types.FunctionType) -> None:
    with _lock:
        borrowers[function] -= 1
        if not borrowers[function]:
            del borrowers[function]
            function.__code__ = _own_codes.pop(function)


def is_users(cls: type) -> bool:
    """A Cell is written for Tensors, and is left to run at full speed."""
    return origin_of(cls) is Origin.USER and all(
        origin_of(each) is not Origin.LIBRARY for each in cls.__mro__
    )


def written_arrays() -> OnTape | None:
    """None unless some array is out of date. Until one is, most hooks have nothing to do."""
    run = current.get()
    return run.arrays if run is not None and run.arrays.proxies else None
