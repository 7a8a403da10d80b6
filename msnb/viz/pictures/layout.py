"""Lays DOT out, in a process of its own: Graphviz ignores interrupts, and can take hours or crash."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import json
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from msnb.viz.pictures.svg import tidy

SECONDS = 20.0
"""A layout that takes longer is stopped."""


class LayoutError(RuntimeError):
    """Graphviz did not give a picture."""


class _Worker:
    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.lock = threading.Lock()

    def start(self) -> subprocess.Popen[bytes]:
        if self.process and self.process.poll() is not None:
            self.stop()
        if self.process is None:
            command = [sys.executable, "-P", str(Path(__file__).with_name("layout_worker.py"))]
            pipe = subprocess.PIPE  # stderr has only Fontconfig's warnings
            self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        return self.process

    def stop(self) -> None:
        process, self.process = self.process, None
        if process:
            with contextlib.suppress(BrokenPipeError), process:  # leaving closes the pipes, and waits
                process.kill()

    def ask(self, request: object, seconds: float) -> bytes:
        """The worker's answer, or nothing if it died or was stopped."""
        with self.lock:
            process, line = self.start(), b""
            assert process.stdin and process.stdout
            timer = threading.Timer(seconds, process.kill)
            timer.start()
            try:
                with contextlib.suppress(BrokenPipeError):
                    process.stdin.write(json.dumps(request).encode() + b"\n")
                    process.stdin.flush()
                    line = process.stdout.readline()
            finally:
                timer.cancel()
                if not line.endswith(b"\n"):  # also after an interrupt: the answer would come out of turn
                    line = b""
                    self.stop()
            return line


class _InTheBrowser:
    """A page has no processes. msnb/site/start.mjs gives it a Graphviz, which has no time limit."""

    lock = contextlib.nullcontext()

    def start(self) -> None:
        """It was started with Python."""

    stop = start

    def ask(self, request: object, seconds: float) -> bytes:
        return str(importlib.import_module("msnb_graphviz").answer(json.dumps(request))).encode()


_WORKER: _Worker | _InTheBrowser = _InTheBrowser() if sys.platform == "emscripten" else _Worker()
atexit.register(_WORKER.stop)


def warm_up() -> None:
    """Start the worker, without waiting for it."""
    with _WORKER.lock:
        _WORKER.start()


def lay_out(dot: str, seconds: float | None = None) -> str:
    """The picture, as SVG."""
    return tidy(run_graphviz([dot], "svg", seconds)[0])


def run_graphviz(graphs: Sequence[str], format: str, seconds: float | None = None) -> list[str]:
    """What `dot` writes for each graph, in one of its formats. Nothing else in msnb calls Graphviz."""
    if not graphs:
        return []
    seconds = SECONDS if seconds is None else seconds
    started = time.monotonic()
    line = _WORKER.ask({"graphs": graphs, "format": format}, seconds)
    if not line and time.monotonic() - started >= seconds:
        raise LayoutError(
            f"The layout was stopped after {seconds:g} s. Fold part of the graph, or read it as text."
        )
    answer = json.loads(line) if line else {"error": "its process ended"}
    if "error" in answer:
        raise LayoutError(f"Graphviz could not lay this graph out ({answer['error']}). Read it as text.")
    return list(answer["outputs"])
