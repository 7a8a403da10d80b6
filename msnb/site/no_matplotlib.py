"""What `import matplotlib` gives in a site that lacks it. It draws nothing and says so, and the cell goes on.

It is copied into the site as matplotlib/__init__.py, and imports nothing of msnb.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import ModuleType

import numpy as np

NOTICE = "No figure: this site was built without Matplotlib. The rest of the cell runs as usual."

_told: list[object] = [None]  # the request of the page that last got the notice


def _tell() -> None:
    """Once for each run of a cell, and for each move of a slider."""
    request = sys.modules["pyodide_kernel"].kernel_instance.get_parent()["header"]["msg_id"]
    if _told != [request]:
        _told[:] = [request]
        print(NOTICE)


class Undrawn:
    """A figure, any part of one, or a function that would make one."""

    def __getattr__(self, name: str) -> Undrawn:
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: object, **kwargs: object) -> Undrawn:
        _tell()
        return self

    def __getitem__(self, key: object) -> Undrawn:
        return self

    def __setitem__(self, key: object, value: object) -> None:
        """As in `rcParams`."""

    def __iter__(self) -> Iterator[object]:
        """What is unpacked may be numbers, as from `plt.hist`, and there are none to give."""
        raise ModuleNotFoundError("This line needs Matplotlib, and this site was built without it.")

    def _ipython_display_(self) -> None:
        """As the result of a cell, it shows nothing."""


def subplots(
    nrows: int = 1, ncols: int = 1, *, squeeze: bool = True, **kwargs: object
) -> tuple[Undrawn, object]:
    axes = np.empty((nrows, ncols), object)
    axes.fill(Undrawn())
    return Undrawn()(), axes.squeeze()[()] if squeeze else axes


def get_backend() -> str:
    return "none"


def __getattr__(name: str) -> Undrawn:
    return getattr(Undrawn(), name)  # type: ignore[no-any-return]


for _name in "pyplot", "figure", "axes", "cm", "colors", "lines", "patches", "style", "ticker":
    _module = sys.modules[f"{__name__}.{_name}"] = globals()[_name] = ModuleType(f"{__name__}.{_name}")
    vars(_module).update(__getattr__=__getattr__, subplots=subplots)
