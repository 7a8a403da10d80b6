"""Time msnb's XLA back end beside JAX. They take turns in one process, so that all meet the same noise.

    python benchmarks/through_xla.py resnet gpt

It runs on the GPU if JAX has one, and then PyTorch takes part too. Otherwise it runs on XLA's CPU.
All multiply in full float32: left alone, the peers would round to TF32 on a GPU.
"""

import os
import statistics
import sys
import time

import jax
import numpy as np
from run import load, timed

import msnb

SECONDS, LEAST_STEPS = 4, 5


def on_torchs_gpu(workload):
    import torch

    torch.backends.cudnn.allow_tf32 = False
    with torch.device("cuda"):
        return load("torch").WORKLOADS[workload]()


def compare(workload):
    steps = {name: load(name).WORKLOADS[workload]() for name in ("msnb", "jax")}
    if msnb.context.gpu_count():
        steps["torch"] = on_torchs_gpu(workload)
    early = {name: [timed(step) for _ in range(3)] for name, step in steps.items()}
    ours, *theirs = ([value for value, _ in each] for each in early.values())
    np.testing.assert_allclose(theirs, [ours] * len(theirs), rtol=2e-3)
    times, end = {name: [] for name in steps}, time.perf_counter() + SECONDS
    while time.perf_counter() < end or len(times["jax"]) < LEAST_STEPS:
        for name, step in steps.items():
            times[name].append(timed(step)[1])
    for name in steps:
        first, usual = early[name][0][1], statistics.median(times[name])
        print(f"{workload:12} {name:5} first call {first:6,.0f} ms, then {usual:8.3f} ms a step", flush=True)


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # leave memory for PyTorch
    jax.config.update("jax_default_matmul_precision", "highest")
    msnb.set_context(device_target="GPU" if msnb.context.gpu_count() else "CPU", cpu_backend="xla")
    for each in sys.argv[1:] or ["resnet", "gpt"]:
        compare(each)
