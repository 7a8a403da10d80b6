"""The wheels of a site, and the index of them that Pyodide reads, which it calls a lock file."""

from __future__ import annotations

import email
import hashlib
import io
import re
import zipfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TypedDict

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import msnb
from msnb.site import downloads, pins
from msnb.site.kernel import STAND_IN_VERSION
from msnb.viz.hosts import static_folder

AT_START = "msnb", "ipython", "ipykernel", "pyodide-kernel", "micropip", "piplite", "comm"
"""These come, with all that they depend on, before the first cell runs."""

ON_DEMAND = {"jedi", "sympy", "tqdm", "ipywidgets"}
"""Nothing is said to depend on these, so they come only when they are imported. The first two are large."""

_NEEDS_OF_MSNB = "autograd", "comm", "graphviz", "ipython", "numpy"

_BROWSER = {
    "sys_platform": "emscripten",
    "platform_system": "Emscripten",
    "python_version": pins.PYTHON,
    "extra": "",
}


class Entry(TypedDict):
    """A package, as the lock file has it."""

    name: str
    version: str
    file_name: str
    sha256: str
    imports: list[str]
    depends: list[str]
    install_dir: str
    package_type: str


Files = dict[str, bytes]
"""What is in a wheel, by path."""


class Packages:
    """Writes each package into `folder` as it is added."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: dict[str, Entry] = {}

    def add_wheel(self, wheel: Path) -> None:
        """Without its own tests, which are a third of NumPy."""
        with zipfile.ZipFile(wheel) as archive:
            names = [name for name in archive.namelist() if "/tests/" not in name and not name.endswith("/")]
            self._add({name: archive.read(name) for name in names}, wheel.name.split("-", 2)[2])

    def add_msnb(self) -> None:
        """The very code that is running, whether it is installed or a checkout."""
        package = Path(msnb.__file__).parent
        paths = {path.relative_to(package.parent).as_posix(): path for path in package.rglob("*")}
        paths |= {f"msnb/viz/static/{path.name}": path for path in static_folder().iterdir()}
        is_left_out = re.compile(r"^msnb/lessons/|/__pycache__/|/\.").search
        files = {
            name: path.read_bytes()
            for name, path in paths.items()
            if path.is_file() and not is_left_out(name)
        }
        self._add(files | _metadata("msnb", msnb.__version__, _NEEDS_OF_MSNB))

    def add_no_matplotlib(self) -> None:
        source = Path(__file__).with_name("no_matplotlib.py").read_bytes()
        self._add({"matplotlib/__init__.py": source} | _metadata("matplotlib", STAND_IN_VERSION, ["numpy"]))

    def _add(self, files: Files, ending: str = "py3-none-any.whl") -> None:
        about = email.message_from_bytes(
            next(files[n] for n in files if re.fullmatch(r"[^/]+-info/METADATA", n))
        )
        needs = map(Requirement, about.get_all("Requires-Dist", []))
        depends = {
            canonicalize_name(it.name) for it in needs if not it.marker or it.marker.evaluate(_BROWSER)
        }
        name, data = canonicalize_name(about["Name"]), _zipped(files)
        sha256 = hashlib.sha256(data).hexdigest()
        # With the hash in its name, a browser never takes an earlier build's file from its cache.
        file_name = f"{name.replace('-', '_')}-{about['Version']}-0{sha256[:8]}-{ending}"
        (self.folder / file_name).write_bytes(data)
        tops = {path.partition("/")[0].removesuffix(".py") for path in files if path.endswith(".py")}
        self.entries[name] = Entry(
            name=name, version=about["Version"], file_name=file_name, sha256=sha256,
            imports=sorted(filter(str.isidentifier, tops)), depends=sorted(depends - ON_DEMAND),
            install_dir="site", package_type="package",
        )  # fmt: skip

    def add_from_pyodide(self, names: Iterable[str], offered: Mapping[str, Entry], place: str) -> None:
        """Those packages and what they depend on, as they are. All of them are added, or none."""
        entries = {name: offered[name] for name in sorted(_with_dependencies(names, offered, self.entries))}
        wanted = [pins.Pin(name, entry["version"], entry["sha256"]) for name, entry in entries.items()]
        fetch = downloads.from_distribution(
            place, {name: entry["file_name"] for name, entry in entries.items()}
        )
        for entry, path in zip(entries.values(), downloads.get(wanted, fetch)):
            (self.folder / entry["file_name"]).write_bytes(path.read_bytes())
        self.entries |= entries

    def imports(self) -> set[str]:
        return {name for entry in self.entries.values() for name in entry["imports"]}

    def index(self) -> dict[str, Entry]:
        """Some dependencies are only extensions of JupyterLab, which the kernel has no use for."""
        index = {name: entry.copy() for name, entry in self.entries.items()}
        for entry in index.values():
            entry["depends"] = [name for name in map(canonicalize_name, entry["depends"]) if name in index]
        return index


def _with_dependencies(names: Iterable[str], offered: Mapping[str, Entry], have: Collection[str]) -> set[str]:
    found, waiting = set[str](), list(names)
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name not in found and name not in have:
            found.add(name)
            waiting += offered[name]["depends"]
    return found


def _metadata(name: str, version: str, needs: Iterable[str]) -> Files:
    about = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    about += [f"Requires-Dist: {each}" for each in needs]
    wheel = ["Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"]
    texts = {"METADATA": about, "WHEEL": wheel, "RECORD": []}
    return {
        f"{name}-{version}.dist-info/{file}": "\n".join([*lines, ""]).encode()
        for file, lines in texts.items()
    }


def _zipped(files: Files) -> bytes:
    """With no dates in it, so that the same files give the same bytes."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in sorted(files):
            archive.writestr(zipfile.ZipInfo(name), files[name], zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
