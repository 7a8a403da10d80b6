"""Messages from one rank to one other, for `mint.distributed`. They run only eagerly, and carry no gradient.

A `src`, a `dst` or a `peer` is a number among all ranks. Sending does not wait for the matching `recv`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.backends.ranks.transport import Transport
from msnb.backends.ranks.world import world
from msnb.core import recording
from msnb.core.interop.leaving import require_no_gradient
from msnb.core.tensor import Tensor
from msnb.ops.arguments import choice, writable
from msnb.ops.distributed import CommHandle, get_group_rank, get_process_group_ranks


def _line_to(rank: int, group: str | None, what: str) -> tuple[Transport, str]:
    """Also the topic, which keeps apart the messages of different groups, tags and kinds."""
    if recording.current() is not None:
        raise TypeError(
            "compiled code cannot send to one rank or receive from one. Do that outside, or use a collective"
        )
    get_group_rank(group, rank)
    if rank == world.rank or world.transport is None:
        raise ValueError(f"rank {rank} cannot send to itself, or receive from itself")
    return world.transport, f"{what} among the ranks {get_process_group_ranks(group)}"


class _Receiving(CommHandle):
    def __init__(self, target: Tensor, collect: Callable[[], Any]) -> None:
        self._target, self._collect, self._is_done = writable(target), collect, False

    def wait(self) -> None:
        """Return once the tensor has been filled."""
        if self._is_done:
            return
        self._is_done, arrived = True, Tensor(self._collect())
        if arrived._tensor_type != self._target._tensor_type:
            raise ValueError(
                f"{arrived._tensor_type} was sent, and the tensor for it is {self._target._tensor_type}"
            )
        self._target.copy_(arrived)


def send(tensor: Tensor, dst: int = 0, group: str | None = None, tag: int = 0) -> None:
    """Send a tensor to the rank `dst`, whose `recv` has the same `tag`."""
    line, topic = _line_to(dst, group, f"a tensor with tag {tag}")
    require_no_gradient(tensor, "sending it to another rank")
    line.post(dst, topic, np.asarray(tensor))


def isend(tensor: Tensor, dst: int = 0, group: str | None = None, tag: int = 0) -> CommHandle:
    """`send`, which gives a handle."""
    send(tensor, dst, group, tag)
    return CommHandle()


def irecv(tensor: Tensor, src: int = 0, group: str | None = None, tag: int = 0) -> CommHandle:
    """Gives a handle, whose `wait` fills the tensor with the next one that the rank `src` sends."""
    line, topic = _line_to(src, group, f"a tensor with tag {tag}")
    return _Receiving(tensor, line.expect(src, topic))


def recv(tensor: Tensor, src: int = 0, group: str | None = None, tag: int = 0) -> int:
    """Fill the tensor with the next one that the rank `src` sends. It gives 0, as MindSpore's does."""
    irecv(tensor, src, group, tag).wait()
    return 0


@dataclass
class P2POp:
    """One call for `batch_isend_irecv`. `op` is `isend` or `irecv`, or the name of one."""

    op: str | Callable[..., CommHandle]
    tensor: Tensor
    peer: int
    group: str | None = None
    tag: int = 0

    def __post_init__(self) -> None:
        self.op = choice("op", getattr(self.op, "__name__", self.op), "isend", "irecv")


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[CommHandle]:
    """Start each call, and give its handle."""
    return [
        (isend if each.op == "isend" else irecv)(each.tensor, each.peer, each.group, each.tag)
        for each in p2p_op_list
    ]


def send_object_list(
    object_list: Sequence[object], dst: int, group: str | None = None, device: None = None
) -> None:
    """Send Python objects, pickled, to the rank `dst`."""
    choice("device", device, None)
    line, topic = _line_to(dst, group, "a list of objects")
    line.post(dst, topic, list(object_list))


def recv_object_list(
    object_list: list[Any], src: int = 0, group: str | None = None, device: None = None
) -> None:
    """Fill a list with the objects that the rank `src` sends, which must be as many."""
    choice("device", device, None)
    line, topic = _line_to(src, group, "a list of objects")
    if len(arrived := line.expect(src, topic)()) != len(object_list):
        raise ValueError(
            f"rank {src} sent {len(arrived)} objects, and the list has room for {len(object_list)}"
        )
    object_list[:] = arrived
