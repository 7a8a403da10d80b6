"""How long the explorer takes to appear, and how much it adds to a notebook.

    python benchmarks/explorer.py

The first two times are in a real, warm kernel, from sending a cell to having its outputs. The others are
for a graph that has been compiled: the kernel's time to make its output, and Chromium's to draw that and
then to open each box in turn, up to 20 of them.
"""

import json
import shutil
import statistics
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from kernels import QUIET_CHROMIUM, running_kernel
from playwright.sync_api import sync_playwright
from viz import models

from msnb.viz import MIME_TYPE, hosts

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

OPEN_BOXES = """async () => {
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  while (!document.querySelector("[data-ready]")) await painted();
  await painted();
  const times = [performance.now()];
  for (let box; times.length <= 20 && (box = document.querySelector("g.node:has(.opener)")); ) {
    const start = performance.now();
    box.dispatchEvent(new MouseEvent("click"));
    await painted();
    times.push(performance.now() - start);
  }
  return times.map((time) => time / 1000);
}"""


def run(client, code):
    """The seconds that a cell took, and the bytes of its outputs, and those."""
    messages = []
    start = time.perf_counter()
    reply = client.execute_interactive(code, output_hook=messages.append)["content"]
    seconds = time.perf_counter() - start
    assert reply["status"] == "ok", reply
    outputs = [message["content"]["data"] for message in messages if "data" in message["content"]]
    return seconds, len(json.dumps(outputs, indent=1)), outputs


def report(name, runs):
    seconds, sizes, _ = zip(*runs)
    print(f"{name:<48}{statistics.median(seconds):6.3f} s {max(sizes) / 1000:6.0f} kB")


def report_models(client, page):
    run(client, models.SETUP)
    print(f"\n{'':<24}{'kernel':>8}{'page':>9}{'slowest box':>13}{'output':>9}")
    for name, (before, cell) in models.cells("--name c").items():
        run(client, before)
        run(client, cell.replace(" --show grad", "").replace("--name c", "--name c --show none"))
        seconds, size, [output] = run(client, "c")
        page.goto("about:blank")
        page.set_content(hosts.page(output[MIME_TYPE]))
        drawn, *boxes = page.evaluate(OPEN_BOXES)
        print(f"{name:<24}{seconds:6.2f} s{drawn:7.2f} s{max(boxes):11.2f} s{size / 1000:6.0f} kB")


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
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=QUIET_CHROMIUM
            )
            report_models(client, browser.new_page(viewport={"width": 1440, "height": 900}))


if __name__ == "__main__":
    main()
