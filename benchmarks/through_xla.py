"""Time msnb's XLA back end beside JAX. They take turns in one process, so that both meet the same noise.

    python benchmarks/through_xla.py resnet gpt

It runs on the GPU if JAX has one, and otherwise on XLA's CPU.
"""

import statistics
import sys
import time

import numpy as np
from run import load, timed

import msnb

SECONDS, LEAST_STEPS = 4, 5


def compare(workload):
    steps = {name: load(name).WORKLOADS[workload]() for name in ("msnb", "jax")}
    early = {name: [timed(step) for _ in range(3)] for name, step in steps.items()}
    np.testing.assert_allclose(*([value for value, _ in each] for each in early.values()), rtol=2e-3)
    times, end = {name: [] for name in steps}, time.perf_counter() + SECONDS
    while time.perf_counter() < end or len(times["jax"]) < LEAST_STEPS:
        for name, step in steps.items():
            times[name].append(timed(step)[1])
    for name in steps:
        first, usual = early[name][0][1], statistics.median(times[name])
        print(f"{workload:12} {name:5} first call {first:6,.0f} ms, then {usual:8.3f} ms a step", flush=True)


if __name__ == "__main__":
    msnb.set_context(device_target="GPU" if msnb.context.gpu_count() else "CPU", cpu_backend="xla")
    for each in sys.argv[1:] or ["resnet", "gpt"]:
        compare(each)
