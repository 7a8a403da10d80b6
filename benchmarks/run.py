"""Time one workload in one framework, in this process, and print a line of JSON.

    python run.py FRAMEWORK WORKLOAD      FRAMEWORK: msnb, mindspore, jax, torch or inductor

first_ms is the first call, compilation included, after the framework has been imported and has
differentiated one trivial function: what a user waits for after editing a cell.
pause_ms is the longest call while warming up, so later compilation counts too. That is 2 seconds or 1,000
calls, and at least 30 calls for the large models.
step_ms is the median call once warm. values are the first three results; they must agree
across frameworks. A framework that lacks the workload prints null.
"""

import importlib
import json
import resource
import statistics
import sys
import time

import numpy as np

WARM_S, WARM_CALLS, MEASURE_S = 2.0, 1000, 1.0
TOO_SLOW = {("mindspore", "resnet")}  # it had not finished after six minutes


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


def repeat(step, seconds, most=float("inf"), least=1):
    end, times = time.perf_counter() + seconds, []
    while len(times) < least or (time.perf_counter() < end and len(times) < most):
        times.append(timed(step)[1])
    return times


def main(framework, workload):
    module = load(framework)
    if workload not in module.WORKLOADS or (framework, workload) in TOO_SLOW:
        return print("null")
    module.gradient(square, np.ones(3, np.float32))()
    step = module.WORKLOADS[workload]()
    values, early = zip(*(timed(step) for _ in range(3)))
    large = workload in ("resnet", "gpt")
    figures = {
        "first_ms": early[0],
        "pause_ms": max(*early, *repeat(step, WARM_S, WARM_CALLS, 27 if large else 1)),
        "step_ms": statistics.median(repeat(step, MEASURE_S, least=7 if large else 1)),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    print(json.dumps({**figures, "values": values}))


if __name__ == "__main__":
    main(*sys.argv[1:])
