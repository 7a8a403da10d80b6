"""For a long run: MSNB_PROGRAMS=10000 MSNB_SEED=1 pytest tests/random_programs"""

import os

from hypothesis import HealthCheck, given, seed, settings

from random_programs.checks import check
from random_programs.generator import inputs, programs


@seed(int(os.environ.get("MSNB_SEED", 0)))
@settings(
    max_examples=int(os.environ.get("MSNB_PROGRAMS", 100)),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(programs(), inputs)
def test_random_programs_agree_with_the_oracle(always_native, source, values):
    check(source, *values)
