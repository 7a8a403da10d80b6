"""The program of a local rank. It does what local.py says, and ends the moment that process is gone."""

from __future__ import annotations

import contextlib
import os
import queue
import re
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

from msnb.backends.ranks.device import Device
from msnb.backends.ranks.messages import unpacked
from msnb.backends.ranks.transport import Transport
from msnb.frontend.program import PYTHON_FRAMES

CHECK_SECONDS = 0.5


class Worker:
    def __init__(self, address: str, owner: int) -> None:
        self.connection, self.owner = Client(address, "AF_UNIX"), owner
        self.orders: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.sending = threading.Lock()
        threading.Thread(target=self.listen, daemon=True).start()  # first, since starting MPI may hang
        self.device = Device(transport := Transport(), self.pause)
        _unlink_shared_memory()
        self.send(transport.rank, transport.size, os.getpid())

    def send(self, *message: Any) -> None:
        with self.sending:
            self.connection.send(message)

    def listen(self) -> None:
        try:
            while True:
                while not self.connection.poll(CHECK_SECONDS):
                    os.kill(self.owner, 0)  # a child that it forked could keep the socket open after it
                kind, *content = order = self.connection.recv()
                if kind == "shards":
                    self.send(kind, content[0], self.device.shards(content[1]))
                else:
                    self.orders.put(order)
        except (EOFError, OSError):
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    def obey(self) -> list[Any]:
        """Make calls until told to resume the one that is paused, if one is."""
        while True:
            kind, start, *content = self.orders.get()
            self.device.start(start)
            if kind == "resume":
                return list(content)
            key, program, args, jit_level = content
            if program:
                self.device.load(key, unpacked(program))
            self.send("done", self.device.run(key, args, jit_level))

    def pause(self, position: int, operands: list[Any], written: set[int]) -> Any:
        if self.device.transport.rank == 0:
            self.send("pause", position, operands, written)
        result, has_failed = self.obey()
        if has_failed:
            raise RuntimeError("a Python node failed")  # the caller has the error itself
        return result


def _unlink_shared_memory() -> None:
    """MPICH removes its file only at a tidy end. By now every rank has it open, so its name can go."""
    with contextlib.suppress(OSError):
        for path in re.findall(r"/dev/shm/mpich_\w+$", Path("/proc/self/maps").read_text(), re.MULTILINE):
            Path(path).unlink(missing_ok=True)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.setrecursionlimit(PYTHON_FRAMES)
    try:
        Worker(sys.argv[1], int(sys.argv[2])).obey()
    except BaseException:
        traceback.print_exc()
        os._exit(1)  # a tidy exit would wait in MPI for the other ranks
