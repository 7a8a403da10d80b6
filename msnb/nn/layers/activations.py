"""Activations as Cells. Each is the function of the same name in `ops`."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from msnb import ops
from msnb.ir import dtypes
from msnb.nn.arguments import check_input, count, flag, number, one_of
from msnb.nn.cell import Cell, NoSettings
from msnb.nn.initializers import new_parameter
from msnb.primitives import Tensor

Activation = str | Callable[..., Tensor]
"""A name such as "relu", a Cell or a function."""


class ReLU(NoSettings):
    """`max(x, 0)`."""

    def construct(self, input: Tensor) -> Tensor:
        return ops.relu(input)


class ReLU6(NoSettings):
    """`x`, kept between 0 and 6."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.relu6(x)


class Tanh(NoSettings):
    """The hyperbolic tangent, which goes from -1 to 1."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.tanh(x)


class Sigmoid(NoSettings):
    """`1 / (1 + exp(-x))`, which goes from 0 to 1."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.sigmoid(x)


class LogSigmoid(NoSettings):
    """`log(sigmoid(x))`."""

    def construct(self, input_x: Tensor) -> Tensor:
        return ops.logsigmoid(input_x)


class SiLU(NoSettings):
    """`x * sigmoid(x)`, also called swish."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.silu(x)


class Mish(NoSettings):
    """`x * tanh(log(1 + exp(x)))`."""

    def construct(self, input_x: Tensor) -> Tensor:
        return ops.mish(input_x)


class SeLU(NoSettings):
    """An ELU, scaled so that it keeps a mean of 0 and a variance of 1."""

    def construct(self, input_x: Tensor) -> Tensor:
        return ops.selu(input_x)


class Softsign(NoSettings):
    """`x / (1 + abs(x))`."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.softsign(x)


class HSwish(NoSettings):
    """`x * relu6(x + 3) / 6`: a cheaper SiLU."""

    def construct(self, input: Tensor) -> Tensor:
        return ops.hardswish(input)


class HSigmoid(NoSettings):
    """`relu6(x + 3) / 6`: a sigmoid made of straight lines."""

    def construct(self, input: Tensor) -> Tensor:
        return ops.hardsigmoid(input)


class _WithAlpha(Cell):
    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = number("alpha", alpha)

    def extend_repr(self) -> str:
        return self._settings("alpha")


class ELU(_WithAlpha):
    """`x` above 0, and `alpha * (exp(x) - 1)` below."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.elu(x, self.alpha)


class CELU(_WithAlpha):
    """`x` above 0, and `alpha * (exp(x / alpha) - 1)` below."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.celu(x, self.alpha)


class LeakyReLU(_WithAlpha):
    """`x` above 0, and `alpha * x` below."""

    def __init__(self, alpha: float = 0.2) -> None:
        super().__init__(alpha)

    def construct(self, x: Tensor) -> Tensor:
        return ops.leaky_relu(x, self.alpha)


class GELU(Cell):
    """By default the approximation with tanh, as in MindSpore."""

    def __init__(self, approximate: bool = True) -> None:
        super().__init__()
        self.approximate = flag("approximate", approximate)

    def construct(self, x: Tensor) -> Tensor:
        return ops.gelu(x, "tanh" if self.approximate else "none")


class Hardtanh(Cell):
    """`x`, kept between `min_val` and `max_val`."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        super().__init__()
        self.min_val, self.max_val = number("min_val", min_val), number("max_val", max_val, min_val)

    def construct(self, x: Tensor) -> Tensor:
        return ops.hardtanh(x, self.min_val, self.max_val)


class _AlongAxis(Cell):
    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = axis

    def extend_repr(self) -> str:
        return self._settings("axis")


class Softmax(_AlongAxis):
    """Turns scores into probabilities that sum to 1 along `axis`."""

    def construct(self, input: Tensor) -> Tensor:
        return ops.softmax(input, self.axis)


class Softmin(_AlongAxis):
    """The softmax of `-x`, so the lowest score is the likeliest."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.softmin(x, self.axis)


class LogSoftmax(_AlongAxis):
    """The logarithm of the softmax along `axis`."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.log_softmax(x, self.axis)


class GLU(_AlongAxis):
    """Splits `axis` into halves `a` and `b`, and gives `a * sigmoid(b)`."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.glu(x, self.axis)


class PReLU(Cell):
    """A LeakyReLU that learns its slope `w`: one for all, or one for each channel along axis 1."""

    def __init__(self, channel: int = 1, w: float | list[float] | Tensor = 0.25) -> None:
        super().__init__()
        self.channel = count("channel", channel)
        self.w = new_parameter("w", np.array(w) if isinstance(w, list) else w, (channel,), dtypes.float32)

    def construct(self, x: Tensor) -> Tensor:
        check_input(self, x, axis=1, size=self.channel if self.channel > 1 else None)
        return ops.prelu(x, Tensor(self.w, x.dtype))


class Tanhshrink(NoSettings):
    """`x - tanh(x)`."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.tanhshrink(x)


class _Shrink(Cell):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = number("lambd", lambd, 0)


class SoftShrink(_Shrink):
    """Moves each element towards 0 by `lambd`, and no further than 0."""

    def construct(self, input: Tensor) -> Tensor:
        return ops.softshrink(input, self.lambd)


class HShrink(_Shrink):
    """Zeroes the elements within `lambd` of 0."""

    def construct(self, input: Tensor) -> Tensor:
        return ops.hardshrink(input, self.lambd)


class Threshold(Cell):
    """Gives `value` in place of each element that is not above `threshold`."""

    def __init__(self, threshold: float, value: float) -> None:
        super().__init__()
        self.threshold, self.value = number("threshold", threshold), number("value", value)

    def construct(self, input_x: Tensor) -> Tensor:
        return ops.threshold(input_x, self.threshold, self.value)


class FastGelu(NoSettings):
    """`x * sigmoid(1.702 * x)`, which is close to GELU."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.fast_gelu(x)


class Softmax2d(NoSettings):
    """The softmax over the channels of each pixel."""

    def construct(self, x: Tensor) -> Tensor:
        check_input(self, x, (3, 4))
        return ops.softmax(x, -3)


class RReLU(Cell):
    """A LeakyReLU with a random slope for each element. As in MindSpore, also outside training."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3) -> None:
        super().__init__()
        self.lower, self.upper = number("lower", lower), number("upper", upper, lower)

    def construct(self, x: Tensor) -> Tensor:
        return ops.rrelu(x, self.lower, self.upper)


_BY_NAME: dict[str, Callable[[], Cell]] = {
    cls.__name__.lower(): cls
    for cls in (
        ReLU, ReLU6, Tanh, Sigmoid, LogSigmoid, SiLU, Mish, SeLU, Softsign, HSwish, HSigmoid, ELU, CELU,
        LeakyReLU, GELU, Hardtanh, Softmax, Softmin, LogSoftmax, GLU, PReLU, Tanhshrink, SoftShrink, HShrink,
        Softmax2d, RReLU,
    )
} | {"fast_gelu": FastGelu}  # fmt: skip


def get_activation(name: str | None, prim_name: str | None = None) -> Cell | None:
    """The activation with a name such as "relu", with its default settings. An error names `prim_name`."""
    what = "activation" if prim_name is None else f"{prim_name}.activation"
    return None if name is None else _BY_NAME[one_of(what, name, _BY_NAME)]()


def as_activation(activation: Any) -> Any:
    """What a layer calls, given a name, a Cell, a function or None."""
    if isinstance(activation, type) or not (isinstance(activation, str | None) or callable(activation)):
        raise TypeError(
            f'`activation` must be a name such as "relu", a Cell or a function, not {activation!r}'
        )
    return activation if callable(activation) else get_activation(activation)


__all__ = [
    "CELU", "ELU", "FastGelu", "GELU", "GLU", "HShrink", "HSigmoid", "HSwish", "Hardtanh", "LeakyReLU",
    "LogSigmoid", "LogSoftmax", "Mish", "PReLU", "RReLU", "ReLU", "ReLU6", "SeLU", "SiLU", "Sigmoid",
    "SoftShrink", "Softmax", "Softmax2d", "Softmin", "Softsign", "Tanh", "Tanhshrink", "Threshold",
    "get_activation",
]  # fmt: skip
