"""CPython may call back into the user's code, as `sorted` calls `__lt__`, where the front end cannot follow.

Such code runs once, at compile time. So what it reads is guarded, and any effect is refused.
"""

from __future__ import annotations

import contextlib
import dis
import inspect
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from msnb.core.operands import Operand
from msnb.frontend.objects.origins import ATOMS, origin_of
from msnb.frontend.objects.places import MISSING, Entry
from msnb.frontend.paths.trace import Trace
from msnb.ir.callers import Origin, origin_of_module

_INERT = ATOMS | {list, tuple, dict, set, frozenset, slice, np.ndarray}
_FEW = 8
"""With more items than this, watching the call is quicker than looking into each."""


def may_call_back(function: Any, given: Sequence[Any]) -> bool:
    """False only for a function written in C that is given nothing with code in it."""
    is_built_in = (
        isinstance(function, types.BuiltinFunctionType | np.ufunc)
        or isinstance(function, type)
        and function in _INERT
    )
    return not is_built_in or any(map(_may_hold_code, given))


def _may_hold_code(value: Any) -> bool:
    if type(value) not in _INERT:
        return not isinstance(value, Operand | np.generic)
    if not isinstance(value, list | tuple) or ATOMS.issuperset(map(type, value)):
        return False
    return len(value) > _FEW or any(map(_may_hold_code, value))


@contextlib.contextmanager
def watching(trace: Trace, caller: str) -> Iterator[None]:
    def on_event(frame: types.FrameType, event: str, _: Any) -> None:
        if event != "call" or not _is_users(frame) or _is_harmless(trace, frame):
            return
        if not _has_interrupted(frame, start):  # asked last, since it goes up the whole stack
            raise trace.error(
                f"`{caller}` calls `{frame.f_code.co_qualname}`, out of the compiler's sight",
                "It could have effects, or read what may change. Call it directly instead.",
            )

    start = sys._getframe(2)  # the one with the `with`
    outer = sys.gettrace()  # not the profiler's hook, which cannot be put back if it is cProfile's
    sys.settrace(on_event)
    try:
        yield
    finally:
        sys.settrace(outer)


def _has_interrupted(frame: types.FrameType | None, start: types.FrameType) -> bool:
    """Whether a finalizer or a signal's handler is running. A handler is given the frame that it stopped."""
    while frame is not None and frame is not start:
        names, rest, _, values = inspect.getargvalues(frame)
        given = [*map(values.get, names), *(more if type(more := values.get(rest or "")) is tuple else ())]
        if frame.f_code.co_name == "__del__" or any(each is frame.f_back for each in given):
            return True
        frame = frame.f_back
    return False


def _is_users(frame: types.FrameType) -> bool:
    is_generated = frame.f_code.co_filename.startswith(("<string>", "<frozen"))
    return not is_generated and origin_of_module(frame.f_globals.get("__name__", "")) is Origin.USER


def _is_harmless(trace: Trace, frame: types.FrameType) -> bool:
    code = frame.f_code
    if code.co_flags & inspect.CO_GENERATOR and code.co_name != "<genexpr>" or "random" in code.co_names:
        return False
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL":
            value = trace.heap.read(Entry(frame.f_globals, step.argval))
            value = frame.f_builtins.get(step.argval) if value is MISSING else value
            trace.watcher.saw_all_of(value, trace.heap.original_attributes)
            origin = origin_of_module(value.__name__) if inspect.ismodule(value) else origin_of(value)
            if origin is Origin.IMPURE:
                return False
        elif step.opname in ("STORE_GLOBAL", "STORE_ATTR") and not code.co_name.endswith("init__"):
            return False
    return (
        code.co_name.startswith("<")
        and code.co_name != "<lambda>"
        or all(callable(frame.f_locals.get(name)) for name in code.co_freevars)
    )
