"""The stack of modes, which decides what calling a primitive does.

    Run         at the bottom: calls the kernel
    Tape        notes the call for reverse mode, and passes it down (tape/reverse.py)
    Forward     passes the call down, and then those of its forward rule (tape/forward.py)
    Recording   adds a node to a graph, and passes nothing down (recording.py)

A mode works on data: arrays, autograd's Boxes, or a graph's Values. `dispatch.py` takes that out of the
operands and wraps what comes back. So a new way to run primitives is a subclass with its own `compute`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np
from autograd.tracer import Box

from msnb.core.data import unboxed
from msnb.core.errors import NeedsValueError
from msnb.ir.graph import Value
from msnb.ir.types import TensorType

if TYPE_CHECKING:
    from msnb.core.operands import Operand
    from msnb.core.record import Op
    from msnb.core.recording import Recorder
    from msnb.core.tape.levels import Level

Attrs = Mapping[str, Any]
P = ParamSpec("P")
T = TypeVar("T")


class Mode:
    """By default a mode leaves everything to the one below, which was on top when it was made."""

    recorder: Recorder | None = None
    takes_shortcuts = False  # whether a call may go round `compute`: see shortcuts/

    def __init__(self) -> None:
        self.below: Mode = top().eager
        self.eager: Mode = self  # the highest mode, from this one down, that has real data
        self.tapes: tuple[Level, ...] = self.below.tapes  # the open Tapes and Forwards, from the bottom up

    def compute(self, op: Op, data: Sequence[Any], attrs: Attrs) -> Any:
        """The data of the result, or a tuple of them if the primitive has several."""
        return self.below.compute(op, data, attrs)

    def known(self, operand: Operand) -> Any:
        """The operand's numbers, for Python to look at."""
        return self.below.known(operand)


class Run(Mode):
    def __init__(self) -> None:
        self.eager, self.tapes, self.takes_shortcuts = self, (), True
        self.level, self.parameter_nodes = 0, dict[int, Any]()  # as a Tape has, but nothing is on it

    def compute(self, op: Op, data: Sequence[Any], attrs: Attrs) -> Any:
        if op.sees_tape:
            return op.kernel(*data, **attrs)
        # The open tapes have taken their Boxes off. A saved result may still wear that of a closed one.
        result = op.kernel(*[unboxed(each) if isinstance(each, Box) else each for each in data], **attrs)
        if op.several:
            return tuple([np.asarray(each) if isinstance(each, np.generic) else each for each in result])
        # NumPy gives scalars for 0-d results, and autograd has no Box for the integer ones.
        return np.asarray(result) if isinstance(result, np.generic) else result

    def known(self, operand: Operand) -> Any:
        if isinstance(data := operand._contents(), (Value, TensorType)):
            raise NeedsValueError
        return unboxed(data)


_top: ContextVar[Mode] = ContextVar("mode", default=Run())  # noqa: B039, since a Run never changes
top: Callable[[], Mode] = _top.get
go_back_to: Callable[[Mode], object] = _top.set


class entered:
    """A context in which a mode is on top."""

    def __init__(self, mode: Mode) -> None:
        self.mode = mode

    def __enter__(self) -> None:
        self.token = _top.set(self.mode)

    def __exit__(self, *_: object) -> None:
        _top.reset(self.token)


def left_on_error(function: Callable[P, T]) -> Callable[P, T]:
    """For a function that enters a mode, and that eager code calls.

    Ctrl-C can come as `__enter__` ends or as `__exit__` starts. The mode would then stay on top for good.
    """

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        before = top()
        try:
            return function(*args, **kwargs)
        except BaseException:
            go_back_to(before)
            raise

    return guarded


def live(data: Any) -> Any:
    """The data without the Boxes of tapes that have been closed."""
    while isinstance(data, Box) and data._trace not in [tape.level for tape in top().tapes]:
        data = data._value
    return data
