"""How long the explorer takes to appear, and how much it adds to a notebook.

    python benchmarks/explorer.py

The times are in a real, warm kernel, from sending a cell to having its outputs. The browser is not included.
"""

import json
import statistics
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from kernels import running_kernel

SETUP = """%load_ext msnb
import msnb as ms
from msnb import Tensor, ops
x, w = Tensor([1., 2.]), Tensor(3.)
def long(t):
    for _ in [None] * 5000:
        t = ops.tanh(t) + 1
    return t
"""

CELL = """%%graph_mode --grad x,w
y = x * {edit}
count = 0
while y.sum() < 100:
    y = y * w
    count += 1
a = ops.tanh(y / 100)
b = ops.exp(-a)
if a.sum() > 1:
    c = a * b
else:
    c = a - b
d = ops.sin(c) + w
e = d * d
f = e / (1 + e)
g = ops.log(f + 1)
h = g - x
loss = (h * h).mean()
penalty = 0.1 * w * w
loss + penalty
"""


def run(client, code):
    """The seconds that a cell took, and the bytes of its outputs."""
    messages = []
    start = time.perf_counter()
    reply = client.execute_interactive(code, output_hook=messages.append)["content"]
    seconds = time.perf_counter() - start
    assert reply["status"] == "ok", reply
    outputs = [message["content"]["data"] for message in messages if "data" in message["content"]]
    return seconds, len(json.dumps(outputs, indent=1))


def report(name, runs):
    seconds, sizes = zip(*runs)
    print(f"{name:<48}{statistics.median(seconds):6.3f} s {max(sizes) / 1000:6.0f} kB")


def main():
    with running_kernel() as (_, client):
        run(client, SETUP)
        run(client, CELL.format(edit=1.5))
        report(
            "an edited 20-line cell, to result and picture",
            [run(client, CELL.format(edit=n)) for n in range(2, 9)],
        )
        run(client, "c = ms.explain(long, x)")
        report("a compiled graph of 10,000 nodes, opened folded", [run(client, "c") for _ in range(3)])


if __name__ == "__main__":
    main()
