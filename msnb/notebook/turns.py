"""Runs a widget's work as a cell's is run: on the main thread, alone, and open to an interrupt.

Under ipykernel 7, JupyterLab sends a widget's messages to a thread of their own. There the work would run
beside a cell's, on the same variables, and an interrupt would never reach it.
"""

from __future__ import annotations

import asyncio
import contextlib
import signal
import threading
from collections.abc import Callable
from typing import Any


def between_cells(shell: Any, work: Callable[[], None]) -> None:
    """If a cell's own code set the widget, the work is part of that cell, and is done at once."""
    kernel, thread = getattr(shell, "kernel", None), threading.current_thread()
    if not hasattr(kernel, "io_loop"):
        work()
    elif thread is not threading.main_thread():
        done = asyncio.run_coroutine_threadsafe(_in_turn(kernel, work), shell.kernel.io_loop.asyncio_loop)
        # The page shows the output only while its message is being handled. A thread of the user's does not
        # wait, since a cell may be waiting for it.
        if type(thread).__module__.startswith("ipykernel"):
            done.result()
    elif shell.displayhook.exec_result is not None and shell.kernel.get_parent()["msg_type"] == "comm_msg":
        _after_the_cell(shell, work)  # which is in the middle of an `await`
    else:
        work()


async def _in_turn(kernel: Any, work: Callable[[], None]) -> None:
    lock = getattr(kernel, "_main_asyncio_lock", contextlib.nullcontext())  # a cell holds it as it awaits
    async with lock:
        before = signal.signal(signal.SIGINT, signal.default_int_handler)  # an idle kernel ignores interrupts
        try:
            with contextlib.suppress(KeyboardInterrupt):  # here it would stop the kernel's own loop
                work()
        finally:
            signal.signal(signal.SIGINT, before)


def _after_the_cell(shell: Any, work: Callable[[], None]) -> None:
    def once(_result: object) -> None:
        shell.events.unregister("post_run_cell", once)
        work()

    shell.events.register("post_run_cell", once)
