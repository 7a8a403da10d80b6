"""Starts ranks on this machine, carries messages to them and from them, and makes sure that they end.

Each rank has a Unix socket to this process, and ends itself when that closes. Threads do the reading and
writing, so an interrupt, which reaches only the main thread, never cuts a message in half.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib.metadata
import importlib.util
import os
import pickle
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from msnb.backends.ranks.errors import RankError
from msnb.backends.ranks.transport import INSTALL

MOST_RANKS = 64
START_SECONDS, LAST_WORDS_SECONDS = 120.0, 0.1

# MPICH's default launcher listens on every interface. This one only forks.
LAUNCHER = "mpiexec.gforker"
ONLY_THIS_MACHINE = {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo"}


class RanksEnded(Exception):
    """Its argument is the first rank whose socket closed."""


def find_launcher() -> str:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("mpich") or ():
            if file.name == LAUNCHER and importlib.util.find_spec("mpi4py"):
                return os.path.normpath(file.locate())
    raise RankError(
        f"local ranks need mpi4py, and `{LAUNCHER}` from the mpich package, which has no Windows build. "
        f'{INSTALL} Or use `backend="simulated"`.'
    )


def _environment(count: int) -> dict[str, str]:
    threads = str(max(1, (os.cpu_count() or 1) // count))  # the ranks share the cores
    shared = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), threads)
    # This process may itself run under a cluster's launcher, whose job the ranks must not try to join.
    own = {name: value for name, value in os.environ.items() if not name.startswith(("PMI_", "PMIX_"))}
    here = [str(Path(__file__).parents[3]), *filter(None, [own.get("PYTHONPATH")])]
    return shared | own | ONLY_THIS_MACHINE | {"PYTHONPATH": os.pathsep.join(here)}


@contextlib.contextmanager
def _adopting_orphans() -> Iterator[None]:
    """Meanwhile the children of a killed launcher become ours to collect. In a container nobody else may."""
    if sys.platform != "linux":
        yield
        return
    prctl, before = ctypes.CDLL(None).prctl, ctypes.c_int()
    set_subreaper, get_subreaper = 36, 37  # from <linux/prctl.h>
    prctl(get_subreaper, ctypes.byref(before))
    prctl(set_subreaper, ctypes.c_ulong(1))
    try:
        yield
    finally:
        prctl(set_subreaper, ctypes.c_ulong(before.value))


class Job:
    """`count` running ranks."""

    def __init__(self, count: int) -> None:
        if count > MOST_RANKS:
            raise RankError(
                f"msnb starts at most {MOST_RANKS} ranks on one machine, and was asked for {count}. "
                'Use `backend="simulated"`, or a cluster\'s own mpiexec.'
            )
        self.count, self.owner = count, os.getpid()
        self.pids = [0] * count
        self.report = ""  # once they have ended: what the launcher and the ranks wrote
        self._connections: list[Connection] = []
        self._by_rank: dict[int, Connection] = {}
        self._incoming: queue.SimpleQueue[tuple[int, bytes | None]] = queue.SimpleQueue()
        self._outgoing: queue.SimpleQueue[tuple[int, bytes] | None] = queue.SimpleQueue()
        self._stopping = threading.RLock()
        command = [find_launcher(), "-n", str(count), sys.executable, "-P", "-m", f"{__package__}.worker"]
        # Only this user can enter the folder, and it is gone as soon as the ranks have connected.
        with tempfile.TemporaryDirectory(prefix="msnb-") as folder, socket.socket(socket.AF_UNIX) as server:
            server.bind(address := os.path.join(folder, "ranks"))
            server.listen(count)
            self._log = tempfile.TemporaryFile()
            self._launcher = subprocess.Popen(
                [*command, address, str(self.owner)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=_environment(count),
                start_new_session=True,  # a group of their own, which Ctrl-C does not reach
            )
            try:
                self._connect(server)
            except (EOFError, OSError):
                self.stop()
                raise RankError(f"the ranks did not start.\n{self.report}".strip()) from None
            except BaseException:
                self.stop()
                raise
        for rank in range(count):
            threading.Thread(target=self._read, args=(rank,), daemon=True).start()
        threading.Thread(target=self._write, daemon=True).start()

    @property
    def has_ended(self) -> bool:
        return self._log.closed

    def send(self, rank: int, message: Any) -> None:
        self._outgoing.put((rank, pickle.dumps(message, pickle.HIGHEST_PROTOCOL)))

    def receive(self, seconds: float | None = None) -> tuple[int, Any]:
        """The next message from any rank. Raises RanksEnded, or queue.Empty after `seconds`."""
        rank, data = self._incoming.get(timeout=seconds)
        if data is None:
            raise RanksEnded(rank)
        return rank, pickle.loads(data)

    def stop(self) -> None:
        """When this returns, no process of the job is left."""
        with self._stopping:
            if self.has_ended:
                return
            self._outgoing.put(None)
            for connection in self._connections:
                with contextlib.suppress(OSError), socket.socket(fileno=os.dup(connection.fileno())) as line:
                    line.shutdown(socket.SHUT_RDWR)  # unlike `close`, it also wakes our own threads
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._launcher.wait(LAST_WORDS_SECONDS)  # it passes on what the ranks wrote
            self._kill_group()
            with self._log:
                self._log.seek(0)
                self.report = self._log.read()[-4000:].decode(errors="replace").strip()

    def _kill_group(self) -> None:
        group = self._launcher.pid
        with _adopting_orphans():
            with contextlib.suppress(ProcessLookupError, PermissionError):  # nothing is left in it
                os.killpg(group, signal.SIGKILL)
            self._launcher.wait()
        with contextlib.suppress(ChildProcessError):
            while True:
                os.waitpid(-group, 0)

    def _connect(self, server: socket.socket) -> None:
        deadline = time.monotonic() + START_SECONDS

        def require_hope() -> None:
            if self._launcher.poll() is not None or time.monotonic() > deadline:
                raise EOFError

        server.settimeout(0.1)
        while len(self._connections) < self.count:
            require_hope()
            with contextlib.suppress(TimeoutError):
                line = server.accept()[0]
                line.setblocking(True)
                self._connections.append(Connection(line.detach()))
        for connection in self._connections:
            while not connection.poll(0.1):
                require_hope()
            rank, size, pid = connection.recv()
            if size != self.count:
                raise RankError(f"mpi4py uses another MPI library than `{LAUNCHER}` does. {INSTALL}")
            self._by_rank[rank], self.pids[rank] = connection, pid

    def _read(self, rank: int) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self._incoming.put((rank, self._by_rank[rank].recv_bytes()))
        self._incoming.put((rank, None))
        self.stop()  # MPI cannot go on without a rank, so the others go at once, even between calls

    def _write(self) -> None:
        with contextlib.suppress(OSError):  # the reader of the same socket reports it
            while letter := self._outgoing.get():
                self._by_rank[letter[0]].send_bytes(letter[1])
