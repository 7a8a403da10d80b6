"""Which files a student finds in the site, and under which names."""

from __future__ import annotations

import json
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import nbformat

from msnb.site import SiteError
from msnb.site.folders import is_a_site

KERNEL = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}

_IMPORT = re.compile(r"^[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+([\w., \t]+))", re.MULTILINE)


class Contents:
    """The files that were given, and all that is in the folders. Each notebook is read, and so checked."""

    def __init__(self, sources: Sequence[Path]) -> None:
        self.files: dict[PurePosixPath, Path] = {}
        folders = sum(source.is_dir() for source in sources)
        for source in sources:
            if not source.exists():
                raise SiteError(f"there is no file or folder {source}")
            name = PurePosixPath(Path(os.path.abspath(source)).name)
            if not source.is_dir():
                self._add(name, source)
            elif is_a_site(source):
                raise SiteError(f"{source} is a site itself. Give the notebooks that it was built from")
            else:
                for path in _files_in(source):
                    self._add((name if folders > 1 else PurePosixPath()) / path.relative_to(source), path)
        self.notebooks = {name: _read(path) for name, path in self.files.items() if name.suffix == ".ipynb"}
        if not self.notebooks:
            raise SiteError(f"there is no notebook in {', '.join(map(str, sources))}")

    def _add(self, name: PurePosixPath, path: Path) -> None:
        if name.name.startswith("."):
            raise SiteError(f"{path} is a hidden file, which JupyterLab would not show")
        if not self.files.setdefault(name, path).samefile(path):
            raise SiteError(f"{self.files[name]} and {path} would both be {name}. Give their folders instead")

    @property
    def first(self) -> PurePosixPath:
        """The notebook that the site opens on."""
        return next(iter(self.notebooks))

    def imports(self) -> set[str]:
        """The packages that the notebooks and modules import, other than Python's and their own."""
        cells = (cell for notebook in self.notebooks.values() for cell in notebook.cells)
        code = [cell.source for cell in cells if cell.cell_type == "code"]
        code += [
            path.read_text("utf-8", "replace") for name, path in self.files.items() if name.suffix == ".py"
        ]
        lists = (source or names for text in code for source, names in _IMPORT.findall(text))
        found = {name for each in lists for name in re.findall(r"(?:^|,)\s*(\w+)", each)}
        own = {part.removesuffix(".py") for name in self.files for part in name.parts}
        return found - own - sys.stdlib_module_names

    def write(self, folder: Path) -> None:
        for name, path in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if name in self.notebooks:
                (folder / name).write_text(json.dumps(self.notebooks[name]), encoding="utf-8")
            else:
                (folder / name).write_bytes(path.read_bytes())


def _files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """By name, and a folder's own files first. Not hidden ones, caches, environments or other sites."""
    entries = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    yield from (each for each in entries if not each.is_dir())
    above = (*above, folder.resolve())
    for each in filter(Path.is_dir, entries):
        is_a_tools = each.name in ("__pycache__", "node_modules") or (each / "pyvenv.cfg").exists()
        if not (is_a_tools or is_a_site(each) or each.resolve() in above):  # a link may lead back up
            yield from _files_in(each, above)


def _read(path: Path) -> nbformat.NotebookNode:
    data = path.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):  # about cells with no id, which are given one
            read = nbformat.reader.reads(data.decode("utf-8-sig"))  # type: ignore[no-untyped-call]
            notebook: nbformat.NotebookNode = nbformat.convert(read, 4)  # type: ignore[no-untyped-call]
            nbformat.validate(notebook, relax_add_props=True)
    except Exception as error:  # nbformat has no one error for a file of the wrong shape
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
        raise SiteError(f"{path} is not a notebook: {reason}") from None
    language = notebook.metadata.get("kernelspec", {}).get("language", "python")
    if not str(language).lower().startswith("python"):
        raise SiteError(f"{path} is written in {language}, and the site runs only Python")
    notebook.metadata["kernelspec"] = KERNEL
    return notebook
