"""Of `mindspore.mint.nn`, msnb has the functions. The layers are in `msnb.nn`."""

from typing import Any

from msnb.mint.nn import functional

__all__ = ["functional"]


def __getattr__(name: str) -> Any:
    raise AttributeError(f"{__name__} has no `{name}`: it has only `functional`. The layers are in `msnb.nn`")
