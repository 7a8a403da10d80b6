"""`mindspore.mint.distributed`: PyTorch's words for the ranks that `mpiexec` started. See docs/ranks.md."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb import communication, ops
from msnb.core.tensor import Tensor
from msnb.mint.messages import (
    P2POp,
    batch_isend_irecv,
    irecv,
    isend,
    recv,
    recv_object_list,
    send,
    send_object_list,
)
from msnb.ops.arguments import choice
from msnb.ops.collectives import ReduceOp
from msnb.ops.declaring import missing_name
from msnb.ops.distributed import (
    all_gather,
    all_gather_into_tensor,
    all_gather_into_tensor_uneven,
    all_reduce,
    all_to_all,
    all_to_all_single,
    barrier,
    broadcast,
    gather,
    gathered,
    get_global_rank,
    get_group_rank,
    get_process_group_ranks,
    get_rank,
    get_world_size,
    reduce,
    reduce_scatter,
    reduce_scatter_tensor,
    reduce_scatter_tensor_uneven,
    scatter,
)

__all__ = [
    "ReduceOp", "all_gather", "all_gather_into_tensor", "all_gather_into_tensor_uneven", "all_gather_object",
    "all_reduce", "all_to_all", "all_to_all_single", "barrier", "broadcast", "broadcast_object_list",
    "destroy_process_group", "gather", "gather_object", "get_backend", "get_global_rank", "get_group_rank",
    "get_process_group_ranks", "get_rank", "get_world_size", "init_process_group", "is_available",
    "is_initialized", "new_group", "reduce", "reduce_scatter", "reduce_scatter_tensor",
    "reduce_scatter_tensor_uneven", "scatter", "scatter_object_list",
    "P2POp", "batch_isend_irecv", "irecv", "isend", "recv", "recv_object_list", "send", "send_object_list",
]  # fmt: skip


def _refuse(**given: object) -> None:
    for name, value in given.items():
        if value:
            raise ValueError(f"msnb takes no `{name}`: `mpiexec` starts its ranks and connects them")


def init_process_group(
    backend: str | None = "hccl", init_method: None = None, timeout: None = None, world_size: int = -1,
    rank: int = -1, store: None = None, group_name: str = "", pg_options: None = None, device_id: None = None,
) -> None:  # fmt: skip
    """Join the other ranks. Every backend means MPI. A `world_size` or a `rank` must be the launcher's."""
    _refuse(init_method=init_method, timeout=timeout, store=store, group_name=group_name)
    _refuse(pg_options=pg_options, device_id=device_id is not None)
    choice("world_size", world_size, -1, get_world_size())
    choice("rank", rank, -1, get_rank())
    communication.init(backend)


def destroy_process_group(group: str | None = None) -> None:
    """Forget a group that `new_group` made; or with none, all of them."""
    return communication.release() if group is None else communication.destroy_group(group)


def new_group(
    ranks: Sequence[int] | None = None, timeout: None = None, backend: str | None = None,
    pg_options: None = None, use_local_synchronization: bool = False, group_desc: None = None,
) -> str:  # fmt: skip
    """The name of a group of these ranks, or of all. Making one waits for no other rank."""
    _refuse(timeout=timeout, pg_options=pg_options, group_desc=group_desc)
    choice("backend", backend, None, "mpi", "hccl", "nccl", "mccl")
    members = sorted(get_process_group_ranks() if ranks is None else ranks)
    communication.create_group(name := "group_" + "_".join(map(str, members)), members)
    return name


def is_available() -> bool:
    """Whether there are collectives. There always are, if only among one rank."""
    return True


def is_initialized() -> bool:
    """Whether `init_process_group` has run."""
    return communication.GlobalComm.INITED


def get_backend(group: str | None = None) -> str:
    """What carries the group's messages: "mpi"."""
    get_rank(group)
    return communication.GlobalComm.BACKEND


# Python objects travel pickled, so the ranks must trust each other, as the processes of one job do.


def _from_each_rank(thing: object, group: str | None) -> list[Any]:
    packed = Tensor(np.frombuffer(pickle.dumps(thing), np.uint8))
    sizes = ops.concat(gathered(Tensor([packed.size]), [1] * get_world_size(group), group)).tolist()
    return [pickle.loads(each.get_bytes()) for each in gathered(packed, sizes, group)]


def _from_one_rank(thing: object, src: int, group: str | None) -> Any:
    root = get_group_rank(group, src)
    return _from_each_rank(thing if root == get_rank(group) else None, group)[root]


def all_gather_object(object_list: list[Any], obj: object, group: str | None = None) -> None:
    """Every rank's list becomes each rank's object."""
    object_list[:] = _from_each_rank(obj, group)


def gather_object(
    obj: object, object_gather_list: list[Any] | None = None, dst: int = 0, group: str | None = None
) -> None:
    """The list of rank `dst` becomes each rank's object."""
    objects = _from_each_rank(obj, group)
    if get_group_rank(group, dst) == get_rank(group):
        if object_gather_list is None:
            raise TypeError(f"rank {dst} needs an `object_gather_list` to fill")
        object_gather_list[:] = objects


def broadcast_object_list(
    object_list: list[Any], src: int = 0, group: str | None = None, device: None = None
) -> None:
    """Every rank's list becomes that of rank `src`."""
    choice("device", device, None)
    object_list[:] = _from_one_rank(object_list, src, group)


def scatter_object_list(
    scatter_object_output_list: list[Any], scatter_object_input_list: Sequence[Any] | None, src: int = 0,
    group: str | None = None,
) -> None:  # fmt: skip
    """The first item of each rank's output becomes its item of the input of rank `src`."""
    objects = _from_one_rank(scatter_object_input_list, src, group)
    if objects is None or len(objects) != get_world_size(group):
        raise ValueError(f"rank {src} must give an object for each of the {get_world_size(group)} ranks")
    scatter_object_output_list[:1] = [objects[get_rank(group)]]


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
