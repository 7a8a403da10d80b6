"""An operation is defined once, as a function. These give it MindSpore's two other spellings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from msnb.primitives.tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])


def tensor_method(*names: str) -> Callable[[F], F]:
    """Make the function a method of Tensor too: under its own name, or else under these."""

    def attach(function: F) -> F:
        for name in names or (function.__name__,):
            setattr(Tensor, name, function)
        return function

    return attach
