"""The collective operators that a script calls itself, on each rank. The planner inserts others of its own.

Their gradients are those of the sum of all ranks' losses. So each is the collective that moves data the
opposite way: AllGather and ReduceScatter undo each other, and AllReduce is its own.
"""

# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from msnb.backends.ranks.world import WORLD_GROUP, members, world
from msnb.core.data import Array, type_of
from msnb.core.errors import DtypeError, ShapeError
from msnb.core.record import each
from msnb.core.tensor import TensorLike, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.ir.signatures import Effect
from msnb.ir.types import TensorType
from msnb.ops.arguments import choice, whole_numbers
from msnb.ops.declaring import public
from msnb.ops.primitive import Primitive
from msnb.primitives import OPS, Kind, Op, Tensor
from msnb.primitives.shapes import RESHAPE, normalize_axis

Ranks = tuple[int, ...]


def _type(
    x: TensorType, *, kind: str, ranks: Ranks, split: int | None = None, join: int | None = None, **_: object
) -> TensorType:
    shape = list(x.shape)
    if any(axis is not None and axis >= len(shape) for axis in (split, join)):
        raise ShapeError(f"{kind} needs a tensor of rank 1 or more, and was given {{0}}")
    if split is not None and (size := shape[split]) is not None:
        if size % len(ranks):
            raise ShapeError(f"{kind} cannot cut axis {split} of {{0}} into {len(ranks)} equal parts")
        shape[split] = size // len(ranks)
    if join is not None and (size := shape[join]) is not None:
        shape[join] = size * len(ranks)
    return TensorType(x.dtype, tuple(shape))


def _communicate(
    x: Array, *, kind: str, ranks: Ranks, split: int | None = None, join: int | None = None, root: int = 0
) -> Array:
    """Send each rank its part along `split`, or all. Put what arrives together along `join`, or add it."""
    count, x, transport = len(ranks), np.asarray(x), world.transport
    if transport is None:
        return x
    settings = {"Broadcast": f" from rank {ranks[root]}", "AlltoAll": f" from axis {split} to axis {join}"}
    doing = f"{kind} of {type_of(x)}{settings.get(kind, '')} among the ranks {list(ranks)}"
    if kind == "AllReduce":
        return transport.all_reduce(x, ranks, "sum", doing)
    if kind == "Broadcast":
        return transport.all_gather(x if world.rank == ranks[root] else np.empty(0), ranks, doing)[root]
    parts = [x] * count if split is None else np.split(x, count, split)
    if join is None:
        return transport.reduce_scatter(parts, ranks, "sum", doing)
    return np.concatenate(transport.all_to_all(parts, ranks, doing), join)


def _gradient(g: Tensor, out: object, x: object, *, kind: str, ranks: Ranks, **attrs: int) -> Tensor:
    if kind == "Broadcast":
        total = COMMUNICATE(g, kind="AllReduce", ranks=ranks)
        return OPS["where"](world.rank == ranks[attrs["root"]], total, 0)
    opposite = {"AllGather": "ReduceScatter", "ReduceScatter": "AllGather"}.get(kind, kind)
    swapped = {"join" if name == "split" else "split": axis for name, axis in attrs.items()}
    return COMMUNICATE(g, kind=opposite, ranks=ranks, **swapped)


# It is on the IO chain, so that every rank makes the same calls in the same order, and none is dropped.
COMMUNICATE = Op(
    "communicate", Kind.OTHER, _type, _communicate, each(_gradient), effect=Effect.OUTPUT, linear=1
)


@public()
class ReduceOp:
    """The ways in which `AllReduce` and `ReduceScatter` can combine the ranks' tensors."""

    SUM, MAX, MIN, PROD, AVG = "sum", "max", "min", "prod", "avg"


class _Collective(Primitive):
    def __init__(self, group: str = WORLD_GROUP) -> None:
        super().__init__()
        if not isinstance(group, str):
            raise TypeError(f"`group` must be the name of a group, not {type(group).__name__}")
        self.add_prim_attr("group", group)

    def _send(self, x: TensorLike, kind: str, **attrs: int) -> Tensor:
        return COMMUNICATE(x, kind=kind, ranks=self._ranks, **attrs)

    @property
    def _ranks(self) -> Ranks:
        return members(self.attrs["group"])


class _Reducing(_Collective):
    def __init__(self, op: str = ReduceOp.SUM, group: str = WORLD_GROUP) -> None:
        super().__init__(group)
        self.add_prim_attr("op", choice("op", op, "sum", "max", "min", "prod", "avg"))

    def _reduce(self, x: TensorLike, kind: str, **attrs: int) -> Tensor:
        reduction, count, x = self.attrs["op"], len(self._ranks), as_tensor(x)
        if reduction in (ReduceOp.SUM, ReduceOp.AVG):
            if dtypes.is_bool(x.dtype):
                raise DtypeError(f"{kind} cannot add up booleans", 'Use `op="max"`, or cast them to numbers.')
            total = self._send(x, kind, **attrs)
            return total if reduction == ReduceOp.SUM else total / count
        # For the others, a rank gets every rank's part, and the ordinary reduction has the gradient.
        if kind == "AllReduce":
            parts = self._send(x[None], "AllGather", join=0)
        else:
            COMMUNICATE.check(x, kind=kind, ranks=self._ranks, **attrs)
            parts = self._send(x, "AlltoAll", split=0, join=0)
            parts = RESHAPE(parts, count, x.shape[0] // count, *x.shape[1:])
        return OPS[reduction](parts, axes=(0,), keepdims=False)


@public()
class AllReduce(_Reducing):
    """Every rank gets the sum, or another `op`, of all ranks' tensors."""

    def __call__(self, x: Tensor) -> Tensor:
        return self._reduce(x, "AllReduce")


@public()
class ReduceScatter(_Reducing):
    """As AllReduce, but each rank gets only its part of the result along axis 0."""

    def __call__(self, x: Tensor) -> Tensor:
        return self._reduce(x, "ReduceScatter", split=0)


@public()
class AllGather(_Collective):
    """Every rank gets all ranks' tensors, joined along axis 0."""

    def __call__(self, x: Tensor) -> Tensor:
        return self._send(x, "AllGather", join=0)


@public()
class AlltoAll(_Collective):
    """Each rank sends part i along `split_dim` to rank i, and joins what it gets along `concat_dim`."""

    def __init__(self, split_count: int, split_dim: int, concat_dim: int, group: str = WORLD_GROUP) -> None:
        super().__init__(group)
        self.add_prim_attr("split_count", *whole_numbers("split_count", split_count, 1))
        self.add_prim_attr("split_dim", split_dim).add_prim_attr("concat_dim", concat_dim)

    def __call__(self, x: TensorLike) -> Tensor:
        if (count := self.attrs["split_count"]) != len(self._ranks):
            raise ValueError(f"`split_count` must be the size of the group, {len(self._ranks)}, not {count}")
        split, join = (
            normalize_axis(self.attrs[name], as_tensor(x).ndim) for name in ("split_dim", "concat_dim")
        )
        return self._send(x, "AlltoAll", split=split, join=join)


@public()
class Broadcast(_Collective):
    """Every rank gets the tensors of the group's rank `root_rank`. It takes and gives a tuple."""

    def __init__(self, root_rank: int, group: str = WORLD_GROUP) -> None:
        super().__init__(group)
        self.add_prim_attr("root_rank", *whole_numbers("root_rank", root_rank, 1, least=0))

    def __call__(self, tensors: Sequence[TensorLike]) -> Tensors:
        if not isinstance(tensors, tuple | list):
            raise TypeError("Broadcast takes a tuple of tensors, as in `broadcast((x,))`")
        if (root := self.attrs["root_rank"]) >= len(self._ranks):
            raise ValueError(
                f"`root_rank` must be less than the group's size, {len(self._ranks)}, not {root}"
            )
        return tuple(self._send(x, "Broadcast", root=root) for x in tensors)


@public()
class Reduce(_Reducing):
    """The group's rank `dest_rank` gets what `AllReduce` gives. The others get zeros."""

    def __init__(self, dest_rank: int, op: str = ReduceOp.SUM, group: str = WORLD_GROUP) -> None:
        super().__init__(op, group)
        self.add_prim_attr("dest_rank", choice("dest_rank", dest_rank, *range(len(self._ranks))))

    def __call__(self, x: Tensor) -> Tensor:
        return OPS["where"](
            world.rank == self._ranks[self.attrs["dest_rank"]], self._reduce(x, "AllReduce"), 0
        )


@public()
class CollectiveGather(_Collective):
    """The rank `dest_rank`, by its number among all, gets what `AllGather` gives. The others get zeros."""

    def __init__(self, dest_rank: int, group: str = WORLD_GROUP) -> None:
        super().__init__(group)
        self.add_prim_attr("dest_rank", choice("dest_rank", dest_rank, *self._ranks))

    def __call__(self, x: Tensor) -> Tensor:
        return OPS["where"](world.rank == self.attrs["dest_rank"], self._send(x, "AllGather", join=0), 0)


@public()
class CollectiveScatter(_Collective):
    """Each rank gets its part, along axis 0, of the tensor of `src_rank`, a number among all ranks."""

    def __init__(self, src_rank: int = 0, group: str = WORLD_GROUP) -> None:
        super().__init__(group)
        self.add_prim_attr("src_rank", choice("src_rank", src_rank, *self._ranks))

    def __call__(self, x: Tensor) -> Tensor:
        parts, count = self._send(x, "AlltoAll", split=0, join=0), len(self._ranks)
        by_rank = RESHAPE(parts, count, x.shape[0] // count, *x.shape[1:])
        return by_rank[self._ranks.index(self.attrs["src_rank"])]


@public()
class Barrier(_Collective):
    """Waits until every rank of the group is here."""

    def __call__(self) -> None:
        self._send(Tensor([False]), "Barrier", join=0)
