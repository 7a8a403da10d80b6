"""Whose code a module is, and so which of the running lines is the user's."""

from __future__ import annotations

import enum
import functools
import os
import site
import sys
import sysconfig
import traceback
import types
import warnings
from collections.abc import Callable
from typing import Any


class Origin(enum.Enum):
    USER = enum.auto()  # compiled by the front end
    LIBRARY = enum.auto()  # msnb's own: called at compile time, with tensors that record
    PURE = enum.auto()  # depends only on its arguments: called at compile time
    IMPURE = enum.auto()  # anything else: called on every run, by a Python node


PURE_PACKAGES = frozenset(
    "abc bisect builtins cmath collections contextlib copy dataclasses decimal enum fractions functools "
    "heapq inspect itertools json math numbers numpy operator re statistics string textwrap "
    "types typing".split()
)

# In a browser, the standard library is a zip file beside its usual folder, and there is no user's folder.
_STDLIB = sysconfig.get_path("stdlib"), os.path.dirname(os.__file__)
_INSTALLED = tuple(filter(None, {*_STDLIB, *site.getsitepackages(), site.getusersitepackages()}))


@functools.cache
def origin_of_module(name: str) -> Origin:
    package = name.partition(".")[0]
    if package == "msnb":
        return Origin.LIBRARY
    if package.lstrip("_") in PURE_PACKAGES and not name.startswith("numpy.random"):
        return Origin.PURE
    module = sys.modules.get(name)
    path = getattr(module, "__file__", None) or ""
    is_foreign = package in sys.stdlib_module_names and not path or path.startswith(_INSTALLED)
    if path.endswith((".so", ".pyd")):
        return Origin.IMPURE
    return (
        Origin.IMPURE
        if is_foreign and name != "__main__" and not _is_written_for_msnb(package)
        else Origin.USER
    )


def _is_written_for_msnb(package: str) -> bool:
    """An installed package of models is the user's code too, even its files that import only each other."""
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == package]
    return any(map(_imports_msnb, modules))


def _imports_msnb(module: Any) -> bool:
    for value in list(getattr(module, "__dict__", {}).values()):
        if isinstance(value, types.ModuleType | type | types.FunctionType):
            name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
            if str(name).partition(".")[0] in ("msnb", "mindspore"):
                return True
    return False


def is_users_frame(frame: types.FrameType) -> bool:
    """Generated code belongs to no module."""
    return "__name__" in frame.f_globals and origin_of_module(frame.f_globals["__name__"]) is Origin.USER


def calling_frame() -> types.FrameType | None:
    """Where the user's code called into msnb."""
    return next((frame for frame, _ in traceback.walk_stack(sys._getframe()) if is_users_frame(frame)), None)


def warner(category: type[Warning] = UserWarning) -> Callable[[str], None]:
    """A function that warns at the user's line that is running now, whenever it is called."""
    frame = calling_frame() or sys._getframe(1)
    place = frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__")
    shown = frame.f_globals.setdefault("__warningregistry__", {})
    return lambda message: warnings.warn_explicit(message, category, *place, shown)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """At the user's line, however deep in msnb this is."""
    warner(category)(message)
