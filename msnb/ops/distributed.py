"""The collectives as functions that write their results in place, as PyTorch's do.

Each is done when it returns. With `async_op` it gives a handle, whose `wait` has nothing left to wait for.
"""

# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Sequence

from msnb.backends.ranks.world import WORLD_GROUP, members, world
from msnb.core.broadcasting import full
from msnb.ops.arguments import choice, require_same_shape, writable
from msnb.ops.collectives import AllGather, AllReduce, AlltoAll, Barrier, Broadcast, ReduceOp, ReduceScatter
from msnb.ops.declaring import operation
from msnb.ops.tensors.arrays import concat, split, stack
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import written
from msnb.primitives.shapes import RESHAPE


class CommHandle:
    """Stands for a collective that was started with `async_op`."""

    def wait(self) -> None:
        """Return once it is done, which it is."""


def _handle(async_op: bool) -> CommHandle | None:
    return CommHandle() if async_op else None


def _named(group: str | None) -> str:
    return WORLD_GROUP if group is None else group


def _fill(target: Tensor, value: Tensor) -> None:
    """It takes the elements row by row, so a stack of parts fits where their concatenation does."""
    if writable(target).dtype != value.dtype:
        raise TypeError(f"a collective cannot put {value.dtype} elements into a tensor of {target.dtype}")
    target.copy_(RESHAPE(value, *target.shape))


def _for_each_rank(name: str, parts: Sequence[Tensor] | None, group: str | None) -> Sequence[Tensor]:
    if not isinstance(parts, tuple | list) or len(parts) != get_world_size(group):
        raise ValueError(
            f"`{name}` must be a list with a tensor for each of the {get_world_size(group)} ranks"
        )
    return parts


# Ranks and groups


@operation()
def get_rank(group: str | None = None) -> int:
    """This process's position in the group."""
    return members(_named(group)).index(world.rank)


@operation()
def get_world_size(group: str | None = None) -> int:
    """How many ranks the group has."""
    return len(members(_named(group)))


@operation()
def get_process_group_ranks(group: str | None = None) -> list[int]:
    """The group's ranks, by their numbers among all ranks."""
    return list(members(_named(group)))


@operation()
def get_global_rank(group: str | None, group_rank: int) -> int:
    """The number among all ranks of the one at this position in the group."""
    ranks = members(_named(group))
    return ranks[choice("group_rank", group_rank, *range(len(ranks)))]


@operation()
def get_group_rank(group: str | None, global_rank: int) -> int:
    """The position in the group of the rank with this number among all ranks."""
    if global_rank not in (ranks := members(_named(group))):
        raise ValueError(
            f"rank {global_rank!r} is not in the group {_named(group)!r}, which is {list(ranks)}"
        )
    return ranks.index(global_rank)


# Collectives. A `src` or a `dst` is a number among all ranks.


@operation()
def barrier(group: str | None = None, async_op: bool = False, device_ids: None = None) -> CommHandle | None:
    """Wait until every rank of the group is here."""
    choice("device_ids", device_ids, None)
    Barrier(_named(group))()
    return _handle(async_op)


@operation()
def all_reduce(
    tensor: Tensor, op: str = ReduceOp.SUM, group: str | None = None, async_op: bool = False
) -> CommHandle | None:
    """Every rank's tensor becomes the sum, or another `op`, of them all."""
    _fill(tensor, AllReduce(op, _named(group))(tensor))
    return _handle(async_op)


@operation()
def reduce(
    tensor: Tensor, dst: int, op: str = ReduceOp.SUM, group: str | None = None, async_op: bool = False
) -> CommHandle | None:
    """The tensor of rank `dst` becomes the sum, or another `op`, of all ranks' tensors."""
    is_here = get_group_rank(group, dst) == get_rank(group)
    _fill(tensor, WHERE(is_here, AllReduce(op, _named(group))(tensor), tensor))
    return _handle(async_op)


@operation()
def broadcast(
    tensor: Tensor, src: int, group: str | None = None, async_op: bool = False
) -> CommHandle | None:
    """Every rank's tensor becomes that of rank `src`."""
    _fill(tensor, Broadcast(get_group_rank(group, src), _named(group))((tensor,))[0])
    return _handle(async_op)


def gathered(x: Tensor, sizes: Sequence[int], group: str | None) -> list[Tensor]:
    """Each rank's elements, of which there are as many as `sizes` says. They travel padded to the longest."""
    require_same_shape("this rank's part", (x.size,), (sizes[get_rank(group)],))
    padded = written(full((1, max(sizes)), 0, x.dtype), (0, slice(x.size)), x.ravel())
    return [row[:size] for row, size in zip(AllGather(_named(group))(padded), sizes)]


@operation()
def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: str | None = None, async_op: bool = False
) -> CommHandle | None:
    """Every rank's list is filled with each rank's tensor."""
    targets = _for_each_rank("tensor_list", tensor_list, group)
    for target, part in zip(targets, gathered(tensor, [each.size for each in targets], group)):
        _fill(target, part)
    return _handle(async_op)


@operation()
def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: str | None = None, async_op: bool = False
) -> CommHandle | None:
    """Every rank's output becomes all ranks' inputs, joined along axis 0."""
    _fill(output_tensor, AllGather(_named(group))(input_tensor[None]))
    return _handle(async_op)


def _parts(x: Tensor, sizes: Sequence[int] | None, group: str | None) -> Sequence[Tensor]:
    """A part along axis 0 for each rank: of these sizes, or else equal."""
    count = get_world_size(group)
    return _for_each_rank("the parts", split(x, sizes or [len(x) // count] * count), group)


@operation()
def all_gather_into_tensor_uneven(
    output: Tensor, input: Tensor, output_split_sizes: Sequence[int] | None = None, group: str | None = None,
    async_op: bool = False,
) -> CommHandle | None:  # fmt: skip
    """`all_gather_into_tensor`, where each rank has as many rows as `output_split_sizes` says."""
    _fill(
        output,
        concat(gathered(input, [each.size for each in _parts(output, output_split_sizes, group)], group)),
    )
    return _handle(async_op)


@operation()
def gather_into_tensor(
    output_tensor: Tensor,
    input_tensor: Tensor,
    dst: int = 0,
    group: str | None = None,
    async_op: bool = False,
) -> CommHandle | None:
    """The output of rank `dst` becomes all ranks' inputs, joined along axis 0."""
    joined = AllGather(_named(group))(input_tensor[None])
    if get_group_rank(group, dst) == get_rank(group):
        _fill(output_tensor, joined)
    return _handle(async_op)


def gather(
    tensor: Tensor, gather_list: Sequence[Tensor] | None = None, dst: int = 0, group: str | None = None,
    async_op: bool = False,
) -> CommHandle | None:  # fmt: skip
    """The list of rank `dst` is filled with each rank's tensor."""
    joined = AllGather(_named(group))(tensor[None])
    if get_group_rank(group, dst) == get_rank(group):
        for target, part in zip(_for_each_rank("gather_list", gather_list, group), joined):
            _fill(target, part)
    return _handle(async_op)


@operation()
def scatter_tensor(
    output_tensor: Tensor,
    input_tensor: Tensor,
    src: int = 0,
    group: str | None = None,
    async_op: bool = False,
) -> CommHandle | None:
    """Each rank's output becomes its part, along axis 0, of the input of rank `src`."""
    count, root = get_world_size(group), get_group_rank(group, src)
    shape = count, output_tensor.size
    sent = RESHAPE(input_tensor, *shape) if root == get_rank(group) else full(shape, 0, output_tensor.dtype)
    _fill(output_tensor, AlltoAll(count, 0, 0, _named(group))(sent)[root])
    return _handle(async_op)


def scatter(
    tensor: Tensor, scatter_list: Sequence[Tensor] | None = None, src: int = 0, group: str | None = None,
    async_op: bool = False,
) -> CommHandle | None:  # fmt: skip
    """Each rank's tensor becomes its item of the list of rank `src`."""
    is_source = get_group_rank(group, src) == get_rank(group)
    parts = stack(_for_each_rank("scatter_list", scatter_list, group)) if is_source else tensor
    return scatter_tensor(tensor, parts, src, group, async_op)


def _padded(parts: Sequence[Tensor], length: int) -> Tensor:
    return stack([written(full((length,), 0, x.dtype), slice(x.size), x.ravel()) for x in parts])


@operation()
def reduce_scatter(
    output: Tensor, input_list: Sequence[Tensor], op: str = ReduceOp.SUM, group: str | None = None,
    async_op: bool = False,
) -> CommHandle | None:  # fmt: skip
    """The output of rank i becomes the sum, or another `op`, of item i of all ranks' lists."""
    parts = _for_each_rank("input_list", input_list, group)
    total = ReduceScatter(op, _named(group))(_padded(parts, max(each.size for each in parts)))
    _fill(output, total[0, : parts[get_rank(group)].size])
    return _handle(async_op)


@operation()
def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: str = ReduceOp.SUM, group: str | None = None, async_op: bool = False
) -> CommHandle | None:
    """Each rank's output becomes its part, along axis 0, of the sum or another `op` of all ranks' inputs."""
    _fill(output, ReduceScatter(op, _named(group))(input))
    return _handle(async_op)


@operation()
def reduce_scatter_tensor_uneven(
    output: Tensor, input: Tensor, input_split_sizes: Sequence[int] | None = None, op: str = ReduceOp.SUM,
    group: str | None = None, async_op: bool = False,
) -> CommHandle | None:  # fmt: skip
    """`reduce_scatter_tensor`, where each rank gets as many rows as `input_split_sizes` says."""
    return reduce_scatter(output, _parts(input, input_split_sizes, group), op, group, async_op)


def _exchanged(sent: Sequence[Tensor], expected: Sequence[Tensor], group: str | None) -> list[Tensor]:
    """The ranks first tell each other the sizes, to agree on how far to pad. So this cannot be compiled."""
    exchange, sizes = AlltoAll(len(sent), 0, 0, _named(group)), Tensor([each.size for each in sent])
    arriving, longest = exchange(sizes).tolist(), int(AllReduce("max", _named(group))(sizes.amax()))
    rows = exchange(_padded(sent, longest))
    if arriving != [each.size for each in expected]:
        raise ValueError(
            f"the ranks sent {arriving} elements, and the outputs hold {[x.size for x in expected]}"
        )
    return [row[:size] for row, size in zip(rows, arriving)]


def all_to_all(
    output_tensor_list: Sequence[Tensor], input_tensor_list: Sequence[Tensor], group: str | None = None,
    async_op: bool = False,
) -> CommHandle | None:  # fmt: skip
    """Item j of the outputs of rank i becomes item i of the inputs of rank j. It cannot be compiled."""
    targets = _for_each_rank("output_tensor_list", output_tensor_list, group)
    parts = _for_each_rank("input_tensor_list", input_tensor_list, group)
    for target, part in zip(targets, _exchanged(parts, targets, group)):
        _fill(target, part)
    return _handle(async_op)


@operation()
def all_to_all_single(
    output: Tensor, input: Tensor, output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None, group: str | None = None, async_op: bool = False,
) -> CommHandle | None:  # fmt: skip
    """`all_to_all` of the parts of two tensors along axis 0. Only with equal parts can it be compiled."""
    if not output_split_sizes and not input_split_sizes:
        _fill(output, AlltoAll(get_world_size(group), 0, 0, _named(group))(input))
    else:
        sent, expected = _parts(input, input_split_sizes, group), _parts(output, output_split_sizes, group)
        _fill(output, concat(_exchanged(sent, expected, group)))
    return _handle(async_op)
