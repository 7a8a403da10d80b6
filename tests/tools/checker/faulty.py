"""Programs with one fault each. An entry has what must be blamed, and gives a call from `monkeypatch`."""

import numpy as np
from tools.checker.healthy import batch_normed, kepler, long_sum
from tools.checker.kit import (
    Ruled,
    adaptive_solver,
    change_pass,
    change_rule,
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

BPROP, KERNEL, VJP = "Ruled.bprop", "<lambda>", "the gradient of <lambda>"


def ruled(forward, rule, x=None, around=lambda cell: cell):
    return BPROP, lambda _: (around(Ruled(forward, rule)), normal(6) if x is None else x)


def doubled(around, x=None):
    """A rule for the square that is off by 2, in some setting."""
    return ruled(lambda x: x * x, lambda x, out, g: 4 * x * g, x, around)


def own_rule(name, change, make_call):
    return name, lambda patch: change_rule(patch, name, change) or make_call()


def own_pass(name, change, make_call):
    return name, lambda patch: change_pass(patch, name, change) or make_call()


def users_pass(rule, make_call):
    return rule.__name__, lambda _: add_pass(rule) and make_call()


def root_of_square(term):
    match term:
        case Term("sqrt", [Term("mul", [a, b])]) if a is b:
            return a


def log_of_exp(term):
    match term:
        case Term("log", [Term("exp", [a])]):
            return a


def products_commute(term):
    match term:
        case Term("matmul", [a, b]) if a.shape == b.shape:
            return b @ a


def small_sine(term):
    match term:
        case Term("sin", [a]):
            return a


def rough_root(term):
    match term:
        case Term("sqrt", [a]):
            return a**0.501


def late_in_a_loop(cell):
    def f(x):
        while x.max() < 50:
            x = cell(x) + 1
        return x

    return f


def two_that_cancel(_):
    high, low = square(4), kernel(lambda x: x * x, lambda x, out, g: x * g)
    return lambda x: low(high(x)), positive(3)


def in_a_solver(_):
    cell = square(4)
    return adaptive_solver(lambda y, k: -k * cell(y), 3e-2), positive(2), Tensor(1.5)


def out_of_range(_):
    return lambda x, i: x[i].sum(), normal(3), Tensor(7)


def raising(x):
    if x.sum() < 100:
        raise ValueError("too small")
    return x


def rule_that_raises(x, out, g):
    assert x.sum() > 100
    return g


def stateful():
    p = Parameter([2.0, 3.0], "p")
    return lambda x: (ops.assign(p, p + x), x * 2)[1], normal(2)


def printing(x):
    print("sum", x.sum() + 1)
    return x


def root_of_a_weight(_):
    net = nn.Dense(2, 2, "zeros", has_bias=False)
    return lambda x: ops.sqrt((net(x) ** 2).sum()), normal(1, 2)


FAULTY = {
    "a rule off by 2": doubled(lambda cell: cell),
    "off by 2, under 1000 and times 1e-5": doubled(lambda cell: lambda x: 1000 + 1e-5 * cell(x).sum()),
    "off by 2, beside a steep term": doubled(lambda cell: lambda x: (1e4 * x + 1e-5 * cell(x)).sum()),
    "off by 2, at 1e-6": doubled(lambda cell: cell, normal(6) * 1e-6),
    "off by 2, at 1e6": doubled(lambda cell: cell, normal(6) * 1e6),
    "off by 2, in float16": doubled(lambda cell: cell, normal(6, dtype=ms.float16)),
    "off by 2, under grad": doubled(lambda cell: ms.grad(lambda x: cell(x).sum())),
    "off by 2, under vmap": doubled(ms.vmap, normal(2, 3)),
    "off by 2, before a corner": doubled(lambda cell: lambda x: ops.relu(cell(x) - 1), Tensor([1.0, 2.0])),
    "off by 2, in a step of Adam": (BPROP, lambda _: training(mlp(nn.BatchNorm1d(6), square(4)), nn.Adam)),
    "off by 2, in an adaptive solver": (BPROP, in_a_solver),
    "off by a thousandth": ruled(ops.exp, lambda x, out, g: 1.001 * out * g),
    "the wrong sign": ruled(ops.cos, lambda x, out, g: ops.sin(x) * g),
    "forgets what comes in": ruled(lambda x: (x * x).sum(), lambda x, out, g: 2 * x),
    "takes its input for its result": ruled(ops.tanh, lambda x, out, g: g * (1 - x * x)),
    "only the diagonal of a softmax": ruled(ops.softmax, lambda x, out, g: g * out * (1 - out)),
    "a mean with no division": ruled(ops.mean, lambda x, out, g: g * ops.ones_like(x)),
    "a cumsum that is not reversed": ruled(lambda x: ops.cumsum(x, 0), lambda x, out, g: ops.cumsum(g, 0)),
    "a flip that is not undone": ruled(lambda x: x[::-1], lambda x, out, g: g),
    "a leak that is left out": ruled(
        lambda x: ops.leaky_relu(x, 0.001), lambda x, out, g: g * (x > 0), normal(400)
    ),
    "wrong in one element of 500": ruled(
        ops.sin, lambda x, out, g: g * ops.cos(x) * (ops.arange(500) != 321), normal(500)
    ),
    "wrong only late in a loop": ruled(
        lambda x: x * 1.5, lambda x, out, g: g * ops.where(x > 20, 1.0, 1.5), positive(2), late_in_a_loop
    ),
    "straight through a rounding": ruled(ops.round, lambda x, out, g: g),
    "zeros for a gradient": ruled(ops.sin, lambda x, out, g: x * 0),
    "a wrong rule for NumPy code": ruled(
        lambda x: Tensor(np.sin(x.asnumpy())), lambda x, out, g: -g * ops.cos(x)
    ),
    "a NaN where the slope is finite": ruled(
        lambda x: x * x, lambda x, out, g: 2 * g * out / x, Tensor([0.0, 1.0])
    ),
    "two rules that cancel": (f"{BPROP} and {KERNEL}", two_that_cancel),
    "gradients in the wrong order": (
        VJP,
        lambda _: (
            with_vjp(lambda a, b: a * b, lambda a, b, out, g: (g * a, g * b)),
            normal(3),
            normal(3, seed=1),
        ),
    ),
    "a missing transpose": (
        VJP,
        lambda _: (
            with_vjp(lambda a, b: a @ b, lambda a, b, out, g: (g @ b, a.T @ g)),
            normal(3, 3),
            normal(3, 3, seed=1),
        ),
    ),
    "a kernel's rule off by 1%": (
        KERNEL,
        lambda _: (kernel(lambda x: np.exp(x), lambda x, out, g: 1.01 * g * out), normal(4)),
    ),
    "an implicit rule with a wrong sign inside": (
        "kepler",
        lambda _: (
            kernel(
                kepler,
                lambda m, e, out, g: (g / (1 + e * ops.cos(out)), g * ops.sin(out) / (1 - e * ops.cos(out))),
            ),
            positive(3),
            Tensor([0.1, 0.5, 0.8]),
        ),
    ),
    "a bprop that cannot compile": (
        None,
        lambda _: (Ruled(ops.sin, lambda x, out, g: g * x.no_such_thing), normal(3)),
    ),
    "a bprop of the wrong shape": (None, lambda _: (Ruled(ops.sin, lambda x, out, g: g[:2]), normal(3))),
    "a bprop that raises": (None, lambda _: (Ruled(ops.sin, rule_that_raises), normal(3))),
    "a call that raises": (None, lambda _: (raising, normal(3))),
    "an index out of range": (None, out_of_range),
    "a NaN for a result": (None, lambda _: (ops.log, normal(4))),
    "a NaN from the arm that where drops": (
        None,
        lambda _: (lambda x: ops.where(x > 0, x**0.5, 0), normal(4)),
    ),
    "a NaN for a weight's gradient": (None, root_of_a_weight),
    "a cut by item": ("item", lambda _: (lambda x: x * x.sum().item(), normal(3))),
    "msnb's tanh rule off by 1%": own_rule(
        "tanh", lambda g, _: g * 1.01, lambda: (mlp(nn.Tanh()), normal(3, 4))
    ),
    "msnb's matmul rule halved for weights": own_rule(
        "matmul", lambda g, i: g / (1 + i), lambda: batch_normed(0)
    ),
    "msnb's conv2d rule flipped": own_rule(
        "conv2d", lambda g, _: g[..., ::-1], lambda: (nn.Conv2d(1, 2, 3), normal(1, 1, 4, 4))
    ),
    "msnb's sin rule under grad": own_rule(
        "sin", lambda g, _: -g, lambda: (ms.grad(lambda x: ops.sin(x).sum()), normal(3))
    ),
    "msnb's softmax rule": own_rule("softmax", lambda g, _: g + 0.01, lambda: (ops.softmax, normal(2, 4))),
    "cse turns sin to cos in a loop": own_pass(
        "cse", swapping("sin", "cos"), lambda: (lambda x: long_sum(x), normal(3))
    ),
    "fold spoils only a write": own_pass("fold", swapping("add", "sub"), stateful),
    "simplify spoils only a print": own_pass(
        "simplify", swapping("add", "mul"), lambda: (printing, normal(3))
    ),
    "loads spoils only the gradient": own_pass("loads", swapping("cos", "sin"), lambda: (ops.sin, normal(3))),
    "the root of a square": users_pass(
        root_of_square, lambda: (lambda x: ops.sqrt(x**2).sum(), Tensor([2.0, -2.0]))
    ),
    "a rewrite that no longer overflows": users_pass(
        log_of_exp, lambda: (lambda x: ops.log(ops.exp(x)), Tensor([1.0, 200.0]))
    ),
    "products that commute": users_pass(
        products_commute, lambda: (lambda a, b: a @ b, normal(3, 3), normal(3, 3, seed=1))
    ),
    "a sine for its small argument": users_pass(small_sine, lambda: (ops.sin, Tensor([0.01, 0.02]))),
    "a rough root inside Adam": users_pass(rough_root, lambda: batch_normed(1)),
}
