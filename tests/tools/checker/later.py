"""More programs, of other kinds than those in healthy.py and faulty.py, and laid out as those are."""

import math

import numpy as np
from tools.checker.faulty import BPROP, KERNEL, VJP, own_pass, own_rule, ruled, users_pass
from tools.checker.kit import (
    Ruled,
    classes,
    kernel,
    mlp,
    normal,
    positive,
    square,
    swapping,
    training,
    with_vjp,
)

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.rewrite import Term, add_pass


class Scaled(nn.Cell):
    """Its rule reads a Parameter."""

    def __init__(self, power=1):
        super().__init__()
        self.weight, self.power = Parameter([0.5, 1.5, -2.0], "weight"), power

    def construct(self, x):
        return ops.tanh(x * self.weight)

    def bprop(self, x, out, dout):
        return (dout * (1 - out * out) * self.weight**self.power,)


def normalized(x):
    centred = x - x.mean(-1, keep_dims=True)
    return centred / ops.sqrt((centred * centred).mean(-1, keep_dims=True) + 1e-5)


def norm_rule(with_mean):
    def rule(x, out, g):
        spread = ops.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return (
            g - with_mean * g.mean(-1, keep_dims=True) - out * (g * out).mean(-1, keep_dims=True)
        ) / spread

    return rule


def cube_root(a):
    """By bisection, which stops at a tolerance."""
    low, high = a * 0, a * 0 + 4
    while (high - low).max() > 1e-5:
        middle = (low + high) / 2
        low, high = ops.where(middle**3 < a, middle, low), ops.where(middle**3 < a, high, middle)
    return low


def lorenz(state):
    t = Tensor(0)
    while t < 60:
        x, y, z = state
        state, t = state + 0.01 * ops.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]), t + 1
    return state


def logistic(x):
    for _ in range(40):
        x = 3.9 * x * (1 - x)
    return x


def power(cell, x, n):
    return x if n < 1 else cell(power(cell, x, n - 1))


def recursive(factor):
    cell = square(factor)
    return lambda x, n: power(cell, x, n), Tensor([0.9, 1.1]), Tensor(3)


def by_hand(middle):
    """A step that returns nothing."""
    net = mlp(middle)
    optimizer = nn.SGD(net.trainable_params(), 0.1)
    gradient = ms.grad(lambda x: (net(x) ** 2).mean(), None, optimizer.parameters)

    def step(x):
        optimizer(gradient(x))

    return step, normal(5, 4)


def lazy_rows():
    table = nn.Embedding(9, 3)
    return training(table, nn.LazyAdam, classes(6, 4))


def fused_exps():
    @add_pass
    def merge_exps(term):
        match term:
            case Term("mul", [Term("exp", [a]), Term("exp", [b])]):
                return ops.exp(a + b)

    return lambda a, b: ops.exp(a) * ops.exp(b), normal(20) * 20, normal(20, seed=1) * 10


def encoder():
    return nn.TransformerEncoderLayer(4, 2, 8, dropout=0.2).set_train(), normal(3, 2, 4)


def in_half_precision(term):
    match term:
        case Term("tanh", [a]):
            return (2 * ops.sigmoid(2 * a.half()) - 1).float()


def no_epsilon(term):
    match term:
        case Term("add", [a, b]) if b.ndim == 0 and a.ndim == 1:
            return a


def first_of_two(_):
    right, wrong = square(), square(2.2)
    return lambda x: right(x[:3]).sum() + wrong(x[3:]).sum(), normal(6)


HEALTHY = {
    "a transformer layer with dropout": encoder,
    "an RNN in two directions": lambda: (nn.RNN(2, 3, bidirectional=True), normal(3, 2, 2)),
    "lazy rows of a table": lazy_rows,
    "a rule that reads a Parameter": lambda: (Scaled(), normal(2, 3)),
    "a norm with its own rule": lambda: (Ruled(normalized, norm_rule(1)), normal(3, 5)),
    "bisection with an implicit rule": lambda: (
        Ruled(cube_root, lambda a, out, g: g / (3 * out**2)),
        positive(2),
    ),
    "the Lorenz system": lambda: (lorenz, Tensor([1.0, 2.0, 20.0])),
    "a chaotic map": lambda: (logistic, Tensor([0.3, 0.6])),
    "a rule in a recursion": lambda: recursive(2),
    "a step that returns nothing": lambda: by_hand(square()),
    "a pass that merges exponentials": fused_exps,
    "a sort and a top k": lambda: (lambda x: ops.sort(x)[0][1:] * ops.topk(x, 2)[0].sum(), normal(6)),
    "singular values": lambda: (lambda a: np.linalg.svd(a)[1], normal(3, 3)),
    "a Cholesky factor": lambda: (lambda a: np.linalg.cholesky(a @ a.T + ops.eye(3)), normal(3, 3)),
    "a saturated loss": lambda: (nn.BCEWithLogitsLoss(), normal(6) * 40, Tensor([0.0, 1.0] * 3)),
    "a bfloat16 layer": lambda: (mlp(nn.GELU()).to_float(ms.bfloat16), normal(3, 4)),
    "a remainder and a floor": lambda: (lambda x: x % 0.7 + ops.floor(x) * x, normal(5) * 3),
    "Python's math": lambda: (lambda x: x * math.sin(x), Tensor(0.5)),
    "a kernel with two results": lambda: (
        kernel(lambda x: (np.sin(x), np.cos(x)), lambda x, out, g: g[0] * out[1] - g[1] * out[0]),
        normal(4),
    ),
    "a long mean of large numbers": lambda: (lambda x: (x - x.mean()).abs().mean(), normal(20_000) + 1000),
}

FAULTY = {
    "a rule that squares a Parameter": ("Scaled.bprop", lambda _: (Scaled(2), normal(2, 3))),
    "a norm's rule with no mean": ruled(normalized, norm_rule(0), normal(3, 5)),
    "bisection with a wrong implicit rule": ruled(cube_root, lambda a, out, g: g / (2 * out**2), positive(2)),
    "a wrong rule in a recursion": (BPROP, lambda _: recursive(2.1)),
    "a wrong rule in a step that returns nothing": (BPROP, lambda _: by_hand(square(1))),
    "one of two instances": (BPROP, first_of_two),
    "a maximum's gradient to all": ruled(ops.amax, lambda x, out, g: g * ops.ones_like(x)),
    "a clamp that passes everything": ruled(lambda x: ops.clamp(x, -0.5, 0.5), lambda x, out, g: g),
    "the size of what comes in": ruled(lambda x: 3 * x, lambda x, out, g: 3 * g.abs()),
    "a reversed gradient": ruled(lambda x: x, lambda x, out, g: -g),
    "a rule that clips": ruled(ops.exp, lambda x, out, g: ops.clamp(g * out, -5, 5), Tensor([0.1, 3.0])),
    "an epsilon too many": ruled(ops.sqrt, lambda x, out, g: g / (2 * out + 1e-3), Tensor([1e-4, 1.0, 4.0])),
    "wrong in a far tail": ruled(
        ops.exp, lambda x, out, g: g * out * ops.where(x < -10, 2, 1), Tensor([-12.0, 3.0])
    ),
    "a repeated index that is set, not added": ruled(
        lambda x: x[Tensor([0, 0, 1])], lambda x, out, g: ops.stack([g[1], g[2]]), normal(2)
    ),
    "a broadcast that is averaged": (
        VJP,
        lambda _: (
            with_vjp(lambda a, b: a + b, lambda a, b, out, g: (g, g.mean(0))),
            normal(4, 3),
            normal(3),
        ),
    ),
    "a kernel's second result forgotten": (
        KERNEL,
        lambda _: (kernel(lambda x: (np.sin(x), np.cos(x)), lambda x, out, g: g[0] * out[1]), normal(4)),
    ),
    "msnb's sigmoid rule in an LSTM": own_rule(
        "sigmoid", lambda g, _: g * 0.9, lambda: (nn.LSTM(2, 3), normal(3, 2, 2))
    ),
    "dce turns a maximum to a minimum": own_pass(
        "dce",
        swapping("maximum", "minimum"),
        lambda: (lambda a, b: ops.maximum(a, b), normal(3), normal(3, seed=1)),
    ),
    "a pass that drops to float16": users_pass(in_half_precision, lambda: (lambda x: ops.tanh(x), normal(8))),
    "a pass that drops an epsilon": users_pass(
        no_epsilon, lambda: (lambda x: 1 / (x * x + 1e-6), Tensor([0.01, 1.0]))
    ),
}
