"""Writes to Parameters that stand or fall together, as those of an optimizer's step do.

A write gives a Parameter a new array, so undoing it is only putting the old one back. Rows that are written
in place are copied first.
"""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


class _Journal(threading.local):
    # Each a function and its arguments. None unless a step is open.
    undos: list[tuple[Any, ...]] | None = None


journal = _Journal()


@contextlib.contextmanager
def whole_or_nothing() -> Iterator[None]:
    """An error or an interrupt undoes the writes made meanwhile. Within another step, it is part of that."""
    if journal.undos is not None:
        yield
        return
    undos: list[tuple[Any, ...]] = []
    try:
        journal.undos = undos
        yield
        undos.clear()
    finally:
        journal.undos = None
        for undo, *arguments in reversed(undos):
            undo(*arguments)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C waits until the end of this block."""
    if threading.current_thread() is not threading.main_thread() or not signal.getsignal(signal.SIGINT):
        yield
        return
    held: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            signal.raise_signal(signal.SIGINT)
