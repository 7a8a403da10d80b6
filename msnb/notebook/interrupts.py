"""Keeps Python from dropping an interrupt.

One that lands in a finalizer or a weak reference's callback cannot be raised there, so Python only reports it
and goes on. Such code runs whenever an old graph is freed, which may be in the middle of an endless loop.
"""

from __future__ import annotations

import _thread
import sys
import time
from collections.abc import Callable

DELAY = 0.02
"""Seconds. Any sooner, and the interrupt could land in the hook itself."""


def _interrupt_again() -> None:
    time.sleep(DELAY)
    _thread.interrupt_main()


def keeping_interrupts(
    hook: Callable[[sys.UnraisableHookArgs], object],
) -> Callable[[sys.UnraisableHookArgs], None]:
    """Wraps `sys.unraisablehook`."""

    def unraisablehook(dropped: sys.UnraisableHookArgs) -> None:
        if not issubclass(dropped.exc_type, KeyboardInterrupt):
            hook(dropped)
        elif sys.platform != "emscripten":  # there it is a check's time limit, which comes again by itself
            _thread.start_new_thread(_interrupt_again, ())  # unlike a Thread, it starts with no wait

    return unraisablehook
