"""Dense, and the layers that only reshape or drop."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from msnb import ops
from msnb.compiler.sharding import call_as_operator, uses_strategies
from msnb.core.recording import invoke
from msnb.core.shortcuts import with_shortcuts
from msnb.ir import dtypes
from msnb.nn.arguments import check_input, count, flag, number
from msnb.nn.cell import Cell
from msnb.nn.initializers import Init, new_parameter, or_uniform
from msnb.nn.layers.activations import Activation, as_activation
from msnb.nn.layers.operators import on_demand
from msnb.primitives import Tensor
from msnb.primitives.shapes import normalize_axis


@with_shortcuts
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = ops.matmul(x, weight.T)
    return y if bias is None else y + bias


def _wants_a_matrix(operator: object, rank: int) -> bool:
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

    def _by_operators(self, x: Tensor) -> Tensor:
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


class BiDense(Cell):
    """`input1 @ weight[i] @ input2 + bias[i]` for each output i."""

    def __init__(
        self, in1_channels: int, in2_channels: int, out_channels: int, weight_init: Init | None = None,
        bias_init: Init | None = None, has_bias: bool = True, dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        self.in1_channels = first = count("in1_channels", in1_channels)
        self.in2_channels = second = count("in2_channels", in2_channels)
        self.out_channels = outputs = count("out_channels", out_channels)
        self.has_bias = flag("has_bias", has_bias)
        self.weight = new_parameter("weight", or_uniform(weight_init, first), (outputs, first, second), dtype)
        self.bias = (
            new_parameter("bias", or_uniform(bias_init, first), (outputs,), dtype) if has_bias else None
        )

    def construct(self, input1: Tensor, input2: Tensor) -> Tensor:
        return ops.bidense(input1, input2, self.weight, self.bias)

    def extend_repr(self) -> str:
        return self._settings("in1_channels in2_channels out_channels has_bias")


class Identity(Cell):
    """Gives its input itself, not a copy. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()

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

    def construct(self, input_x: Tensor) -> Tensor:
        axis, shape = normalize_axis(self.axis, input_x.ndim), input_x.shape
        return ops.reshape(input_x, (*shape[:axis], *self.unflattened_size, *shape[axis + 1 :]))


class _Dropout(Cell):
    def __init__(
        self, keep_prob: float = 0.5, p: float | None = None, dtype: dtypes.DType = dtypes.float32
    ) -> None:
        super().__init__()
        if keep_prob != 0.5 and p is not None:
            raise ValueError("Dropout takes `p` or `keep_prob`, which is `1 - p`, and not both")
        if not dtypes.is_float(dtype):
            raise TypeError(f"`dtype` is that of the input, which must hold floats, not {dtype}")
        keeps = number("keep_prob", keep_prob, 0, 1)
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


class Dropout3d(_ChannelDropout):
    """Drops whole channels of (batch, channels, depth, height, width)."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.dropout3d(x, self.p, True) if self.training and self.p else x


__all__ = [
    "BiDense", "Dense", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "Flatten", "Identity", "Linear",
    "Unflatten",
]  # fmt: skip
