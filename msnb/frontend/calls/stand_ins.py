"""Python that looks at a stand-in for a number (see `paths/mixed.py`) without computing with it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from msnb.core.operands import Number, value_in
from msnb.core.tensor import Tensor
from msnb.frontend.paths import control, host
from msnb.frontend.paths.trace import Trace
from msnb.ir.types import NumberType
from msnb.primitives.scalars import TO_NUMBER

ABOUT_THE_SHAPE = "shape", "ndim", "size"


def with_true_values(trace: Trace, action: Callable[..., Any], args: Sequence[Any]) -> Any:
    """`action(*args)`, which is given the number itself on the path where an argument is one."""
    mixtures = trace.mixtures
    position = next((i for i, each in enumerate(args) if value_in(each) in mixtures.of), None)
    if position is None:
        return action(*args)
    stand_in = args[position]
    mixed = mixtures.of[value_in(stand_in)]

    def given(value: Any) -> Any:
        with mixtures.as_itself(stand_in):
            return with_true_values(trace, action, (*args[:position], value, *args[position + 1 :]))

    def number() -> Any:
        if mixed.number is not None:
            return mixed.number
        with mixtures.resting():
            return TO_NUMBER(stand_in, kind="int") if isinstance(stand_in, Number) else stand_in.item()

    is_a_number = isinstance(mixed.real, NumberType)
    if mixed.number is None and (not is_a_number or mixtures.shows(stand_in)):
        require_true_shape(trace, stand_in)
        return given(stand_in)
    return control.branch(trace, mixtures.flag_of(mixed), lambda: given(stand_in), lambda: given(number()))


def require_true_shape(trace: Trace, value: object) -> None:
    """Fail on the path where this is no tensor of the shape that it seems to have."""
    mixed = trace.mixtures.of.get(value_in(value))
    if mixed is not None and trace.mixtures.shows(value):
        error = ValueError(mixed.refusal)
        control.branch(
            trace, trace.mixtures.flag_of(mixed), lambda: None, lambda: host.raise_when_run(trace, error)
        )


def checking_shapes(trace: Trace, call: Callable[[], Any], args: Sequence[Any]) -> Any:
    """Make a library call. One such as `ones_like(total)` makes a tensor from an argument's type alone."""
    before = trace.mixtures.uses, trace.statements
    result = call()
    is_new = isinstance(result, Tensor) and value_in(result) not in trace.mixtures.of
    for each in args if is_new and before == (trace.mixtures.uses, trace.statements) else ():
        require_true_shape(trace, each)
    return result
