"""Stops code that runs for too long, also where there are no signals or threads, as in a browser."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

GRACE = 0.5
"""Seconds that stopped code gets to tidy up. If it is still running then, it is stopped again."""


class OutOfTime(KeyboardInterrupt):
    """An interrupt, so that `except Exception` lets it by, and a graph tidies up and names its line."""


def time_limit(seconds: float, running: FrameType | None = None) -> contextlib.AbstractContextManager[None]:
    """Raises OutOfTime in the block after `seconds`. Give its frame too, if the block itself has loops."""
    return _by_alarm(seconds) if has_alarms() else _Tracer(seconds).watching(running)


def has_alarms() -> bool:
    """A browser delivers none while Python runs."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return sys.platform != "emscripten" and hasattr(signal, "setitimer") and is_main_thread


@contextlib.contextmanager
def _by_alarm(seconds: float) -> Iterator[None]:
    """The better way: it slows nothing down, and it reaches into native loops and waits."""

    def stop(*_: object) -> None:
        raise OutOfTime

    handler, start = signal.signal(signal.SIGALRM, stop), time.monotonic()
    delay, interval = signal.setitimer(signal.ITIMER_REAL, seconds, GRACE)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
        if delay:  # someone else's alarm was set
            signal.setitimer(signal.ITIMER_REAL, max(delay - (time.monotonic() - start), 0.001), interval)


class _Tracer:
    """Looks at the clock before each line of Python, by the hook that debuggers use."""

    def __init__(self, seconds: float) -> None:
        self.deadline, self.event = time.monotonic() + seconds, ""

    @contextlib.contextmanager
    def watching(self, running: FrameType | None) -> Iterator[None]:
        tracer, of_frame = sys.gettrace(), running and running.f_trace
        if running:
            running.f_trace, running.f_trace_opcodes = self.look, True
        sys.settrace(self.look)
        try:
            yield
        finally:
            sys.settrace(tracer)
            if running:
                running.f_trace, running.f_trace_opcodes = of_frame or None, False

    def look(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "call" and frame.f_globals.get("__name__") == "__main__":
            frame.f_trace_opcodes = True  # `while True: pass` never begins another line
        # In Python 3.14, an error at a jump back can miss the `with` around the loop. So if instructions are
        # being reported, wait for the next one.
        previous, self.event = self.event, event
        if (previous, event) == ("opcode", "line"):
            return self.look
        if time.monotonic() > self.deadline:
            self.deadline = time.monotonic() + GRACE
            sys.setprofile(self.resume)
            raise OutOfTime
        return self.look

    def resume(self, frame: FrameType, *_: object) -> None:
        """Python drops a tracer that raises, and yet the code may catch the error and go on."""
        sys.setprofile(None)
        frame.f_trace = self.look
        sys.settrace(self.look)
