"""Where values leave tensors for Python or NumPy, and a gradient could be lost (docs/numpy.md).

`asnumpy`, `item` and `tolist` cut a gradient on purpose. Any other way out asks `require_no_gradient` first.
NumPy's own functions need not be a way out: they are offered to `msnb.numpy`, through the hook here.
"""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, Protocol

from autograd.tracer import Box

from msnb.core import modes
from msnb.core.data import unboxed
from msnb.ir import dtypes


class LostGradientError(TypeError):
    def __init__(self, what: str, can_be_carried: bool = False) -> None:
        keep = (
            "msnb cannot see this call. If it is in a Cell, compile the gradient, as in `jit(grad(f))`. If "
            "it is in a library, write that step in NumPy, or use `custom_vjp`. If it is in a function "
            "without source, define that in a file or a notebook"
            if can_be_carried
            else "To keep the gradient, use operations on tensors, or give the step one with `custom_vjp`"
        )
        super().__init__(
            f"{what} would lose the gradient of a tensor that is being differentiated. {keep}. To cut it on "
            "purpose, use `.asnumpy()` or `ops.stop_gradient` first"
        )


def is_on_a_tape(data: Any) -> bool:
    """Whether a tensor's run-time data is being differentiated."""
    return isinstance(data := modes.live(data), Box) and not dtypes.is_bool(unboxed(data).dtype)


def is_differentiated(tensor: Any) -> bool:
    """Eagerly the tapes know. In a graph it is left to the gradient pass, and this gives False."""
    mode = modes.top()
    return bool(mode.tapes) and mode.recorder is None and is_on_a_tape(tensor._read()._contents())


def require_no_gradient(tensor: Any, what: str, can_be_carried: bool = False) -> None:
    if is_differentiated(tensor):
        raise LostGradientError(what, can_be_carried)


def operator_running_in(frame: FrameType | None) -> str | None:
    """Such as "%" or "+=". Python and NumPy call the same method for these as for other, lossy, requests."""
    steps = dis.get_instructions(frame.f_code) if frame else ()
    step = next((each for each in steps if frame and each.offset == frame.f_lasti), None)
    return step.argrepr if step and step.opname == "BINARY_OP" else None


def is_formatting(frame: FrameType) -> bool:
    """`"%f" % loss` asks for a float too, and loses nothing."""
    return operator_running_in(frame) in ("%", "%=")


class NumpyCalls(Protocol):
    """Answers for Tensor when NumPy offers it a call."""

    def call_ufunc(
        self, ufunc: Any, method: str, inputs: tuple[Any, ...], options: Mapping[str, Any], frame: FrameType
    ) -> Any: ...

    def knows(self, function: Any) -> bool: ...

    def call_function(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any: ...


_load: Callable[[], NumpyCalls]


def provide_numpy_calls(load: Callable[[], NumpyCalls]) -> None:
    """The answers are made of operations, which lie above `core`. They are loaded when first needed."""
    global _load
    _load = load


@functools.cache
def numpy_calls() -> NumpyCalls:
    return _load()
