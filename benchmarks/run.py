"""Time one workload in one framework, in this process, and print a line of JSON.

    python run.py FRAMEWORK WORKLOAD      FRAMEWORK: msnb, mindspore, jax or torch

first_ms is the first call, compilation included, after the framework has been imported and has
differentiated one trivial function: what a user waits for after editing a cell.
pause_ms is the longest of the first 1,000 calls or 2 seconds of calls, so later compilation counts too.
step_ms is the median call once warm. values are the first three results; they must agree
across frameworks.
"""

import importlib
import json
import resource
import statistics
import sys
import time

import numpy as np

WARM_S, WARM_CALLS, MEASURE_S = 2.0, 1000, 1.0


def load(framework):
    if framework == "msnb":
        importlib.import_module("msnb.compat").install()
    return importlib.import_module("on_mindspore" if framework == "msnb" else f"on_{framework}")


def square(x):
    return (x * x).sum()


def timed(step):
    start = time.perf_counter()
    value = step()
    return value, (time.perf_counter() - start) * 1e3


def repeat(step, seconds, most=float("inf")):
    end, times = time.perf_counter() + seconds, []
    while not times or (time.perf_counter() < end and len(times) < most):
        times.append(timed(step)[1])
    return times


def main(framework, workload):
    module = load(framework)
    module.gradient(square, np.ones(3, np.float32))()
    step = module.WORKLOADS[workload]()
    values, early = zip(*(timed(step) for _ in range(3)))
    figures = {
        "first_ms": early[0],
        "pause_ms": max(*early, *repeat(step, WARM_S, WARM_CALLS)),
        "step_ms": statistics.median(repeat(step, MEASURE_S)),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    print(json.dumps({**figures, "values": values}))


if __name__ == "__main__":
    main(*sys.argv[1:])
