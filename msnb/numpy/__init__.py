"""The everyday part of `mindspore.numpy`: NumPy's names and arguments, for Tensors.

As in MindSpore, Python's numbers make 32-bit tensors here.
"""

# ruff: noqa: F403, F405
from typing import Any

from msnb.numpy import arrays, mathematics
from msnb.numpy.arrays import *
from msnb.numpy.mathematics import *
from msnb.ops.methods import missing_name

__all__ = [*arrays.__all__, *mathematics.__all__]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
