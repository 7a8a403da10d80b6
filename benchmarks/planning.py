"""How long it takes to plan a transformer's training step for many devices. Run it on an idle machine.

The step is the forward pass, the backward pass and Adam's update. Nothing is run, and the inputs have only
shapes. "Planning" is the shard pass alone, and "in all" is the whole compilation.
"""

import argparse
import time

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.sharding import planner

WIDTH, HEADS, LENGTH, BATCH, WORDS = 512, 16, 128, 256, 8192


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.norms = nn.CellList([nn.LayerNorm((WIDTH,)), nn.LayerNorm((WIDTH,))])
        self.query, self.key, self.value, self.out = (nn.Dense(WIDTH, WIDTH, "zeros") for _ in range(4))
        self.up, self.down = nn.Dense(WIDTH, 4 * WIDTH, "zeros"), nn.Dense(4 * WIDTH, WIDTH, "zeros")

    def heads(self, x):
        return x.reshape(BATCH, LENGTH, HEADS, -1).transpose(0, 2, 1, 3)

    def construct(self, x, mask):
        h = self.norms[0](x)
        q, k, v = self.heads(self.query(h)), self.heads(self.key(h)), self.heads(self.value(h))
        weights = ops.softmax(q @ k.swapaxes(-1, -2) / (WIDTH // HEADS) ** 0.5 + mask)
        x = x + self.out((weights @ v).transpose(0, 2, 1, 3).reshape(x.shape))
        return x + self.down(ops.gelu(self.up(self.norms[1](x))))


class Transformer(nn.Cell):
    def __init__(self, blocks):
        super().__init__()
        self.embedding, self.head = nn.Embedding(WORDS, WIDTH), nn.Dense(WIDTH, WORDS, "zeros")
        self.blocks = nn.CellList([Block() for _ in range(blocks)])

    def construct(self, words, following, mask):
        x = self.embedding(words)
        for block in self.blocks:
            x = block(x, mask)
        return ops.cross_entropy(self.head(x).reshape(-1, WORDS), following.reshape(-1))


def measure(blocks, devices, mode):
    ms.set_auto_parallel_context(parallel_mode=mode, device_num=devices)
    net = Transformer(blocks)
    step = nn.TrainOneStepCell(net, nn.Adam(net.trainable_params()))
    words = [Tensor(shape=(BATCH, LENGTH), dtype=ms.int32) for _ in range(2)]
    start = time.process_time()
    compilation = ms.explain(step, *words, Tensor(shape=(LENGTH, LENGTH), dtype=ms.float32))
    total = time.process_time() - start
    plan = compilation.plan
    print(
        f"{mode:14} {devices:7,} {len(plan.whole.nodes()):6,} {planning.pop():9.2f} s {total:7.2f} s "
        f"{len(plan.collectives):11,} {plan.cost.total * 1e3:10.1f} ms {plan.memory / 2**20:7,.0f} MiB"
    )


planning = []


def timed(function):
    def call(*args):
        start = time.process_time()
        result = function(*args)
        planning.append(time.process_time() - start)
        return result

    return call


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=12)
    parser.add_argument("--devices", type=int, nargs="+", default=[64, 1024])
    options = parser.parse_args()
    planner.plan_for = timed(planner.plan_for)
    print("mode           devices  nodes    planning    in all collectives  modelled step  memory")
    for devices in options.devices:
        for mode in ("auto_parallel", "data_parallel"):
            measure(options.blocks, devices, mode)
