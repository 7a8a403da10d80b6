"""In the browser: fits JupyterLite's kernel to the course, before the first cell runs."""

from __future__ import annotations

import importlib
import json
import sys
from typing import Any

from msnb.site.importing import OnDemand

STAND_IN_VERSION = "0"
"""That of Matplotlib, where no_matplotlib.py stands in for it."""


def prepare(address: str, index: str) -> None:
    """`address` is the folder of the wheels, and `index` lists them, in JSON."""
    packages = json.loads(index)
    sys.meta_path.append(OnDemand(address, packages))
    shell = importlib.import_module("pyodide_kernel").ipython_shell
    _print_errors_that_end_nothing(shell)
    if packages["matplotlib"]["version"] == STAND_IN_VERSION:  # many notebooks begin `%matplotlib inline`
        shell.register_magic_function(lambda line: None, "line", "matplotlib")


def _print_errors_that_end_nothing(shell: Any) -> None:
    """The kernel shows an error only as the failure of a cell, and then drops all the cells that wait.

    That would hide a slider's error, and end "Run all" at a cell that is tagged "raises-exception".
    """
    fail = shell._showtraceback

    def show(kind: type, error: BaseException, lines: list[str]) -> None:
        if shell.kernel.get_parent()["content"].get("stop_on_error"):
            fail(kind, error, lines)
        else:
            print("\n".join(lines), file=sys.stderr)

    shell._showtraceback = show
