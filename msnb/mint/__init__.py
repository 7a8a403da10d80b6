"""`mindspore.mint`: PyTorch's names and arguments, for the operations of `msnb.ops`."""

import importlib
from typing import Any

from msnb.mint import distributed, functions, linalg, nn, special  # noqa: F401
from msnb.ops.declaring import missing_name, names_in

globals().update(names_in("mint"))
__all__ = ["distributed", "linalg", "nn", "special", *names_in("mint")]


def __getattr__(name: str) -> Any:
    if name == "optim":  # imported when first used, as it brings all of `nn` with it
        return importlib.import_module(f"{__name__}.optim")
    raise missing_name(__name__, name, __all__)
