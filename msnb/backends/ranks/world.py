"""This process as one rank of a script that `mpiexec` started. On its own it is a world of one."""

from __future__ import annotations

import atexit
import os
from dataclasses import dataclass, field

from msnb.backends.ranks.errors import RankError
from msnb.backends.ranks.transport import Transport
from msnb.core import recording

WORLD_GROUP = "hccl_world_group"
WORLD_GROUPS = (WORLD_GROUP, "nccl_world_group", "mccl_world_group")


@dataclass
class World:
    transport: Transport | None = None
    rank: int = 0
    groups: dict[str, tuple[int, ...]] = field(default_factory=lambda: dict.fromkeys(WORLD_GROUPS, (0,)))


world = World()


def _announced_size() -> int:
    """What MPICH's, Intel's, Open MPI's or Slurm's launcher says."""
    names = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", *["SLURM_STEP_NUM_TASKS"] * ("PMIX_RANK" in os.environ)]
    return max(int(os.environ.get(name, 1)) for name in names)


def join() -> Transport | None:
    """The line to the other ranks, if there are any. A lone process never loads MPI, which may open ports."""
    if world.transport is None and (size := _announced_size()) > 1:
        transport = Transport()
        if transport.size != size:
            raise RankError(
                f"the launcher started {size} processes, but MPI sees {transport.size}: mpi4py uses another "
                "MPI library than the launcher's. Uninstall the mpich package, to use the cluster's."
            )
        world.transport, world.rank = transport, transport.rank
        world.groups = world.groups | dict.fromkeys(WORLD_GROUPS, tuple(range(size)))
        atexit.register(transport.leave)
    return world.transport


def members(group: str) -> tuple[int, ...]:
    """The ranks of a group that this process is in."""
    if not isinstance(group, str):
        raise TypeError(f"a group is named by a string, not by {type(group).__name__}")
    join()
    groups: dict[str, tuple[int, ...]] = recording.read_attribute(world, "groups")
    if group not in groups:
        raise ValueError(f"there is no group {group!r}. Make it with `communication.create_group`")
    if world.rank not in groups[group]:
        raise ValueError(f"rank {world.rank} is not in the group {group!r}, which is {list(groups[group])}")
    return groups[group]
