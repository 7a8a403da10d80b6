"""Programs that the tests of the pictures share. Each function gives a Compilation."""

import numpy as np

import msnb as ms
from msnb import Parameter, Tensor, nn, ops


def power_loop():
    def grow(x, w):
        y = x
        while y.sum() < 100:
            y = y * w
        return y.sum()

    return ms.explain(ms.value_and_grad(grow, (0, 1)), Tensor([1.0, 2.0]), Tensor(3.0))


def straight():
    def neuron(x, w, b):
        z = x * w + b
        a = ops.tanh(z)
        return a * a

    return ms.explain(ms.value_and_grad(neuron, (1, 2)), Tensor(1.0), Tensor(3.0), Tensor(0.5))


def early_return():
    def clip(x):
        if x < 0:
            return -x
        y = x * 2
        if y > 10:
            y = y - 10
        return y + 1

    return ms.explain(clip, Tensor(1.0))


def jumps():
    def search(x, n):
        total = x * 0
        while n > 0:
            n = n - 1
            if n == 3:
                continue
            total = total + x
            if total > 20:
                break
        return total

    return ms.explain(search, Tensor(1.0), Tensor(9))


def recursion():
    def power(x, n):
        if n == 0:
            return x * 0 + 1
        return x * power(x, n - 1)

    return ms.explain(ms.grad(power), Tensor(2.0), Tensor(3))


def effects():
    w = Parameter(Tensor(2.0), name="w")

    def step(x):
        a = w * x
        ops.assign(w, x + 1)
        print("a is", a)
        return a + w

    return ms.explain(step, Tensor(5.0))


def training():
    net = nn.SequentialCell(nn.Dense(4, 8), nn.ReLU(), nn.Dense(8, 1))
    optimizer = nn.SGD(net.trainable_params(), 0.1)

    def loss_of(x, y):
        return ((net(x) - y) ** 2).mean()

    def step(x, y):
        loss, grads = ms.value_and_grad(loss_of, None, net.trainable_params())(x, y)
        optimizer(grads)
        return loss

    return ms.explain(step, Tensor(np.ones((2, 4), np.float32)), Tensor(np.ones((2, 1), np.float32)))


def chain(length):
    def long(x):
        for _ in [None] * (length // 2):
            x = ops.tanh(x) + 1
        return x

    return ms.explain(long, Tensor(1.0))


ALL = [power_loop, straight, early_return, jumps, recursion, effects, training]

AWKWARD = '</script> "\\N" {a|b} &lt; 中文'


def awkward_text():
    def speak(x):
        print(AWKWARD, x)
        return x

    return ms.explain(speak, Tensor(1.0))
