"""The cost model: how long one device takes, if it does one thing at a time. docs/sharding.md states it.

Times are whole picoseconds, so that sums are exact and equal plans tie. The figures are about those of
processes on one laptop. Only their ratios decide anything.
"""

FLOP = 10  # 100 GFLOP/s
MEMORY_BYTE = 50  # 20 GB/s, for each byte that an operation reads or writes
NETWORK_BYTE = 100  # 10 GB/s, for each byte that a device receives
LATENCY = 1_000_000  # 1 µs, for each collective

LOOP_PASSES = 8
"""How often a loop or a recursive graph is taken to run."""

SECOND = 10**12
