"""Keeps msnb's own frames out of the notebook's tracebacks, so that an error shows the user's lines."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Mapping
from types import FrameType, TracebackType
from typing import Any

from msnb.context import settings
from msnb.ir.callers import Origin, origin_of_module
from msnb.ir.errors import LocatedError

_MAGICS = "msnb.notebook.magics"


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "__main__"))


def without_msnb(start: TracebackType | None) -> TracebackType | None:
    """The traceback less msnb's frames, and those of the libraries that msnb called."""
    kept: list[TracebackType] = []
    is_inside = False
    while start is not None:
        module = _module(start.tb_frame)
        if module == _MAGICS and not is_inside:  # IPython's way into the magic says nothing either
            while kept and _module(kept[-1].tb_frame).startswith("IPython.core.interactiveshell"):
                kept.pop()
            if len(kept) > 1 and "get_ipython" in kept[-1].tb_frame.f_code.co_names:
                kept.pop()
        origin = origin_of_module(module)
        is_inside = origin is Origin.LIBRARY or is_inside and origin is not Origin.USER
        if not is_inside:
            kept.append(start)
        start = start.tb_next
    for entry in reversed(kept):
        start = TracebackType(start, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return start


def trim(error: BaseException) -> None:
    """Take msnb's frames out of an error and of those that led to it."""
    chain = [error]
    for each in chain:
        each.__traceback__ = without_msnb(each.__traceback__)
        chain += [cause for cause in (each.__cause__, each.__context__) if cause and cause not in chain]


def showing_users_frames(show: Callable[..., None], missing: Mapping[str, str]) -> Callable[..., None]:
    """Wraps the shell's `showtraceback`. `missing` says why some names are not in the notebook."""

    def showtraceback(exc_tuple: Any = None, *args: Any, **kwargs: Any) -> None:
        error = (exc_tuple or sys.exc_info())[1]
        if error is None:
            return show(exc_tuple, *args, **kwargs)
        if isinstance(error, NameError) and getattr(error, "name", None) in missing:
            error.add_note(missing[str(error.name)])
        if settings.verify_passes:
            if isinstance(error, LocatedError):
                traceback.print_tb(error.__traceback__)
        else:
            trim(error)
        # IPython lays out any SyntaxError its own way, so it is not told that one of ours is one.
        is_our_syntax_error = isinstance(error, LocatedError) and isinstance(error, SyntaxError)
        kind = LocatedError if is_our_syntax_error else type(error)
        return show((kind, error, error.__traceback__), *args, **kwargs)

    return showtraceback
