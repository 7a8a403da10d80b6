"""Time small eager models, whose time is nearly all the framework's, and print microseconds a step.

    python benchmarks/eager.py msnb
    PYTHON benchmarks/eager.py torch      with PyTorch's own venv

Each figure is the median of a second's steps, after 100 that are not counted.
"""

import statistics
import sys
import time

import numpy as np

IS_TORCH = sys.argv[1:] == ["torch"]
if IS_TORCH:
    import torch as ops
    from torch import nn
    from torch import tensor as Tensor
    from torch.nn import Linear as Dense
    from torch.nn import Module as Cell
    from torch.nn import Sequential as SequentialCell
else:
    import msnb as ms
    from msnb import Tensor, nn, ops
    from msnb.nn import Cell, Dense, SequentialCell

RANDOM = np.random.default_rng(0)


def training(net, shape, rows, optimizer):
    x, labels = Tensor(RANDOM.standard_normal(shape, np.float32)), Tensor(RANDOM.integers(4, size=rows))
    loss_of = nn.CrossEntropyLoss()
    if not IS_TORCH:
        weights = net.trainable_params()
        update = nn.Adam(weights) if optimizer == "adam" else nn.Momentum(weights, 0.01, 0.9)
        train = nn.TrainOneStepCell(nn.WithLossCell(net, loss_of), update).set_train()
        return lambda: train(x, labels).item()
    weights = net.parameters()
    update = ops.optim.Adam(weights) if optimizer == "adam" else ops.optim.SGD(weights, 0.01, 0.9)

    def step():
        update.zero_grad()
        (loss := loss_of(net(x), labels)).backward()
        update.step()
        return loss.item()

    return step


def dense():
    net = SequentialCell(Dense(16, 32), nn.ReLU(), Dense(32, 32), nn.ReLU(), Dense(32, 4))
    return training(net, (32, 16), 32, "adam")


def convolutional():
    same = {"padding": 1, "bias": False} if IS_TORCH else {}
    first = nn.Conv2d(1, 4, 3, **same), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2, 2)
    second = nn.Conv2d(4, 8, 3, **same), nn.ReLU(), nn.MaxPool2d(2, 2)
    return training(
        SequentialCell(*first, *second, nn.Flatten(), Dense(72, 4)), (8, 1, 12, 12), 8, "momentum"
    )


class Unrolled(Cell):
    def __init__(self, kind):
        super().__init__()
        self.cell, self.head, self.has_memory = kind(8, 16), Dense(16, 4), kind is nn.LSTMCell

    def construct(self, x):
        state = (ops.zeros((8, 16)),) * 2 if self.has_memory else ops.zeros((8, 16))
        for time_step in range(len(x)):
            state = self.cell(x[time_step], state)
        return self.head(state[0] if self.has_memory else state)

    forward = construct


def transformer():
    block = nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True)
    return training(SequentialCell(block, nn.Flatten(), Dense(128, 4)), (4, 8, 16), 4, "adam")


def swing(angle):
    speed = angle * 0
    for _ in range(50):
        speed = speed - 0.01 * ops.sin(angle)
        angle = angle + 0.01 * speed
        if (speed * speed).sum() > 10:
            break
    return (angle * angle).sum()


def pendulums(with_gradient):
    angle = Tensor(np.linspace(0.2, 1.2, 8, dtype=np.float32))
    if not with_gradient:
        return lambda: swing(angle)
    if IS_TORCH:
        return lambda: ops.autograd.grad(swing(angle.requires_grad_()), angle)
    return lambda: ms.grad(swing)(angle)


MODELS = {
    "three dense layers, Adam": dense,
    "a small CNN with batch norm, momentum": convolutional,
    "an RNN cell, 20 passes": lambda: training(Unrolled(nn.RNNCell), (20, 8, 8), 8, "momentum"),
    "an LSTM cell, 20 passes": lambda: training(Unrolled(nn.LSTMCell), (20, 8, 8), 8, "momentum"),
    "a transformer block, Adam": transformer,
    "50 steps of 8 pendulums": lambda: pendulums(False),
    "their gradient": lambda: pendulums(True),
}


def microseconds(step):
    for _ in range(100):
        step()
    times, end = [], time.perf_counter() + 1
    while (start := time.perf_counter()) < end:
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


if __name__ == "__main__":
    for name, make in MODELS.items():
        print(f"{name:40}{microseconds(make()):8.0f}", flush=True)
