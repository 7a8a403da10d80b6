"""`mindspore.mint.special`. Special functions, in PyTorch's words."""

from typing import Any

from msnb.mint import nn  # noqa: F401
from msnb.ops.declaring import missing_name, names_in

globals().update(names_in("special"))
__all__ = [*names_in("special")]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
