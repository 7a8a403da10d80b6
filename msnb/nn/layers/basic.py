"""Dense, and the layers that only reshape, pad or drop."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from msnb import ops
from msnb.compiler.sharding import call_as_operator, uses_strategies
from msnb.core.recording import invoke
from msnb.ir import dtypes
from msnb.nn.arguments import Sizes, check_input, count, counts, flag, number, one_of
from msnb.nn.cell import Cell
from msnb.nn.initializers import Init, new_parameter, or_uniform
from msnb.nn.layers.activations import Activation, as_activation
from msnb.nn.layers.operators import on_demand
from msnb.primitives import Tensor
from msnb.primitives.shapes import normalize_axis


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = ops.matmul(x, weight.T)
    return y if bias is None else y + bias


def _wants_a_matrix(operator: Any, rank: int) -> bool:
    if not isinstance(operator, ops.MatMul | ops.BiasAdd):  # the user has put another in its place
        return True
    strategy = operator.in_strategy or operator.out_strategy
    return bool(strategy) and len(strategy[0]) != rank


class _Affine(Cell):
    def __init__(
        self, in_channels: int, out_channels: int, weight_init: Init | None = None,
        bias_init: Init | None = None, has_bias: bool = True, activation: Activation | None = None,
        dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        self.in_channels = inputs = count("in_channels", in_channels)
        self.out_channels = outputs = count("out_channels", out_channels)
        self.has_bias = flag("has_bias", has_bias)
        self.weight = new_parameter("weight", or_uniform(weight_init, inputs), (outputs, inputs), dtype)
        self.bias = (
            new_parameter("bias", or_uniform(bias_init, inputs), (outputs,), dtype) if has_bias else None
        )
        self.activation = as_activation(activation)

    def construct(self, x: Tensor) -> Tensor:
        check_input(self, x, size=self.weight.shape[1])
        has_operators = "matmul" in vars(self) or "bias_add" in vars(self)
        y = self._by_operators(x) if has_operators or uses_strategies() else linear(x, self.weight, self.bias)
        return y if self.activation is None else invoke(self.activation, y)

    # As in MindSpore, `dense.matmul.shard(...)` gives the layer a strategy, for its input as a matrix.

    @on_demand
    def matmul(self) -> Any:
        """The operator that multiplies by the weight."""
        return ops.MatMul(transpose_b=True)

    @on_demand
    def bias_add(self) -> Any:
        """The operator that adds the bias."""
        return ops.BiasAdd()

    def _by_operators(self, x: Any) -> Any:
        """A strategy may also be for the input as it is, with all its axes."""
        own = {name: vars(self)[name] for name in ("matmul", "bias_add") if name in vars(self)}
        as_matrix = x.ndim != 2 and any(_wants_a_matrix(operator, x.ndim) for operator in own.values())
        y = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]) if as_matrix else x
        own = own if y.ndim == 2 else {}
        y = call_as_operator(self, "matmul", "MatMul", own.get("matmul", linear), y, self.weight)
        if self.bias is not None:
            y = call_as_operator(self, "bias_add", "BiasAdd", own.get("bias_add", ops.add), y, self.bias)
        return y.reshape(*x.shape[:-1], self.out_channels) if as_matrix else y

    def extend_repr(self) -> str:
        bias = ", has_bias=True" if self.has_bias else ""
        return f"input_channels={self.in_channels}, output_channels={self.out_channels}{bias}"


class Dense(_Affine):
    """`activation(x @ weight.T + bias)`. By default both start uniform within 1 / sqrt(in_channels) of 0."""


class Linear(_Affine):
    """Dense, with the arguments that PyTorch has."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, weight_init: Init | None = None,
        bias_init: Init | None = None, dtype: dtypes.DType | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            in_features, out_features, weight_init, bias_init, bias, None, dtype or dtypes.float32
        )
        self.in_features, self.out_features = in_features, out_features


class Identity(Cell):
    """Gives its input itself, not a copy."""

    def construct(self, input: Tensor) -> Tensor:
        return input


class Flatten(Cell):
    """Makes one axis of those from `start_dim` to `end_dim`. If they are equal, it gives its input."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def construct(self, x: Tensor) -> Tensor:
        check_input(self, x)
        start, end = (normalize_axis(axis, x.ndim) for axis in (self.start_dim, self.end_dim))
        if start > end:
            raise ValueError(f"`start_dim` ({self.start_dim}) comes after `end_dim` ({self.end_dim})")
        if start == end:
            return x
        shape = x.shape
        return ops.reshape(x, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


class Unflatten(Cell):
    """Makes several axes of one."""

    def __init__(self, axis: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.axis, self.unflattened_size = axis, tuple(unflattened_size)

    def construct(self, x: Tensor) -> Tensor:
        axis = normalize_axis(self.axis, x.ndim)
        return ops.reshape(x, (*x.shape[:axis], *self.unflattened_size, *x.shape[axis + 1 :]))


class _Dropout(Cell):
    def __init__(self, keep_prob: float | None = None, p: float | None = None) -> None:
        super().__init__()
        if keep_prob is not None and p is not None:
            raise ValueError("Dropout takes `p` or `keep_prob`, which is `1 - p`, and not both")
        keeps = 0.5 if keep_prob is None else number("keep_prob", keep_prob, 0, 1)
        self.p = 1 - keeps if p is None else number("p", p, 0, 1)
        if self.p == 1:
            raise ValueError("this Dropout would keep nothing. Its first argument is `keep_prob`; try `p=`")

    def construct(self, x: Tensor) -> Tensor:
        return ops.dropout(x, self.p) if self.training and self.p else x

    def extend_repr(self) -> str:
        return f"p={self.p:g}"


class Dropout(_Dropout):
    """In training, zeroes each element with probability `p` and scales the rest up to keep the mean.

    Beware: as in MindSpore, the first argument is `keep_prob`, which is `1 - p`.
    """


class _ChannelDropout(_Dropout):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=p)


class Dropout1d(_ChannelDropout):
    """Drops whole channels of (batch, channels, length)."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.dropout1d(x, self.p, True) if self.training and self.p else x


class Dropout2d(_ChannelDropout):
    """Drops whole channels of (batch, channels, height, width)."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.dropout2d(x, self.p, True) if self.training and self.p else x


class Pad(Cell):
    """`paddings` has a pair (before, after) for each axis. Of the mirrors, "SYMMETRIC" repeats the edge."""

    def __init__(self, paddings: Sequence[Sequence[int]], mode: str = "CONSTANT") -> None:
        super().__init__()
        if not isinstance(paddings, tuple | list) or not all(isinstance(p, tuple | list) for p in paddings):
            raise TypeError(f"`paddings` must be a tuple with a pair for each axis, not {paddings!r}")
        self.paddings = tuple(counts("paddings", pair, 2, least=0) for pair in paddings)
        self.mode = one_of("mode", mode, ("CONSTANT", "REFLECT", "SYMMETRIC"))

    def construct(self, x: Tensor) -> Tensor:
        check_input(self, x, ranks=(len(self.paddings),))
        if self.mode == "CONSTANT":
            return ops.pad(x, [size for pair in reversed(self.paddings) for size in pair])
        for axis, (before, after) in enumerate(self.paddings):
            x = self._mirrored(x, axis, before, after) if before or after else x
        return Tensor(x)  # a copy, even with nothing to pad

    def _mirrored(self, x: Any, axis: int, before: int, after: int) -> Any:
        edge, size, earlier = int(self.mode == "REFLECT"), x.shape[axis], (slice(None),) * axis
        if isinstance(size, int) and max(before, after) > size - edge:
            raise ValueError(f"cannot mirror {max(before, after)} elements of axis {axis}, of size {size}")
        mirror = x[(*earlier, slice(None, None, -1))]
        head = mirror[(*earlier, slice(size - edge - before, size - edge))]
        return ops.concat([head, x, mirror[(*earlier, slice(edge, edge + after))]], axis)

    def extend_repr(self) -> str:
        return self._settings("paddings mode")


class _ConstantPad(Cell):
    _axes = 2

    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__()
        self.padding = tuple(padding) if isinstance(padding, tuple | list) else (padding,) * 2 * self._axes
        self.value = value

    def construct(self, x: Tensor) -> Tensor:
        return ops.pad(x, self.padding, value=self.value)

    def extend_repr(self) -> str:
        return self._settings("padding value")


class ConstantPad2d(_ConstantPad):
    """`padding` is one size for all sides, or (left, right, top, bottom)."""


class ConstantPad1d(_ConstantPad):
    """`padding` is one size for both ends of the last axis, or a pair."""

    _axes = 1


class ZeroPad2d(_ConstantPad):
    """Pads with zeros. `padding` is one size for all sides, or (left, right, top, bottom)."""

    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0)


class ReflectionPad2d(Cell):
    """`padding` is one size for all sides, or (left, right, top, bottom)."""

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = counts("padding", padding, 4, least=0)

    def construct(self, x: Tensor) -> Tensor:
        return ops.pad(x, self.padding, "reflect")


class Upsample(Cell):
    """`ops.interpolate`, with these settings."""

    def __init__(
        self, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest", align_corners: bool | None = None, recompute_scale_factor: bool | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def construct(self, x: Tensor) -> Tensor:
        settings = self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        return ops.interpolate(x, *settings)


__all__ = [
    "ConstantPad1d", "ConstantPad2d", "Dense", "Dropout", "Dropout1d", "Dropout2d", "Flatten", "Identity",
    "Linear", "Pad", "ReflectionPad2d", "Unflatten", "Upsample", "ZeroPad2d",
]  # fmt: skip
