"""Each of four ranks runs this, with `mint.distributed`. The expected values are NumPy's."""

import numpy as np
from numpy.testing import assert_allclose, assert_raises_regex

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

assert_allclose(ops.Reduce(2)(x).asnumpy(), xs.sum(0) * (rank == 2))
assert_allclose(ops.CollectiveGather(1)(x).asnumpy(), np.concatenate(xs) * (rank == 1))
assert_allclose(ms.jit(lambda x: ops.CollectiveScatter(3)(x))(x).asnumpy(), xs[3, own])

# Round a ring: all ask before any sends, and letters are taken in another order than they were sent.
after, before = (rank + 1) % 4, (rank - 1) % 4
early, late, tagged, large = x * 0, x * 0, x * 0, ops.zeros(10**5)
calls = [
    ("irecv", early, before),
    (dist.irecv, late, before),
    ("isend", x, after),
    (dist.isend, x * 2, after),
]
dist.send(x * 3, after, tag=7)
for handle in reversed(dist.batch_isend_irecv([dist.P2POp(*each) for each in calls])):
    handle.wait()
dist.send(large + rank, after)
dist.recv(large, before), dist.recv(tagged, before, tag=7)
assert_allclose([each.asnumpy() for each in (early, late, tagged)], [xs[before] * n for n in (1, 2, 3)])
assert (large == before).all()
dist.send_object_list(["from", rank], after)
dist.recv_object_list(first, before)
assert first == ["from", before]
if rank == 0:  # nothing is sent, and rank 1 goes on to the barrier
    with assert_raises_regex(ms.communication.RankError, "rank 1 is at Barrier"):
        dist.recv(early, 1)
with assert_raises_regex(TypeError, "compiled code cannot send"):
    ms.jit(lambda x: dist.send(x, after))(x)
ops.barrier()
print(f"rank {rank} is done\n", end="")
