"""`mindspore.mint.linalg`. Norms, inverses and factors, in PyTorch's words."""

from typing import Any

from msnb.mint import functions  # noqa: F401
from msnb.ops.declaring import missing_name, names_in

globals().update(names_in("linalg"))
__all__ = [*names_in("linalg")]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
