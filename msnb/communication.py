"""MindSpore's `communication`: the ranks of a script that `mpiexec` started, and groups of them.

Without `mpiexec` there is one rank, so the same script also runs alone. docs/ranks.md is the manual.
"""

from __future__ import annotations

from collections.abc import Sequence

from msnb import context
from msnb.backends.ranks import RankError, local_pids, release_local_ranks
from msnb.backends.ranks.world import WORLD_GROUPS, join, members, world
from msnb.core import recording
from msnb.ops import distributed

__all__ = [
    "HCCL_WORLD_COMM_GROUP", "MCCL_WORLD_COMM_GROUP", "NCCL_WORLD_COMM_GROUP", "GlobalComm", "RankError",
    "create_group", "destroy_group", "get_group_rank_from_world_rank", "get_group_size", "get_local_rank",
    "get_local_rank_size", "get_process_group_ranks", "get_rank", "get_world_rank_from_group_rank", "init",
    "local_pids", "release",
]  # fmt: skip

HCCL_WORLD_COMM_GROUP, NCCL_WORLD_COMM_GROUP, MCCL_WORLD_COMM_GROUP = WORLD_GROUPS


class GlobalComm:
    """The name of the group of all ranks, and whether `init` has run."""

    WORLD_COMM_GROUP = HCCL_WORLD_COMM_GROUP
    BACKEND = "mpi"
    INITED = False


def _require_eager(name: str) -> None:
    if recording.current() is not None:
        raise TypeError(f"compiled code cannot call `communication.{name}`. Call it outside")


def init(backend_name: str | None = None) -> None:
    """Join the other ranks. From now on they are the devices that sharded graphs run on.

    Each of MindSpore's backends, "hccl", "nccl" and "mccl", means MPI.
    """
    _require_eager("init")
    if backend_name not in (None, "mpi", "hccl", "nccl", "mccl"):
        raise ValueError(f'`backend_name` must be "mpi", "hccl", "nccl" or "mccl", not {backend_name!r}')
    if transport := join():
        context.set_auto_parallel_context(
            backend="mpi", device_num=transport.size, global_rank=transport.rank
        )
    GlobalComm.INITED = True


def release() -> None:
    """Fetch the Parameters that local ranks hold and end those ranks, and forget the groups."""
    _require_eager("release")
    release_local_ranks()
    world.groups = {name: world.groups[name] for name in WORLD_GROUPS}
    GlobalComm.INITED = False


def get_rank(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    """This process's position in the group."""
    return distributed.get_rank(group)


def get_group_size(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    """How many ranks the group has."""
    return distributed.get_world_size(group)


def get_process_group_ranks(group: str = HCCL_WORLD_COMM_GROUP) -> list[int]:
    """The group's ranks, by their numbers among all ranks."""
    return distributed.get_process_group_ranks(group)


def _on_this_machine(group: str) -> list[int]:
    ranks = members(group)
    hosts = world.transport.hosts if world.transport else [""]
    return [rank for rank in ranks if hosts[rank] == hosts[world.rank]]


def get_local_rank(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    """This process's position among the group's ranks on its own machine."""
    return _on_this_machine(group).index(world.rank)


def get_local_rank_size(group: str = HCCL_WORLD_COMM_GROUP) -> int:
    """How many of the group's ranks are on this machine."""
    return len(_on_this_machine(group))


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    """The number among all ranks of the one at this position in the group."""
    ranks = members(group)
    if type(group_rank_id) is not int or not 0 <= group_rank_id < len(ranks):
        raise ValueError(f"the group {group!r} has the ranks 0 to {len(ranks) - 1}, not {group_rank_id!r}")
    return ranks[group_rank_id]


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    """The position in the group of the rank with this number among all ranks."""
    return distributed.get_group_rank(group, world_rank_id)


def create_group(group: str, rank_ids: Sequence[int]) -> None:
    """Name some ranks, in this order. Each of them must call this; the others may."""
    _require_eager("create_group")
    if not isinstance(group, str) or not isinstance(rank_ids, list | tuple | range):
        raise TypeError("`create_group` takes a name and a list of ranks")
    size, ranks = get_group_size(), tuple(rank_ids)
    is_valid = all(type(rank) is int and 0 <= rank < size for rank in ranks)
    if not ranks or not is_valid or len(set(ranks)) < len(ranks):
        raise ValueError(f"`rank_ids` must be different ranks from 0 to {size - 1}, not {list(ranks)}")
    if world.groups.get(group, ranks) != ranks:
        raise ValueError(f"the group {group!r} already exists, as {list(world.groups[group])}")
    world.groups = world.groups | {group: ranks}


def destroy_group(group: str) -> None:
    """Forget a group that `create_group` made."""
    _require_eager("destroy_group")
    if group in WORLD_GROUPS or group not in world.groups:
        raise ValueError(f"only a group that `create_group` made can be destroyed, and {group!r} is not one")
    world.groups = {name: ranks for name, ranks in world.groups.items() if name != group}
