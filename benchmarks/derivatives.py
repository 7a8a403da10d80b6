"""The memory of derivatives: forward mode, recomputed blocks, and a long loop with checkpoints.

    python benchmarks/derivatives.py [eager] [O0] [python] [O1]

Each figure is from a process of its own. Memory is how far the process's peak rises during a call, once the
graph is compiled. Native code's own buffers count. Time is the CPU's, for the best of up to six calls.
It exits with an error if a target is missed. Linux only.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.backends import tiers
from msnb.backends.llvm.scratch import IDLE

TIERS = {"eager": "PyNative", "O0": "evaluator", "python": "generated Python", "O1": "native"}
PENDULUMS = 1000


def swing(angle, passes):
    speed = 0 * angle
    for _ in range(passes):
        speed = speed - 0.001 * ops.sin(angle)
        angle = angle + 0.001 * speed
    return angle


def swing_tangent(angle, passes):
    return ms.jvp(lambda angle: swing(angle, passes), angle, angle)[1]


def checkpointed_swing(angle, passes):
    return ms.recompute(swing, angle, passes)


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.act, self.down = (
            nn.LayerNorm((64,)),
            nn.Dense(64, 256),
            nn.GELU(),
            nn.Dense(256, 64),
        )

    def construct(self, x):
        return x + self.down(self.act(self.up(self.norm(x))))


def workload(name, size):
    """A function and its arguments."""
    angles = Tensor(np.linspace(0.1, 1.5, PENDULUMS, dtype=np.float32))
    loops = {"jvp": swing_tangent, "loop": ms.grad(swing), "checkpoints": ms.grad(checkpointed_swing)}
    if name in loops:
        return loops[name], angles, Tensor(size)
    ms.set_seed(0)
    net = nn.SequentialCell([Block().recompute() if name == "recomputed" else Block() for _ in range(10)])
    return ms.grad(net, 0, net.trainable_params()), ops.randn(size, 64)


def resident(what):
    return int(re.search(rf"{what}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def measure(name, size, tier):
    function, *args = workload(name, size)
    if tier == "python":
        tiers.Tiers.compile = tiers.PYTHON.compile
    if tier != "eager":
        function = ms.jit(function, jit_level=None if tier == "python" else tier)
    function(args[0], *[Tensor(1)] * len(args[1:]))
    IDLE.clear()  # the buffers that native code keeps from call to call
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, times = resident("VmRSS"), []
    while sum(times) < 2 and len(times) < 6:
        start = time.process_time()
        result = function(*args)
        times.append(time.process_time() - start)
        if len(times) == 1:
            memory = resident("VmHWM") - before
    first = result[0] if isinstance(result, tuple) else result
    return {"MB": memory / 1e6, "s": min(times), "size": abs(first).mean().item()}


def in_a_new_process(*args):
    threads = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # waiting threads use CPU time
    command = [sys.executable, __file__, "--one", json.dumps(args)]
    return json.loads(
        subprocess.run(command, env=os.environ | threads, check=True, stdout=subprocess.PIPE).stdout
    )


def compare(tier, title, plain, frugal, most_memory, most_time):
    a, b = in_a_new_process(*plain, tier), in_a_new_process(*frugal, tier)
    memory, slower = b["MB"] / a["MB"], b["s"] / a["s"]
    print(
        f"{TIERS[tier]:17} {title:24} "
        f"{a['MB']:7.1f} MB {a['s']:6.2f} s -> {b['MB']:6.1f} MB {b['s']:6.2f} s: "
        f"{memory:.1%} of the memory, {slower:.2f} x the time",
        flush=True,
    )
    return memory < most_memory and slower < most_time and np.isclose(a["size"], b["size"], rtol=1e-3)


def main(chosen):
    met = []
    for tier in chosen or TIERS:
        short, long = (in_a_new_process("jvp", passes, tier)["MB"] for passes in (200, 20_000))
        print(f"{TIERS[tier]:17} jvp, 200 and 20,000 passes {short:5.1f} MB and {long:.1f} MB", flush=True)
        met.append(long < short + 1)
        met.append(compare(tier, "ten blocks, recomputed", ("blocks", 4096), ("recomputed", 4096), 0.4, 3))
        met.append(compare(tier, "100,000 passes", ("loop", 100_000), ("checkpoints", 100_000), 0.02, 3))
    sys.exit(None if all(met) else "a target was missed")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(*json.loads(sys.argv[2]))))
    else:
        main(sys.argv[1:])
