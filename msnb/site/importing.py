"""In the browser: fetches a package of the site when it is first imported.

JupyterLite does that for the imports that it sees in a cell. This is for the rest, such as SymPy, which msnb
imports for the first formula. It waits for the download, as only a worker's request may.
"""

from __future__ import annotations

import hashlib
import importlib
import io
import sys
import sysconfig
import zipfile
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from msnb.site.packages import Entry

_NOT_IN_THIS_SITE = "This site was built without {}. It has to be built again with Pyodide's packages."
_NOT_IN_A_BROWSER = "{} does not run in a browser. Install msnb on a computer to use it."

ABSENT = {
    "scipy": _NOT_IN_THIS_SITE.format("SciPy"),
    "PIL": _NOT_IN_THIS_SITE.format("Pillow"),
    "safetensors": _NOT_IN_THIS_SITE.format("safetensors"),
    "onnx": _NOT_IN_A_BROWSER.format("ONNX"),
    "mpi4py": _NOT_IN_A_BROWSER.format("MPI"),
}
"""What to say in place of "No module named ...", or of advice about pip."""


class OnDemand:
    """The last of Python's finders. Only loading fetches, so to ask whether a module exists costs nothing."""

    def __init__(self, address: str, index: dict[str, Entry]) -> None:
        self.address, self.index = address, index
        self.waiting = {module: name for name, entry in index.items() for module in entry["imports"]}

    def find_spec(self, module: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(module, self) if module in self.waiting or module in ABSENT else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes an empty one, which `exec_module` replaces."""

    def exec_module(self, empty: ModuleType) -> None:
        module = empty.__name__
        if module not in self.waiting:
            raise ModuleNotFoundError(ABSENT[module], name=module)
        self._fetch(self.waiting[module])
        del self.waiting[module], sys.modules[module]
        importlib.invalidate_caches()
        importlib.import_module(module)

    def _fetch(self, name: str) -> None:
        from pyodide_js import loadedPackages

        entry = self.index[name]
        if hasattr(loadedPackages, entry["name"]):
            return
        for needed in entry["depends"]:
            self._fetch(needed)
        data = _download(self.address + entry["file_name"])
        if hashlib.sha256(data).hexdigest() != entry["sha256"]:
            raise ImportError(f"{name} did not come whole from the site. Check the connection, or reload.")
        is_a_library = entry["install_dir"] == "dynlib"
        zipfile.ZipFile(io.BytesIO(data)).extractall(
            "/usr/lib" if is_a_library else sysconfig.get_path("purelib")
        )
        setattr(loadedPackages, entry["name"], "default channel")  # so that Pyodide does not fetch it again


def _download(address: str) -> bytes:
    """Empty if the host cannot be reached."""
    from js import XMLHttpRequest
    from pyodide.ffi import JsException

    request = XMLHttpRequest.new()
    request.open("GET", address, False)
    request.responseType = "arraybuffer"
    try:
        request.send()
    except JsException:
        return b""
    return bytes(request.response.to_bytes())
