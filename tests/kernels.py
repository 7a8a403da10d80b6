"""Kernels and JupyterLab servers for tests, started so that no two can race for an address.

Left alone, Jupyter finds a free TCP port, releases it, and binds it again later, by when another test may
have taken it. So kernels here talk over Unix sockets, and a server's port is held until it stops.
"""

import contextlib
import json
import os
import re
import secrets
import socket
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_client import AsyncKernelManager, KernelManager
from nbclient import NotebookClient

PATIENCE = 300  # seconds; only a hang should ever use them up
QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
LAB_SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none", "kernelShutdown": True},
}


def socket_folder():
    """The path of a Unix socket has room for about 100 characters, which pytest's folders would use up."""
    return tempfile.TemporaryDirectory(dir="/tmp")


@contextlib.contextmanager
def running_kernel():
    """A kernel's manager and a client that is connected to it."""
    with socket_folder() as folder:
        manager = KernelManager(transport="ipc", ip=f"{folder}/kernel")
        manager.start_kernel()
        client = manager.client()
        client.start_channels()
        try:
            client.wait_for_ready(timeout=PATIENCE)
            yield manager, client
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


@dataclass
class Ran:
    number: int = 0
    printed: str = ""
    result: str | None = None
    error: str = ""
    shown: list = field(default_factory=list)


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def send(self, source, cell_id=None):
        content = {"code": source, "silent": False, "store_history": True, "stop_on_error": False}
        message = self.client.session.msg("execute_request", content, metadata={"cellId": cell_id})
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def collect(self, request):
        ran = Ran()
        while True:
            message = self.client.get_iopub_msg(timeout=120)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != request:
                continue
            if kind == "execute_input":
                ran.number = content["execution_count"]
            elif kind == "stream":
                ran.printed += content["text"]
            elif kind == "execute_result":
                ran.result = content["data"]["text/plain"]
            elif kind == "error":
                ran.error += re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"]))
            elif kind == "status" and content["execution_state"] == "idle":
                self.client.get_shell_msg(timeout=120)
                return ran
            if kind in ("display_data", "execute_result"):
                ran.shown.append(content["data"])

    def fails(self, source, cell_id=None):
        ran = self.collect(self.send(source, cell_id))
        assert ran.error and "msnb/" not in ran.error and "run_cell_magic('graph" not in ran.error, ran.error
        return ran

    def run(self, source, cell_id=None):
        ran = self.collect(self.send(source, cell_id))
        assert not ran.error, ran.error
        return ran

    def value(self, expression):
        return eval(self.run(expression).result)


def execute(notebook, folder):
    """Run every cell of `notebook` in a new kernel whose working directory is `folder`."""
    with socket_folder() as sockets:
        manager = AsyncKernelManager(transport="ipc", ip=f"{sockets}/kernel")
        patience = {"timeout": PATIENCE, "startup_timeout": PATIENCE, "iopub_timeout": PATIENCE}
        client = NotebookClient(notebook, manager, resources={"metadata": {"path": folder}}, **patience)
        client.execute(cleanup_kc=True)


@contextlib.contextmanager
def reserved_port():
    """A port that a server can listen on, and that the OS gives to nobody else: a connection holds it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        near = socket.create_connection(address)
        far, _ = listener.accept()
    with near, far:
        yield address[1]


@dataclass
class Server:
    url: str
    token: str
    runtime: Path

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url}/{path}?token={self.token}", timeout=PATIENCE) as response:
            return json.load(response)

    def answers(self):
        with contextlib.suppress(OSError):
            return bool(self.get("api/status"))
        return False


def _configure(home):
    files = {f"lab/user-settings/{name}.jupyterlab-settings": values for name, values in LAB_SETTINGS.items()}
    files["jupyter_server_config.json"] = {
        "ServerApp": {"allow_root": True, "port_retries": 0},
        "KernelManager": {"transport": "ipc"},
        "JupyterNotebookApp": {"expose_app_in_browser": True},
        "LabApp": {"expose_app_in_browser": True, "extension_manager": "readonly"},
    }
    for name, values in files.items():
        path = home / "config" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))


@contextlib.contextmanager
def running_lab(command, home, cwd, environment=os.environ):
    """Start JupyterLab by `command`, with its settings, its data and its log in the folder `home`."""
    _configure(home)
    folders = {"JUPYTER_CONFIG_DIR": "config", "JUPYTER_DATA_DIR": "data", "JUPYTER_PATH": "data"}
    private = {name: str(home / folder) for name, folder in (folders | {"IPYTHONDIR": "ipython"}).items()}
    with socket_folder() as runtime, reserved_port() as port, open(home / "log", "w") as log:
        server = Server(f"http://127.0.0.1:{port}", secrets.token_hex(), Path(runtime))
        private |= {"JUPYTER_RUNTIME_DIR": runtime, "JUPYTER_TOKEN": server.token}
        command = [*command, "--no-browser", f"--port={port}"]
        process = subprocess.Popen(command, cwd=cwd, env={**environment, **private}, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + PATIENCE
            while not server.answers():
                assert process.poll() is None and time.monotonic() < deadline, (home / "log").read_text()
                time.sleep(0.1)
            yield server
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout=20)
            process.kill()  # a server that is still waiting for a kernel must not hang the tests
            process.wait()
