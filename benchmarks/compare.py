"""Run the workloads in each framework in turn, and print msnb's speed-up over the best peer.

    python compare.py msnb=.venv/bin/python jax=PYTHON torch=PYTHON inductor=PYTHON ... [WORKLOAD ...]

The peers are jax, torch, inductor (which is torch.compile) and mindspore. Keep them in venvs of their own:
jax, torch==2.13.0, and mindspore==2.10.0 with 'numpy<2'.
Each figure is the best of ROUNDS processes (default 3). Exits 1 if values disagree or a target is missed.
"""

import json
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

STEP_TARGETS = {
    "mlp_small": 4,
    "mlp_large": 1.1,
    "cnn": 2,
    "attention": 1.4,
    "embedding": 3,
    "loop": 3,
    "elementwise": 1.1,
    "resnet": 1.5,
    "gpt": 1.5,
    "eager": 1,
}
FIRST_CALL_TARGET = 4
FIGURES = ("step_ms", "first_ms", "pause_ms", "peak_mb")


def run(python, framework, workload):
    command = [python, "-B", str(Path(__file__).with_name("run.py")), framework, workload]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "GLOG_v": "3"})
    if done.returncode:
        sys.exit(f"{done.stderr}{framework} failed on {workload}")
    return json.loads(done.stdout.splitlines()[-1])


def measure(pythons, workload):
    rounds = [
        {name: result for name, python in pythons.items() if (result := run(python, name, workload))}
        for _ in range(int(os.environ.get("ROUNDS", 3)))
    ]
    for values in zip(*(result["values"] for result in rounds[0].values())):
        if not all(math.isclose(value, values[0], rel_tol=2e-4) for value in values):
            sys.exit(f"{workload}: values disagree: {dict(zip(rounds[0], values))}")
    return {name: {key: min(each[name][key] for each in rounds) for key in FIGURES} for name in rounds[0]}


def main(arguments):
    pythons = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
    steps, firsts, short = [], [], []
    print(f"{'':22}", *(f"{key:>10}" for key in FIGURES))
    for workload in [argument for argument in arguments if "=" not in argument] or STEP_TARGETS:
        results = measure(pythons, workload)
        for name, figures in results.items():
            print(f"{workload:12}{name:10}", *(f"{figures[key]:10.4g}" for key in FIGURES), flush=True)
        if not (ours := results.pop("msnb", None)):
            continue
        compilers = [figures for name, figures in results.items() if name != "torch"] or list(
            results.values()
        )
        steps.append(min(peer["step_ms"] for peer in results.values()) / ours["step_ms"])
        firsts.append(min(peer["first_ms"] for peer in compilers) / ours["first_ms"])
        print(f"{workload:12}{'speed-up':10} {steps[-1]:9.2f}x {firsts[-1]:9.2f}x")
        if steps[-1] < STEP_TARGETS[workload]:
            short.append(f"{workload} {steps[-1]:.2f}x")
        if ours["pause_ms"] > min(peer["pause_ms"] for peer in compilers):
            short.append(f"{workload} pause")
        if ours["peak_mb"] > min(peer["peak_mb"] for peer in results.values()):
            short.append(f"{workload} memory")
    if steps:
        step, first = statistics.geometric_mean(steps), statistics.geometric_mean(firsts)
        short += ["first call"] * (first < FIRST_CALL_TARGET)
        print(
            f"geometric mean: step {step:.2f}x, first call {first:.2f}x; short: {', '.join(short) or 'none'}"
        )
    return bool(short)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
