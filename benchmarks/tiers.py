"""The default tiers against the NumPy code alone, on models and sizes that compare.py does not have.

    pip install --no-deps mindcv==0.3.0 pyyaml
    python benchmarks/tiers.py [NAME ...]

Run it on an idle machine. Each tier is timed in a process of its own, so their threads never compete. It
exits with 1 if the default is anywhere 10% slower, or needs twice the memory. That leaves out LLVM's own,
which is the same for every model: the difference in the first row. Without mindcv, its models are left out.
"""

import importlib.util
import itertools
import resource
import statistics
import subprocess
import sys
import time
import warnings

import numpy as np

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.backends import tiers

LEAST_CALLS, LEAST_SECONDS = 5, 0.25
MOST_TIME, MOST_MEMORY = 1.1, 2

random = np.random.default_rng(0)


def normal(*shape, dtype=ms.float32):
    return Tensor(random.normal(size=shape), dtype)


def labels(classes, *shape):
    return Tensor(random.integers(classes, size=shape), ms.int32)


def training_step(net, y, optimizer):
    loss = nn.CrossEntropyLoss() if y.dtype == ms.int32 else nn.MSELoss()
    return nn.TrainOneStepCell(
        nn.WithLossCell(net, loss), optimizer(net.trainable_params(), 1e-3)
    ).set_train()


def trained(net, x, y, optimizer=nn.Adam):
    step = training_step(net, y, optimizer)
    return lambda: step(x, y)


def on_many_sizes(net, x, y):
    """A round of 40 batch sizes. Its baseline is eager mode, which has nothing to compile."""
    warnings.simplefilter("ignore", ms.RecompileWarning)
    step = training_step(net, y, nn.Adam)
    batches = [(x[:size].copy(), y[:size].copy()) for size in range(len(x) - 39, len(x) + 1)]
    return lambda: [step(*batch) for batch in batches]


def from_mindcv(name):
    importlib.import_module("msnb.compat").install()
    net = importlib.import_module("mindcv.models").create_model(name, num_classes=10)
    return trained(
        net, normal(4, 3, 64, 64), labels(10, 4), lambda weights, rate: nn.Momentum(weights, rate, 0.9)
    )


def called(function, *args):
    compiled = ms.jit(function)
    return lambda: compiled(*args)


def dense(*sizes, dtype=ms.float32):
    layers = [each for m, n in zip(sizes, sizes[1:]) for each in (nn.Dense(m, n, dtype=dtype), nn.GELU())]
    return nn.SequentialCell(layers[:-1])


def with_dropout(*sizes):
    layers = [(nn.Dense(m, n), nn.ReLU(), nn.Dropout(p=0.3)) for m, n in itertools.pairwise(sizes)]
    return nn.SequentialCell([*itertools.chain(*layers)][:-2])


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


def halved_once(x, w, passes):
    for index in range(passes):
        if index == 10:
            w = w / 2
        x = ops.tanh(x @ w + 0.1)
    return x.sum()


def rarely_large(x):
    if x[0] > 100:
        table = ops.exp(x[:, None] * x)
        x = table @ (table @ x)
    return ops.tanh(x) * 2


def swapped(a, b, passes):
    for _ in range(passes):
        a, b = b, a
    return a, b


def transposed(a, passes):
    for _ in range(passes):
        a = a.T
    return a


def passed_through(a, scale):
    return a * scale if scale > 1 else a


MINDCV = "resnet18", "mobilenet_v2_035_96", "squeezenet1_1", "convnextv2_atto", "pvt_v2_b0"

MODELS = {
    "next to nothing": lambda: called(lambda x: ops.tanh(x * 2 + 1).sum() * x - x * x, normal(100)),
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
    "a weight halved once": lambda: called(
        ms.grad(halved_once), normal(512), normal(512, 512) / 12, Tensor(1000)
    ),
    "a branch not taken": lambda: called(rarely_large, normal(20_000)),
    "only swaps": lambda: called(swapped, normal(500, 500), normal(500, 500), Tensor(101)),
    "only transposes": lambda: called(transposed, normal(500, 500), Tensor(101)),
    "through a branch": lambda: called(passed_through, normal(1000, 1000), Tensor(0.5)),
    "dropout": lambda: trained(with_dropout(784, 512, 512, 10), normal(128, 784), labels(10, 128)),
    "float16": lambda: called(dense(256, 1024, 256, dtype=ms.float16), normal(128, 256, dtype=ms.float16)),
    "40 batch sizes": lambda: on_many_sizes(with_dropout(64, 128, 128, 10), normal(64, 64), labels(10, 64)),
    **{name: lambda name=name: from_mindcv(name) for name in MINDCV},
}


def timed(step):
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def measure(name, tier):
    """The median step and the longest call after the first, in milliseconds, and the peak memory in MB."""
    is_eager = tier == "numpy" and name == "40 batch sizes"
    ms.set_context(mode=ms.PYNATIVE_MODE if is_eager else ms.GRAPH_MODE)
    if tier == "numpy":
        tiers.Tiers.compile = tiers.PYTHON.compile
    choices, next_tier = [], tiers._Warming.next_tier
    tiers._Warming.next_tier = lambda *args: choices.append(1) or next_tier(*args)
    step, times = MODELS[name](), []
    early = [timed(step)]
    while choices or len(early) < 2:  # until no graph is waiting for its last tier
        choices.clear()
        early.append(timed(step))
    while len(times) < LEAST_CALLS or sum(times) < LEAST_SECONDS:
        times.append(timed(step))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return statistics.median(times) * 1e3, max(early[1:] + times) * 1e3, peak


def in_own_process(name, tier):
    command = [sys.executable, __file__, "--measure", name, tier]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return np.array([*map(float, output.splitlines()[-1].split())])


def both(name):
    """A case that seems slower is measured again, since a short run is easily disturbed."""
    figures = np.array([in_own_process(name, "numpy"), in_own_process(name, "default")])
    if figures[1, 0] > MOST_TIME * figures[0, 0]:
        figures = np.minimum(figures, [in_own_process(name, "numpy"), in_own_process(name, "default")])
    return figures


def main(names):
    known = [name for name in MODELS if name not in MINDCV or importlib.util.find_spec("mindcv")]
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"there is no case {unknown[0]!r}. The cases are: {', '.join(known)}")
    titles = "NumPy, ms", "default, ms", "speed-up", "pause, ms", "NumPy, MB", "default, MB"
    print(f"{'':22}", *(f"{title:>11}" for title in titles))
    short, of_llvm = [], None
    for name in dict.fromkeys([known[0], *(names or known)]):
        (before, _, allowed), (after, pause, taken) = both(name)
        of_llvm = taken - allowed if of_llvm is None else of_llvm
        times = f"{before:11.4g} {after:11.4g} {before / after:10.1f}x {pause:11.0f}"
        print(f"{name:22} {times} {allowed:11.0f} {taken:11.0f}", flush=True)
        short += [f"{name} (time)"] * int(after > MOST_TIME * before)
        short += [f"{name} (memory)"] * int(taken - of_llvm > MOST_MEMORY * allowed)
    print(f"short: {', '.join(short) or 'none'}")
    return bool(short)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(*measure(*sys.argv[2:]))
    else:
        sys.exit(main(sys.argv[1:]))
