"""Settings of data sets."""

import numpy as np

__all__ = ["set_seed"]


def set_seed(seed: int) -> None:
    """Shuffling and random transforms draw from NumPy's global generator. `msnb.set_seed` seeds it too."""
    np.random.seed(seed)
