"""Activation functions."""

import numpy as np
from ops.records.kit import (
    c,
    case,
    im,
    record,
    state,
    t,
    x,
)

record("ops.relu", case(x), case(state(x), True).via("functional.relu"), shares="operand")
record("ops.sigmoid", case(x), like=lambda x: 1 / (1 + np.exp(-x)))
record("ops.softmax", case(x, 0))
record("ops.log_softmax", case(x))
record("ops.softmin", case(x))
record("ops.hardtanh", case(x))
record("ops.relu6", case(x * 4))
record("ops.leaky_relu", case(x))
record("ops.prelu", case(im, c))
record("ops.elu", case(x))
record("ops.celu", case(x, 2.0))
record("ops.selu", case(x).value_only(), case(x).via("functional.selu"))
record("ops.gelu", case(x), case(x, "tanh"))
record("ops.fast_gelu", case(x))
record("ops.silu", case(x))
record("ops.softplus", case(x, 2))
record("ops.logsigmoid", case(x))
record("ops.mish", case(x))
record("ops.softsign", case(x))
record("ops.hardsigmoid", case(x * 2))
record("ops.hardswish", case(x * 2))
record("ops.hardshrink", case(x))
record("ops.softshrink", case(x))
record("ops.tanhshrink", case(x))
record("ops.threshold", case(x, 0.5, 7.0))
record("ops.glu", case(t))
record("ops.swiglu", case(t), like=lambda t: t[..., :1] / (1 + np.exp(-t[..., :1])) * t[..., 1:])
record(
    "ops.rrelu",
    case(np.array([[-1, 2]] * 500, "f4"), 0.2, 0.4),
    holds=lambda y: (
        (y[:, 1] == 2).all() and np.allclose(np.quantile(-y[:, 0], [0, 0.5, 1]), [0.2, 0.3, 0.4], 0.1)
    ),
)

for name, settings in (
    ("elu", [2.0]),
    ("hardtanh", [-0.5, 1.5]),
    ("relu6", []),
    ("silu", []),
    ("threshold", [0.5, 7.0]),
):
    record(f"functional.{name}", case(x, *settings), case(state(x), *settings, True), shares="operand")
for name, settings in ("elu_", [2.0]), ("hardtanh_", []), ("relu_", []), ("threshold_", [0.5, 7.0]):
    record(f"functional.{name}", case(state(x), *settings), shares="operand")
record("functional.sigmoid_", case(state(x)), like=lambda x: 1 / (1 + np.exp(-x)), shares="operand")
