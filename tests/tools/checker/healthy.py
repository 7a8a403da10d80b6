"""Programs that are right. Each entry gives a call: a function, followed by its arguments."""

import numpy as np
from tools.checker.kit import (
    Ruled,
    adaptive_solver,
    classes,
    kernel,
    mlp,
    normal,
    positive,
    square,
    training,
    with_vjp,
)

import msnb as ms
from msnb import Parameter, Tensor, nn, ops
from msnb.rewrite import Term, add_pass


def batch_normed(seed, optimizer=nn.Adam):
    """The first bias has a gradient of pure rounding, which Adam scales up to a whole step."""
    ms.set_seed(seed)
    return training(mlp(nn.BatchNorm1d(6), nn.ReLU()), optimizer, normal(16, 4, seed=seed))


def convolutional():
    layers = (
        nn.Conv2d(1, 2, 3),
        nn.BatchNorm2d(2),
        nn.ReLU(),
        nn.MaxPool2d(2, 2),
        nn.Flatten(),
        nn.Dense(8, 3),
    )
    return training(
        nn.SequentialCell(*layers), nn.Momentum, normal(4, 1, 4, 4), learning_rate=0.1, momentum=0.9
    )


def attention():
    layer = nn.MultiheadAttention(4, 2)
    return lambda x: layer(x, x, x)[0], normal(3, 2, 4)


def newton(a):
    x = a
    while abs(x * x - a) > 1e-5:
        x = (x + a / x) / 2
    return x


def kepler(mean, e):
    anomaly = mean
    for _ in range(20):
        anomaly = anomaly - (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
    return anomaly


def kepler_rule(mean, e, out, g):
    return g / (1 - e * ops.cos(out)), g * ops.sin(out) / (1 - e * ops.cos(out))


def long_sum(x):
    total, t = x * 0, Tensor(0.0)
    while t < 1:
        total, t = total + ops.sin(x * t) * 0.01, t + 0.01
    return total


def stateful():
    p = Parameter([2.0, 3.0], "p")

    def f(x):
        before = p * x
        ops.assign(p, p * 10)
        print("now", p.sum() / 3)
        return before + p * x * x

    return f, normal(2)


def regrouped():
    @add_pass
    def regroup(term):
        match term:
            case Term("matmul", [Term("matmul", [a, b]), c]):
                return a @ (b @ c)

    return lambda a, b, c: a @ b @ c, normal(8, 40), normal(40, 30, seed=1), normal(30, 2, seed=2)


def by_reciprocal():
    @add_pass
    def reciprocal(term):
        match term:
            case Term("div", [a, b]) if b.ndim == 0:
                return a * b**-1

    return lambda x, y: (x / y - x.mean() / y).sum(), normal(50) + 100, Tensor(3.0)


def sharded():
    ms.set_auto_parallel_context(parallel_mode="data_parallel", device_num=4)
    return batch_normed(5)


def dead_layer():
    net = nn.SequentialCell(nn.Dense(4, 6, "zeros", "zeros"), nn.ReLU(), nn.Dense(6, 3))
    return net, normal(5, 4)


def on_roots():
    net = mlp(nn.Tanh())
    return lambda x: net(ops.sqrt(x)).sum(), Tensor([[0.0, 1.0, 4.0, 2.0]])


def after_a_kernel_with_no_gradient():
    net, ranks = mlp(), ms.primitive(lambda x: np.sort(x))
    return lambda x: net(ranks(x)), normal(2, 4)


def stop_beside_a_rule():
    cell = square()
    return lambda x: ops.stop_gradient(x) * cell(x) * ops.stop_gradient(x), normal(3)


def tiny_term():
    cell = square()
    return lambda x: 1000 + 1e-5 * cell(x).sum(), normal(3)


def in_a_loop():
    cell = Ruled(ops.tanh, lambda x, out, g: g * (1 - out * out))

    def f(x):
        while x.abs().max() > 0.4:
            x = cell(x)
        return x

    return f, normal(4)


def clipping():
    clip = ops.InsertGradientOf(lambda g: ops.clamp(g, -0.1, 0.1))
    return lambda x: (0.01 * clip(x)).sum(), normal(3)


def gelu(x):
    return 0.5 * x * (1 + ops.erf(x / 2**0.5))


HEALTHY = {
    **{f"Dense, BatchNorm1d, ReLU, Dense and Adam, seed {s}": lambda s=s: batch_normed(s) for s in range(4)},
    "the same with AdamWeightDecay": lambda: batch_normed(4, nn.AdamWeightDecay),
    "the same on four devices": sharded,
    "a CNN and Momentum": convolutional,
    "LayerNorm and RMSProp": lambda: training(mlp(nn.LayerNorm((6,)), nn.GELU()), nn.RMSProp),
    "Dropout and SGD": lambda: training(mlp(nn.Dropout(p=0.4), nn.Tanh()), nn.SGD),
    "a bprop and Adagrad": lambda: training(mlp(square()), nn.Adagrad),
    "an Embedding and Adam": lambda: training(
        nn.SequentialCell(nn.Embedding(9, 4), nn.Dense(4, 3)), nn.Adam, classes(6, 4)
    ),
    "attention": attention,
    "an LSTM": lambda: (nn.LSTM(2, 3), normal(3, 2, 2)),
    "a GRU": lambda: (nn.GRU(2, 3), normal(3, 2, 2)),
    "GroupNorm far from 0": lambda: (nn.GroupNorm(2, 4), normal(2, 4, 3, 3) + 300),
    "a transposed convolution": lambda: (nn.Conv2dTranspose(2, 1, 3, 2), normal(1, 2, 3, 3)),
    "a deep sigmoid net": lambda: (
        mlp(*(nn.Dense(6, 6, activation="sigmoid") for _ in range(10))),
        normal(3, 4),
    ),
    "a float16 net": lambda: (mlp(nn.Tanh()).to_float(ms.float16), normal(3, 4)),
    "a layer of ReLUs all at 0": dead_layer,
    "a model on the root of data that has a 0": on_roots,
    "a model after a kernel that has no gradient": after_a_kernel_with_no_gradient,
    "a root at 0": lambda: (lambda w, x: (w * ops.sqrt(x)).sum(), normal(2), Tensor([0.0, 4.0])),
    "an adaptive solver": lambda: (adaptive_solver(lambda y, k: -k * y, 1e-3), positive(2), Tensor(1.5)),
    "an adaptive pendulum": lambda: (
        adaptive_solver(lambda y, k: ops.stack([y[1], -k * ops.sin(y[0])]), 3e-3),
        positive(2),
        Tensor(4.0),
    ),
    "Newton's method": lambda: (newton, Tensor(7.0)),
    "a hundred small steps": lambda: (long_sum, normal(3)),
    "a write between two reads": stateful,
    "a variance that cancels": lambda: (lambda x: (x * x).mean() - x.mean() ** 2, normal(100) + 50),
    "a softmax that sums to 1": lambda: (lambda x: ops.softmax(x).sum(), normal(5)),
    "a masked log_softmax": lambda: (
        lambda x: ops.log_softmax(ops.where(Tensor([True, False, True]), x, -np.inf)),
        normal(3),
    ),
    "sizes from 1e-8 to 1e8": lambda: (ops.log, Tensor([1e-8, 1.0, 1e8])),
    "a fast wave": lambda: (lambda x: ops.sin(3000 * x), normal(4)),
    "ties in a maximum": lambda: (lambda x: x.max() * x.abs().sum(), Tensor([2.0, 2.0, 0.0])),
    "a linear system": lambda: (
        lambda a, b: np.linalg.solve(a @ a.T + ops.eye(3) * 0.01, b),
        normal(3, 3),
        normal(3),
    ),
    "a second derivative": lambda: (ms.grad(lambda x: ops.tanh(x * x).sum()), normal(3)),
    "float64 throughout": lambda: (lambda x: ops.cumprod(x, 0) / x.sum(), positive(6, dtype=ms.float64)),
    "a write in place": lambda: (lambda x, y: x.mul_(y).sum() * y, normal(3), normal(3, seed=1)),
    "a pass that regroups a product": regrouped,
    "a pass that multiplies by a reciprocal": by_reciprocal,
    "a right rule in a tiny term": tiny_term,
    "a right rule in a loop": in_a_loop,
    "a stop_gradient beside a rule": stop_beside_a_rule,
    "a rule for NumPy code": lambda: (
        Ruled(lambda x: Tensor(np.sin(x.asnumpy())), lambda x, out, g: g * ops.cos(x)),
        normal(5),
    ),
    "a rule with a constant of four digits": lambda: (
        Ruled(
            gelu, lambda x, out, g: g * (0.5 + 0.5 * ops.erf(x / 2**0.5) + 0.3989 * x * ops.exp(-x * x / 2))
        ),
        normal(12),
    ),
    "a rule that cancels in the tails": lambda: (
        Ruled(ops.sigmoid, lambda x, out, g: g * out * (1 - out)),
        Tensor([-20.0, 0.5, 12.0, 30.0]),
    ),
    "a rule at its corner": lambda: (
        Ruled(ops.relu, lambda x, out, g: g * (x >= 0)),
        Tensor([-1.0, 0.0, 2.0]),
    ),
    "an implicit rule": lambda: (kernel(kepler, kepler_rule), positive(3), Tensor([0.1, 0.5, 0.8])),
    "a float32 kernel that cancels": lambda: (
        kernel(lambda x: 1 - np.cos(x), lambda x, out, g: g * ops.sin(x)),
        Tensor([0.02, 0.05]),
    ),
    "a custom_vjp of two inputs": lambda: (
        with_vjp(lambda a, b: a @ b, lambda a, b, out, g: (g @ b.T, a.T @ g)),
        normal(3, 3),
        normal(3, 3, seed=1),
    ),
    "a hook that clips nothing": clipping,
    "a rule under vmap": lambda: (ms.vmap(square()), normal(2, 3)),
}
