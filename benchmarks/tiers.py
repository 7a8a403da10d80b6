"""Native code against the NumPy code that it replaces, on models and sizes that compare.py does not have.

    python benchmarks/tiers.py [NAME ...]

Run it on an idle machine. Each tier is timed in a process of its own, so their threads never compete.
"""

import statistics
import subprocess
import sys
import time

import numpy as np

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.backends import tiers

WARM_CALLS = 60  # by then the largest graph here is native

random = np.random.default_rng(0)


def normal(*shape, dtype=ms.float32):
    return Tensor(random.normal(size=shape), dtype)


def labels(classes, *shape):
    return Tensor(random.integers(classes, size=shape), ms.int32)


def trained(net, x, y, optimizer=nn.Adam):
    loss = nn.CrossEntropyLoss() if y.dtype == ms.int32 else nn.MSELoss()
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer(net.trainable_params(), 1e-3))
    step.set_train()
    return lambda: step(x, y)


def called(function, *args):
    compiled = ms.jit(function)
    return lambda: compiled(*args)


def dense(*sizes, dtype=ms.float32):
    layers = [each for m, n in zip(sizes, sizes[1:]) for each in (nn.Dense(m, n, dtype=dtype), nn.GELU())]
    return nn.SequentialCell(layers[:-1])


def block(inputs, outputs, **options):
    return [nn.Conv2d(inputs, outputs, 3, **options), nn.BatchNorm2d(outputs), nn.ReLU()]


def convolutional(*middle):
    return nn.SequentialCell(
        [*block(3, 24), *middle, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dense(48, 10)]
    )


class Transformer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(65, 96), nn.Dense(96, 65)
        self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(96, 4, 384, 0.1, batch_first=True), 2)

    def construct(self, ids):
        return self.head(self.layers(self.embed(ids))).reshape(-1, 65)


class Recurrent(nn.Cell):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(20, 50, batch_first=True), nn.Dense(50, 5)

    def construct(self, x):
        return self.head(self.lstm(x)[0][:, -1])


def heat(u):
    for _ in range(200):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
    return u


def energy(x):
    return (1 / ops.sqrt(((x[:, None] - x) ** 2).sum(-1) + 0.01)).sum()


def power_iteration(a, x):
    for _ in range(100):
        x = a @ x
        x = x / ops.sqrt(x @ x)
    return x


MODELS = {
    "dense, odd sizes": lambda: trained(dense(77, 301, 129, 7), normal(53, 77), labels(7, 53)),
    "dense, float64": lambda: trained(
        dense(200, 333, 200, dtype=ms.float64), *[normal(150, 200, dtype=ms.float64)] * 2
    ),
    "dense, one example": lambda: called(dense(1000, 2000, 1000), normal(1, 1000)),
    "dense, four examples": lambda: trained(dense(1000, 1500, 10), normal(4, 1000), labels(10, 4), nn.SGD),
    "convolutions": lambda: trained(
        convolutional(*block(24, 48, stride=2), *block(48, 48), nn.MaxPool2d(3, 2)),
        normal(9, 3, 31, 31),
        labels(10, 9),
    ),
    "depthwise": lambda: trained(
        convolutional(*block(24, 24, group=24), nn.Conv2d(24, 48, 1)), normal(9, 3, 31, 31), labels(10, 9)
    ),
    "decoder": lambda: trained(nn.Conv2dTranspose(32, 3, 4, 2), normal(8, 32, 16, 16), normal(8, 3, 32, 32)),
    "transformer": lambda: trained(Transformer(), labels(65, 8, 47), labels(65, 8 * 47)),
    "LSTM": lambda: trained(Recurrent(), normal(16, 40, 20), labels(5, 16)),
    "heat equation": lambda: called(lambda u: heat(u * 1), normal(101, 101, dtype=ms.float64)),
    "n bodies": lambda: called(ms.grad(energy), normal(500, 3, dtype=ms.float64)),
    "power iteration": lambda: called(power_iteration, normal(300, 300), normal(300)),
    "one large product": lambda: called(ops.matmul, normal(1500, 1500), normal(1500, 1500)),
    "one float64 product": lambda: called(lambda a: a.T @ a[::-1], normal(900, 700, dtype=ms.float64)),
    "one sum": lambda: called(lambda x: x.sum(0), normal(3000, 1000)),
    "one addition": lambda: called(lambda x, y: x + y.T, normal(1024, 1024), normal(1024, 1024)),
    "one argmax": lambda: called(lambda x: x.argmax(1), normal(2000, 1000)),
    "one lookup": lambda: called(lambda x, i: x[i], normal(50_000, 64), labels(50_000, 20_000)),
    "one element set": lambda: called(lambda x: ops.concat([x[:1] * 0, x[1:]]), normal(2_000_000)),
}


def measure(name, tier):
    """The median step and the longest pause, in milliseconds."""
    ms.set_context(mode=ms.GRAPH_MODE)
    if tier == "numpy":
        tiers.Tiers.compile = tiers.PYTHON.compile
    step, times = MODELS[name](), []
    while len(times) < WARM_CALLS + 15 or sum(times[WARM_CALLS:]) < 0.7:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times[WARM_CALLS:]) * 1e3, max(times[1:]) * 1e3


def in_own_process(name, tier):
    command = [sys.executable, __file__, "--measure", name, tier]
    return [*map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split())]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(*measure(*sys.argv[2:]))
    else:
        print(f"{'':22}{'NumPy, ms':>11}{'native, ms':>11}{'speed-up':>10}{'pause, ms':>11}")
        for name in sys.argv[1:] or MODELS:
            (before, _), (after, pause) = in_own_process(name, "numpy"), in_own_process(name, "native")
            print(f"{name:22}{before:11.3f}{after:11.3f}{before / after:9.1f}x{pause:11.0f}", flush=True)
