"""The functions for neural networks, with PyTorch's arguments and defaults."""

from typing import Any

import msnb.mint.nn.functions  # noqa: F401
from msnb.ops.declaring import missing_name, names_in

globals().update(names_in("functional"))
__all__ = [*names_in("functional")]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
