"""Runs a sharded graph on real MPI ranks. docs/ranks.md is the manual.

backend.py     the back end, which hands each call to a driver
transport.py   messages between ranks, and the collectives over them
device.py      one rank: its shards of the Parameters, and its runs of the devices' graph
driver.py      the caller's side: whole tensors, Python nodes, and which Parameters are away
local.py       a driver in the notebook's process, for ranks that launcher.py starts and worker.py runs
cluster.py     a driver in each rank of a script that mpiexec started; world.py knows those ranks
"""

from __future__ import annotations

from msnb.backends.ranks.errors import RankError

__all__ = ["RankError", "local_pids", "release_local_ranks"]


def local_pids() -> list[int]:
    """The process ids of the ranks that msnb has started on this machine, by rank."""
    from msnb.backends.ranks import local

    return list(local.driver.pids)


def release_local_ranks() -> None:
    from msnb.backends.ranks import local

    local.driver.release()
