"""The lowerings, a file for each family. `../table.py` says how one is written."""

# ruff: noqa: F401
from msnb.exchange.reading.operators import (
    control,
    elementwise,
    indexing,
    layers,
    random,
    recurrent,
    reductions,
    resampling,
    sequences,
    shapes,
    signals,
    windows,
)
