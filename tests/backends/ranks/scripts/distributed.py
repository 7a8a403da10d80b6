"""Each of four ranks runs this, with `mint.distributed`. The expected values are NumPy's."""

import numpy as np
from numpy.testing import assert_allclose

import msnb as ms
from msnb import Tensor, ops
from msnb.mint import distributed as dist

dist.init_process_group()
rank = dist.get_rank()
assert dist.is_initialized() and dist.get_world_size() == 4
xs = np.random.default_rng(0).normal(size=(4, 8, 2))  # by rank
x = Tensor(xs[rank])


def check(call, expected, start=None, modes=(lambda f: f, ms.jit)):
    """`call(output, x)` fills the output."""

    def filled(x, output):
        call(output, x)
        return output

    for run in modes:
        output = Tensor(np.zeros_like(expected) if start is None else start)
        assert_allclose(run(filled)(x, output).asnumpy(), expected)


own, eagerly = slice(2 * rank, 2 * rank + 2), [lambda f: f]
check(lambda out, x: dist.all_reduce(out, dist.ReduceOp.MAX), xs.max(0), x)
check(lambda out, x: dist.reduce(out, 2), xs.sum(0) if rank == 2 else xs[rank], x)
check(lambda out, x: dist.broadcast(out, 1), xs[1], x)
check(lambda out, x: dist.all_gather([*out], x), xs)
check(lambda out, x: dist.all_gather_into_tensor(out, x), np.concatenate(xs))
check(lambda out, x: dist.gather(x, [*out], 3), xs * (rank == 3))
check(lambda out, x: dist.scatter(out, x.chunk(4), 1), xs[1, own])
check(lambda out, x: dist.reduce_scatter(out, x.chunk(4)), xs.sum(0)[own])
check(lambda out, x: dist.reduce_scatter_tensor(out, x), xs.sum(0)[own])
check(lambda out, x: dist.all_to_all_single(out, x), np.concatenate(xs[:, own]))
check(lambda out, x: dist.all_to_all([*out], x.chunk(4)), xs[:, own], modes=eagerly)

sizes = [1, 2, 0, 5]
part = np.split(np.arange(8), np.cumsum(sizes))[rank]
check(
    lambda out, x: dist.all_gather_into_tensor_uneven(out, x[: sizes[rank]], sizes),
    np.concatenate([each[:size] for each, size in zip(xs, sizes)]),
)
check(lambda out, x: dist.reduce_scatter_tensor_uneven(out, x, sizes), xs.sum(0)[part])
check(
    lambda out, x: dist.all_to_all_single(out, x, [sizes[rank]] * 4, sizes),
    np.concatenate(xs[:, part]),
    modes=eagerly,
)

odd = dist.new_group([3, 1])
if rank % 2:
    assert (dist.get_rank(odd), dist.get_global_rank(odd, 1)) == (rank // 2, 3)
    check(lambda out, x: dist.broadcast(out, 3, odd), xs[3], x)

things, first, mine = [None] * 4, [rank, "from"], [None]
dist.all_gather_object(things, "x" * rank)
dist.broadcast_object_list(first, 2)
dist.scatter_object_list(mine, things if rank == 1 else None, 1)
assert (things, first, mine) == (["", "x", "xx", "xxx"], [2, "from"], ["x" * rank])
dist.gather_object(rank, things, 0)
assert (things == [0, 1, 2, 3]) == (rank == 0)
ops.barrier()
print(f"rank {rank} is done\n", end="")
