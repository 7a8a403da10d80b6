"""MindSpore's `nn.utils`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

__all__ = ["no_init_parameters"]


@contextlib.contextmanager
def no_init_parameters() -> Iterator[None]:
    """MindSpore fills the Parameters made within this later. Ours are filled at once."""
    yield
