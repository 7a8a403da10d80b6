"""`mindspore.numpy`: NumPy's names and arguments, for Tensors.

As in MindSpore, Python's numbers make 32-bit tensors here.
"""

from typing import Any

from msnb.numpy import arrays, fft, functional, grids, mathematics, padding, signals, statistics  # noqa: F401
from msnb.ops.declaring import missing_name, names_in

globals().update(names_in("numpy"))
__all__ = [*names_in("numpy")]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
