"""A site hands other people's programs to whoever opens it, so it says whose they are and on what terms."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Callable, Iterable

from msnb.site.packages import Entry

_PARTS = [
    ("Pyodide", "MPL-2.0", "Pyodide's contributors and Mozilla", "https://github.com/pyodide/pyodide"),
    ("Python", "Python-2.0.1", "Python Software Foundation", "https://www.python.org/downloads/source/"),
    ("Emscripten's runtime", "MIT", "Emscripten's authors", "https://github.com/emscripten-core/emscripten"),
    ("Viz.js", "MIT", "Michael Daines", "https://github.com/mdaines/viz-js"),
    ("Graphviz", "EPL-2.0", "AT&T and Graphviz's contributors", "https://graphviz.org/download/source/"),
    ("Expat", "MIT", "Expat's maintainers", "https://libexpat.github.io"),
]  # fmt: skip
"""Their packages have no licence file: each one's name, licence, holder of the copyright, and source."""

_INSTALLED = "msnb", "jupyterlite-core", "jupyterlite-pyodide-kernel", "jupyterlab_widgets"


def notice(wheels: Iterable[Entry], text_of: Callable[[str], str]) -> str:
    """`text_of` gives a standard licence, by its SPDX name."""
    sections = {
        "The programs in this site": "\n".join(
            f"{name}: copyright {holder}, under {licence}. Its source is at {source}"
            for name, licence, holder, source in _PARTS
        ),
        "JavaScript libraries": "Their licences are in the files named third-party-licenses.json, "
        "under build/ and extensions/.",
        "Python packages": "Each is a zip file in runtime/, with its licence in its .dist-info folder.\n\n"
        + "\n".join(sorted(entry["file_name"] for entry in wheels)),
    }
    sections |= {name: _own_licence(name) for name in _INSTALLED}
    sections |= {licence: text_of(licence) for _, licence, _, _ in _PARTS}
    return "\n".join(f"{title}\n{'=' * len(title)}\n\n{text.strip()}\n" for title, text in sections.items())


def _own_licence(distribution: str) -> str:
    files = importlib.metadata.files(distribution) or []
    found = (file for file in files if file.name.startswith("LICENSE") and ".dist-info" in file.parts[0])
    return "\n".join(file.read_text() for file in found)
