"""Whose code a function or a class is, which decides how the front end runs it."""

from __future__ import annotations

import collections
import collections.abc
import enum
import gc
import linecache
import numbers
import re
import traceback
import types
from typing import Any, NamedTuple

import numpy as np

from msnb.core import storage
from msnb.ir.callers import Origin, is_users_frame, origin_of_module

PURE_PARTS_OF_SCIPY = "scipy.linalg.", "scipy.special."
IMPURE_NAMES = frozenset(
    "breakpoint dump fromfile genfromtxt input load loadtxt memmap open print save savetxt "
    "savez savez_compressed set_printoptions seterr tofile".split()
)

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...), type(NotImplemented)})
CONTAINERS = (list, dict, set, bytearray, collections.deque, np.ndarray)
_SUBSCRIPT_HELPERS = tuple(map(type, (np.s_, np.r_, np.c_, np.mgrid, np.ogrid)))
_VALUES = (
    *_SUBSCRIPT_HELPERS,
    *ATOMS,
    tuple,
    frozenset,
    slice,
    numbers.Number,
    np.generic,
    np.dtype,
    enum.Enum,
    re.Pattern,
)
_WINDOWS = collections.abc.MappingView, collections.abc.Iterator, types.MappingProxyType, collections.ChainMap


class HiddenState:
    """The base of the front end's own objects whose state cannot be copied or undone."""

    __slots__ = ()


def origin_of(thing: Any) -> Origin:
    """Of a class, of a function, or of a method built into Python or an extension."""
    owner = getattr(thing, "__self__", None)
    if isinstance(thing, types.FunctionType):
        # dataclass and namedtuple write their methods with `exec`.
        if thing.__code__.co_filename == "<string>" and thing.__name__.startswith("__"):
            return Origin.PURE
        if f"{thing.__module__}.".startswith(PURE_PARTS_OF_SCIPY):  # perhaps in a wrapper from another part
            return Origin.PURE
        origin = origin_of_module(thing.__globals__.get("__name__") or "__main__")
    elif isinstance(thing, type):
        module: object = thing.__module__  # of the class of Cython's functions, it can be a descriptor
        origin = origin_of_module(module) if isinstance(module, str) else Origin.IMPURE
    elif owner is not None and not isinstance(owner, types.ModuleType):
        definer = next((cls for cls in type(owner).__mro__ if thing.__name__ in vars(cls)), owner)
        origin = origin_of(definer) if isinstance(definer, type) else Origin.IMPURE
    elif isinstance(thing, types.BuiltinFunctionType) or type(thing).__name__ == "cython_function_or_method":
        origin = origin_of_module(thing.__module__ or "builtins")
    else:
        origin = origin_of(getattr(thing, "__objclass__", type(thing)))
    return (
        Origin.IMPURE if origin is Origin.PURE and getattr(thing, "__name__", "") in IMPURE_NAMES else origin
    )


def is_plain_object(thing: Any) -> bool:
    """Whether all of an object's state is in attributes that the front end can follow."""
    if isinstance(thing, (type, HiddenState, *_VALUES)):
        return False
    return type(thing) is types.SimpleNamespace or origin_of(type(thing)) in (Origin.USER, Origin.LIBRARY)


def is_consumable(thing: Any) -> bool:
    """Whether using it may change it in a way that cannot be undone, as with an iterator."""
    abc = collections.abc
    is_collection = isinstance(thing, abc.MutableSequence | abc.MutableMapping | abc.MutableSet)
    return isinstance(thing, abc.Iterator) or is_collection and has_hidden_state(thing)


def items_in(thing: Any) -> list[tuple[Any, Any]]:
    """What a container holds that could itself change, each with its key or position."""
    if isinstance(thing, dict):
        pairs = [*thing.items(), *((key, key) for key in thing)]
    elif isinstance(thing, np.ndarray):
        pairs = list(enumerate(thing.flat)) if thing.dtype.hasobject else []
    else:
        pairs = list(enumerate(thing)) if isinstance(thing, (*CONTAINERS, tuple, frozenset)) else []
    return [(key, item) for key, item in pairs if type(item) not in ATOMS]


def viewed_by(thing: Any) -> list[Any]:
    """The containers that `thing` is a window on, if it is one: what changes in them changes in it."""
    if storage.is_view(thing):
        return [storage.base_of(thing)]
    if isinstance(thing, np.ndarray | np.flatiter):
        return [] if thing.base is None else [thing.base]
    is_window = isinstance(thing, _WINDOWS) and not isinstance(thing, types.GeneratorType)
    if not is_window or origin_of(type(thing)) is not Origin.PURE:
        return []
    # A dict's view or a list's iterator will not say what it looks at, except to the garbage collector.
    held = thing.maps if isinstance(thing, collections.ChainMap) else gc.get_referents(thing)
    held = [each for part in held for each in (part if type(part) is tuple else [part])]
    return [each for part in held for each in ([part] if isinstance(part, CONTAINERS) else viewed_by(part))]


def has_hidden_state(thing: Any) -> bool:
    """Whether it is something like a file, an iterator or a random generator, which no guard can check."""
    known = (*_VALUES, *CONTAINERS, types.ModuleType)
    return not (isinstance(thing, known) or callable(thing) or is_plain_object(thing))


class UsersLine(NamedTuple):
    filename: str
    number: int
    function: str

    def __str__(self) -> str:
        text = linecache.getline(self.filename, self.number).strip()
        return f"  Line {self.number}, in {self.function}\n    {text}".rstrip()


def users_lines(error: BaseException) -> list[UsersLine]:
    """The lines of the user's own code that an error came through, outermost first."""
    return [
        UsersLine(frame.f_code.co_filename, number or frame.f_code.co_firstlineno, frame.f_code.co_name)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if is_users_frame(frame)
    ]
