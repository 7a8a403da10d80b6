"""What the programs of the checker's trial are built from."""

import dataclasses

import numpy as np

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.compiler.pipeline import PIPELINE
from msnb.ir.builder import Rewriter
from msnb.primitives import OPS


def normal(*shape, seed=0, dtype=ms.float32):
    return Tensor(np.random.default_rng(seed).normal(size=shape), dtype)


def positive(*shape, seed=0, dtype=ms.float32):
    return Tensor(np.random.default_rng(seed).uniform(0.3, 2, shape), dtype)


def classes(count, among):
    return Tensor(np.arange(count) % among, ms.int32)


class Ruled(nn.Cell):
    """A Cell of one input with a `bprop`."""

    def __init__(self, forward, rule):
        super().__init__()
        self.function, self.rule = forward, rule

    def construct(self, x):
        return self.function(x)

    def bprop(self, x, out, dout):
        return (self.rule(x, out, dout),)


def square(factor=2):
    return Ruled(lambda x: x * x, lambda x, out, g: factor * x * g)


def with_vjp(forward, rule):
    function = ms.custom_vjp(forward)
    function.defbwd(rule)
    return function


def kernel(forward, rule):
    return ms.primitive(forward, gradient=rule)


def mlp(*middle, inputs=4, outputs=3):
    return nn.SequentialCell(nn.Dense(inputs, 6), *middle, nn.Dense(6, outputs))


def training(net, optimizer, x=None, **settings):
    """A call that takes one step."""
    x = normal(8, 4) if x is None else x
    with_loss = nn.WithLossCell(net.set_train(), nn.CrossEntropyLoss())
    return (
        nn.TrainOneStepCell(with_loss, optimizer(net.trainable_params(), **settings)),
        x,
        classes(len(x), 3),
    )


def adaptive_solver(field, tolerance=1e-4):
    """Heun's method against Euler's, with the step size that their difference suggests."""

    def solve(y, rate):
        t, h = Tensor(0.0), Tensor(0.1)
        while t < 1:
            h = ops.minimum(h, 1 - t)
            first = field(y, rate)
            second = field(y + h * first, rate)
            error = (h * (second - first) / 2).abs().max() + 1e-12
            if error < tolerance:
                y, t = y + h * (first + second) / 2, t + h
            h = h * ops.clamp(0.9 * ops.sqrt(tolerance / error), 0.2, 4.0)
        return y

    return solve


def change_rule(patch, name, change):
    """Plant a fault in the gradient of one of msnb's own primitives."""
    right = OPS[name].gradient

    def rule(wanted, *args, **attrs):
        return [
            part if part is None else change(part, index)
            for index, part in zip(wanted, right(wanted, *args, **attrs))
        ]

    patch.setattr(OPS[name], "gradient", rule)


def change_pass(patch, name, change):
    """Plant a fault in one of msnb's own passes: `change(node)` gives the nodes to put in its place."""

    class Faulty(Rewriter):
        def visit(self, node):
            for each in [node] if node.regions else change(node):
                self.keep(each)

    [position] = [i for i, each in enumerate(PIPELINE) if each.name == name]
    right = PIPELINE[position]
    patch.setitem(
        _Items(PIPELINE), position, dataclasses.replace(right, run=lambda g: Faulty().run(right.run(g)))
    )


class _Items:
    """A list, as `monkeypatch.setitem` wants it."""

    def __init__(self, items):
        self.items = items

    def get(self, index, _):
        return self.items[index]

    def __setitem__(self, index, item):
        self.items[index] = item


def swapping(old, new):
    return lambda node: [node.but(op=new) if node.op == old else node]
