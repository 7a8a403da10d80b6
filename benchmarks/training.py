"""Whether a LazyAdam step depends on the table's size, and whether training leaks memory.

Run it on an idle machine. An argument sets the number of steps for the memory check.
"""

import gc
import statistics
import sys
import time

import numpy as np

import msnb as ms
from msnb import Tensor, nn

MODES = {"graph": ms.GRAPH_MODE, "PyNative": ms.PYNATIVE_MODE}


def stepper(net, optimizer, x, y):
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer(net.trainable_params()))
    step.set_train()
    x, y = Tensor(x), Tensor(y, ms.float32)
    return lambda: step(x, y)


def lookup_milliseconds(rows):
    random = np.random.default_rng(0)
    net = nn.EmbeddingLookup(rows, 64, param_init="ones")
    step = stepper(net, nn.LazyAdam, random.integers(rows, size=512), random.normal(size=(512, 64)))
    times = []
    for _ in range(400):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[200:])


def held_blocks(steps):
    """How many blocks Python has allocated after a tenth of the steps, and after all. An array is one."""
    net = nn.SequentialCell(nn.Dropout(p=0.1), nn.Dense(16, 4))
    random = np.random.default_rng(0)
    step, held = stepper(net, nn.Adam, random.random((8, 16), np.float32), random.random((8, 4))), []
    for count in (steps // 10, steps - steps // 10):
        for _ in range(count):
            step()
        gc.collect()
        held.append(sys.getallocatedblocks())
    return held


def main(steps=10_000):
    for name, mode in MODES.items():
        ms.set_context(mode=mode)
        small, large = lookup_milliseconds(100_000), lookup_milliseconds(1_000_000)
        print(f"{name}: {small:.2f} ms with 100,000 rows, {large:.2f} with 1,000,000 ({large / small:.2f}x)")
        early, late = held_blocks(steps)
        print(f"{name}: {early:,} blocks held after {steps // 10:,} steps, {late:,} after {steps:,}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
