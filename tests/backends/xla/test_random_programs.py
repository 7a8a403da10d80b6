"""The random programs against their oracle, on this back end alone.

    MSNB_PROGRAMS=1000 MSNB_SEED=0 pytest tests/backends/xla/test_random_programs.py

A compilation by XLA costs more than all the rest, so each seed has one function compiled: see ORDERS.
"""

import os
from collections import Counter

from random_programs.checks import Trial, curvature, gradient, loaded, recomputed_gradient, tangent
from random_programs.generator import inputs, program

import msnb as ms

FIRST, COUNT = int(os.environ.get("MSNB_SEED", 0)), int(os.environ.get("MSNB_PROGRAMS", 6))
ORDERS = [0, 1, 0, "jvp", 0, 1, 0, 1, 0, "recomputed", 0, 1, 0, 1, 0, 1, 0, 1, 0, 2]
FUNCTIONS = {
    0: lambda net, _: net,
    1: gradient,
    2: curvature,
    "jvp": tangent,
    "recomputed": recomputed_gradient,
}


def is_refused(seed):
    source, order = program(seed), ORDERS[seed % len(ORDERS)]
    with loaded(source) as net:
        function = ms.jit(FUNCTIONS[order](net, (net.p, net.q, net.g)))
        trials = [Trial(source, net, given) for given in inputs(seed)]
        for trial in trials:
            with trial.may_be_refused():
                trial.agrees("XLA", order, function)
    return any(trial.refusals for trial in trials)


def test_random_programs_agree_with_the_oracle(outcomes, capsys, monkeypatch):
    monkeypatch.setattr("msnb.frontend.syntax.loops.UNROLLED_FOR_LISTS", 1)
    monkeypatch.setattr("msnb.backends.xla.stacks.FIRST_ROOM", 4)  # so that some stacks have to grow
    counts, failed = Counter(), []

    def report(text):
        with capsys.disabled():
            print(f"\n{text}", end="", flush=True)

    for done, seed in enumerate(range(FIRST, FIRST + COUNT), 1):
        outcomes.clear()
        try:
            counts["refused" if is_refused(seed) else "passed"] += 1
        except Exception as error:
            if COUNT == 1:
                raise
            failed.append(seed)
            report(f"seed {seed}: {type(error).__name__}: {str(error)[:200]}")
        counts.update(
            {"ran in XLA": any(outcomes), "calls": len(outcomes), "calls gave up": outcomes.count(False)}
        )
        if "MSNB_PROGRAMS" in os.environ and (done == COUNT or done % 100 == 0):
            report(f"seeds {FIRST} to {seed}: {len(failed)} failed, {dict(counts)}")
    assert not failed, f"the failing seeds: {failed}"
    assert counts["refused"] <= 0.08 * COUNT + 2 and counts["ran in XLA"] >= 0.9 * counts["passed"]
