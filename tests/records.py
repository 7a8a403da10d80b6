"""The kinds of record that test_public_names.py runs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Record(NamedTuple):
    """`use(the public thing)` gives `expected`, in both modes. It runs in an empty folder."""

    use: Callable
    expected: object
    tolerance: float = 1e-6


class Transform(NamedTuple):
    """`the class(*settings)(given)` gives `expected`, leaves `given` alone, and shares no memory with it."""

    settings: tuple
    given: np.ndarray
    expected: object
