"""Each seed gives one program. A run goes on after a failure, and ends with a count.

    MSNB_PROGRAMS=10000 MSNB_SEED=0 pytest tests/random_programs     seeds 0 to 9999
    MSNB_PROGRAMS=1 MSNB_SEED=1234 pytest tests/random_programs      one of them, shrunk if it fails

The graph of a second derivative costs more than all the rest of a program's checks. So only every fifth seed
has it compiled, or every nth with MSNB_SECOND=n. Every seed has `jvp` and a recomputed gradient checked
eagerly, and some have one of them compiled: see COMPILED. With MSNB_ALL=1, each has both in both tiers.
"""

import os
import re
from collections import Counter

from random_programs.checks import check
from random_programs.generator import inputs, program
from random_programs.shrinking import shrunk

FIRST, COUNT = int(os.environ.get("MSNB_SEED", 0)), int(os.environ.get("MSNB_PROGRAMS", 60))
SECOND = int(os.environ.get("MSNB_SECOND", 5))
MOST_REFUSED = 0.08
COMPILED = [(name, level) for level in ("O0", "O1") for name in ("jvp", "recomputed")]
"""Every third seed takes the next of these."""


def check_seed(seed, source=None):
    turn = seed % (3 * len(COMPILED))
    compiled = COMPILED if "MSNB_ALL" in os.environ else COMPILED[turn // 3 :][: turn % 3 == 0]
    also = [("jvp", "eager"), ("recomputed", "eager"), *compiled]
    return check(source or program(seed), inputs(seed), (0, 1) if seed % SECOND else (0, 1, 2), also)


def headline(error):
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"


def shortest(seed, error):
    def kind(error):
        return re.split(r"[\d\[]", headline(error))[0]

    def still_fails(source):
        try:
            check_seed(seed, source)
        except Exception as other:
            return kind(other) == kind(error)
        return False

    return shrunk(program(seed), still_fails)


def test_random_programs_agree_with_the_oracle(always_native, capsys, monkeypatch):
    monkeypatch.setattr(
        "msnb.core.tape.replay.SHORTEST_SEGMENT", 1
    )  # so that short programs have checkpoints

    monkeypatch.setattr("msnb.frontend.syntax.loops.UNROLLED_FOR_LISTS", 1)

    def report(text):
        with capsys.disabled():
            print(f"\n{text}", end="", flush=True)

    failed, refused, reasons = [], [], Counter()
    for done, seed in enumerate(range(FIRST, FIRST + COUNT), 1):
        try:
            if refusals := check_seed(seed):
                refused.append(seed)
                reasons.update(refusals)
        except Exception as error:
            if COUNT == 1:
                report(f"{shortest(seed, error)}\n{inputs(seed)}\n")
                raise
            failed.append(seed)
            report(f"seed {seed}: {headline(error)}")
        if "MSNB_PROGRAMS" in os.environ and (done == COUNT or done % 500 == 0):
            passed = done - len(failed) - len(refused)
            report(f"seeds {FIRST} to {seed}: {passed} passed, {len(refused)} refused, {len(failed)} failed")
            report("".join(f"    {count} refused for {reason}\n" for reason, count in reasons.most_common()))
    assert not failed, f"the failing seeds: {failed}"
    assert len(refused) <= MOST_REFUSED * COUNT + 2, f"too many were refused: {refused}"
