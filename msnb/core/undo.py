"""Writes to Parameters that stand or fall together, as those of an optimizer's step do.

A write gives a Parameter a new array, so undoing it is only putting the old one back. Rows that are written
in place are copied first.
"""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, Self


class _Journal(threading.local):
    # Each a function and its arguments. None unless a step is open.
    undos: list[tuple[Any, ...]] | None = None


journal = _Journal()


def is_in_a_step() -> bool:
    return journal.undos is not None


class WholeOrNothing:
    """A step, from `begin` to `end`. An error or an interrupt undoes it. Within another, it is part of that.

    Call both inside the `with`. Ctrl-C can come as `__enter__` returns or as `__exit__` starts, where nothing
    would clean up after it, so no step may be open there.
    """

    _undos: list[tuple[Any, ...]] | None = None  # while it is the one that is open

    def __enter__(self) -> Self:
        return self

    def begin(self) -> None:
        if journal.undos is None:
            self._undos = journal.undos = []

    def end(self) -> None:
        if self._undos is not None:
            journal.undos = self._undos = None

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        undos = self._undos if kind else None
        self.end()
        for undo, *arguments in reversed(undos or ()):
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
