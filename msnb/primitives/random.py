"""The one random primitive. It is a pure function of its key: `msnb.ops.random` keeps the state."""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.core.errors import ShapeError
from msnb.core.record import NO_GRADIENT, Kind, Op
from msnb.core.rules.batching import by_loop
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import TensorType
from msnb.primitives.shapes import sizes, with_sizes

# The constants of Philox, for the back ends that compute it themselves
ROUNDS = 10
MULTIPLIERS = 0xD2E7470EE14C6C93, 0xCA5A826395121157
KEY_STEPS = 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B


def takes_fixed_bits(node: Node) -> bool:
    """NumPy draws a normal number again until it likes it, and cuts a word up for narrow integers."""
    is_wide = dtypes.to_numpy(node.attrs["dtype"]).itemsize >= 4
    return node.attrs["distribution"] == "uniform" or node.attrs["distribution"] == "bits" and is_wide


def generator_for(key: Array) -> np.random.Generator:
    """Philox is counter-based: each key, here (seed, number of draws so far), has a stream of its own."""
    return np.random.Generator(np.random.Philox(key=key.astype(np.uint64)))


def _random_type(key: TensorType, *shape: Any, distribution: str, dtype: str) -> TensorType:
    if any(size is not None and size < 0 for size in sizes(shape)):
        raise ShapeError("the sizes in a shape cannot be negative")
    return TensorType(dtypes.to_numpy(dtype), sizes(shape))


def _random(key: Array, *shape: int, distribution: str, dtype: Any) -> Any:
    generator = generator_for(key)
    if distribution == "bits":
        return generator.integers(np.iinfo(dtype).max, size=shape, dtype=dtype, endpoint=True)
    if dtypes.is_half(np.dtype(dtype)) and distribution == "uniform":  # rounding a wider float could give 1
        steps = 2 << dtypes.finfo(dtype).nmant
        return (generator.integers(steps, size=shape) / steps).astype(dtype)
    draw: Any = generator.random if distribution == "uniform" else generator.standard_normal
    return draw(shape, np.promote_types(dtype, np.float32)).astype(dtype, copy=False)


# The distribution is "uniform" in [0, 1), standard "normal", or "bits": any integer that is not negative.
# Each key starts a generator of its own, so a batch of keys takes a loop.
RANDOM = Op("random", Kind.OTHER, _random_type, _random, NO_GRADIENT, prepare=with_sizes, batch=by_loop)
