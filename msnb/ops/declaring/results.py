"""Keeping a result apart from the arguments.

Library code indexes and transposes freely, and hands back an argument when there is nothing to do. Left so, a
write to the result would reach the caller's tensor. Parting them copies no elements and adds no node.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from msnb.core.interop.proxies import FloatProxy
from msnb.core.storage import detached
from msnb.core.tensor import Tensor

_SEQUENCES = tuple, list


def own(result: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """The result, with a tensor of its own in place of each view, argument and Parameter."""
    if type(result) is Tensor:
        for each in (*args, *kwargs.values()) if kwargs else args:
            if each is result or type(each) in _SEQUENCES and _is_among(result, each):
                return Tensor(result)
        return detached(result)
    if type(result) in _SEQUENCES:
        return type(result)([own(each, args, kwargs) for each in result])
    is_number = isinstance(result, FloatProxy)  # which nothing can write
    return Tensor(result) if isinstance(result, Tensor) and not is_number else result


def _is_among(tensor: Tensor, given: Iterable[Any]) -> bool:
    for each in given:
        if each is tensor or type(each) in _SEQUENCES and _is_among(tensor, each):
            return True
    return False
