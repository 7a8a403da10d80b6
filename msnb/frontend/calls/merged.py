"""A Tensor that is a Parameter or a NumPy array on some of the paths that have met.

Most code cannot tell. What could is refused here, since the graph has only the Tensor.
"""

from __future__ import annotations

from typing import Any

from msnb.core.parameter import Parameter
from msnb.core.tensor import Tensor
from msnb.frontend.objects.places import Conflict
from msnb.frontend.paths.trace import Trace
from msnb.ir import dtypes

_MAKE_IT_A_TENSOR = "Make it a Tensor on every path, with `Tensor(...)`."


def before_method(trace: Trace, tensor: Any, name: str, args: tuple[Any, ...], has_keywords: bool) -> None:
    may_be_an_array = not all(isinstance(each, Parameter) for each in trace.heap.others.get(id(tensor), ()))
    if may_be_an_array and _differs_for_an_array(tensor, name, args, has_keywords):
        headline = f"`{name}` differs between a NumPy array and a Tensor, and this may be either"
        raise trace.error(headline, _MAKE_IT_A_TENSOR)


def _differs_for_an_array(tensor: Tensor, name: str, args: tuple[Any, ...], has_keywords: bool) -> bool:
    if name in ("max", "min"):
        return bool(args) or has_keywords
    if name == "mean":
        return not dtypes.is_inexact(tensor.dtype)
    if name == "transpose":
        return len(args) == 2 and args != (1, 0)
    return name in ("fill", "nonzero", "repeat", "resize", "sort")


def after_update(trace: Trace, tensor: Any) -> None:
    """For `+=` and its kin, which write a Parameter or an array, and leave a Tensor as it was."""
    others = trace.heap.others.get(id(tensor), [])
    if any(isinstance(each, Parameter) for each in others):
        raise trace.error(
            "this assigns a Parameter on some paths, and only makes a new Tensor on others",
            "To make a new Tensor on every path, write `x = x + y`. Or assign the Parameter on its own path.",
        )
    conflict = Conflict(
        f"what is used here is changed on only some paths, by line {trace.source.line}",
        f"That line writes a NumPy array in place, but not a Tensor.\n{_MAKE_IT_A_TENSOR}",
    )
    for each in (tensor, *others) if others else ():
        trace.heap.write(trace.heap.spoilage(each), conflict)
