"""Real handwritten digits, few enough to ship. `data/digits.txt` has their credit and licence."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from msnb.core.data import Array

_FILE = Path(__file__).with_name("data") / "digits.csv.gz"
_DARKEST = 16


def load_digits() -> tuple[Array, Array]:
    """1,797 images as float32[1797, 8, 8], from 0 (paper) to 1 (ink), and their digits as int32[1797].

    By E. Alpaydin and C. Kaynak: Optical Recognition of Handwritten Digits, UCI repository, CC BY 4.0.
    """
    rows = np.loadtxt(_FILE, np.int32, delimiter=",")
    return rows[:, :-1].reshape(-1, 8, 8).astype(np.float32) / _DARKEST, rows[:, -1].copy()
