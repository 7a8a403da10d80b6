"""Layers with PyTorch's arguments, defaults and Parameter names, and their `functional` forms.

The layers are imported when one is first used, since a program may want only the functions.
"""

import importlib
from typing import TYPE_CHECKING, Any

from msnb.mint.nn import functional as functional
from msnb.ops.declaring import missing_name

if TYPE_CHECKING:
    from msnb.mint.nn.layers import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name.startswith("__") and name != "__all__":
        raise AttributeError(name)
    layers = importlib.import_module(f"{__name__}.layers")
    globals().update({each: getattr(layers, each) for each in layers.__all__})
    names = globals().setdefault("__all__", ["functional", *layers.__all__])
    if name not in globals():
        raise missing_name(__name__, name, names)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__getattr__("__all__"))
