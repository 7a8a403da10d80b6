"""Layers."""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb import ops
from msnb.nn.cell import Cell
from msnb.primitives import Parameter, Tensor


class Dense(Cell):
    """`x @ weight.T + bias`. Unless given, both start uniform within 1 / sqrt(in_channels) of zero."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
    ) -> None:
        super().__init__()
        bound = in_channels**-0.5
        weight = (
            np.random.uniform(-bound, bound, (out_channels, in_channels))
            if weight_init is None
            else weight_init
        )
        bias = np.random.uniform(-bound, bound, out_channels) if bias_init is None else bias_init
        self.weight = Parameter(Tensor(weight, np.float32), name="weight")
        self.bias = Parameter(Tensor(bias, np.float32), name="bias") if has_bias else None

    def construct(self, x: Any) -> Any:
        y = ops.matmul(x, self.weight.T)
        return y if self.bias is None else y + self.bias
