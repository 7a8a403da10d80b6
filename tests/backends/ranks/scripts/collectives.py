"""Each of four ranks runs this. The expected values are NumPy's, and derivatives worked out by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import msnb
import msnb.communication

msnb.compat.install()

import mindspore as ms  # noqa: E402
from mindspore import Tensor, ops  # noqa: E402
from mindspore.communication import create_group, get_group_size, get_local_rank, get_rank, init  # noqa: E402

init()
rank = get_rank()
assert get_group_size() == 4 and get_local_rank() == rank
xs = np.random.default_rng(0).uniform(0.5, 2, (4, 8, 4))  # by rank


def check(operator, expected):
    """`expected(xs)` gives all ranks' results. The loss is the sum of all ranks' weighted results."""
    weights = np.random.default_rng(1).normal(size=np.shape(expected(xs)))
    slope = np.zeros_like(xs[rank])
    for index in np.ndindex(slope.shape):
        nudge = np.zeros_like(xs)
        nudge[(rank, *index)] = 1e-6
        slope[index] = (weights * (np.array(expected(xs + nudge)) - expected(xs - nudge))).sum() / 2e-6

    def loss(x):
        return (operator(x) * Tensor(weights[rank])).sum()

    for run in (lambda f: f), ms.jit:
        assert_allclose(run(operator)(Tensor(xs[rank])).asnumpy(), expected(xs)[rank])
        assert_allclose(run(ms.grad(loss))(Tensor(xs[rank])).asnumpy(), slope, atol=1e-5)


for op, combine in {"sum": np.sum, "max": np.max, "min": np.min, "prod": np.prod, "avg": np.mean}.items():
    check(ops.AllReduce(op), lambda xs, combine=combine: [combine(xs, 0)] * 4)
    check(ops.ReduceScatter(op), lambda xs, combine=combine: np.split(combine(xs, 0), 4))
check(ops.AllGather(), lambda xs: [np.concatenate(xs)] * 4)
check(ops.AlltoAll(4, 0, -1), lambda xs: np.split(np.concatenate(xs, 1), 4))
check(lambda x: ops.Broadcast(2)((x,))[0], lambda xs: [xs[2]] * 4)

create_group("pair", [rank % 2 + 2, rank % 2])
assert get_rank("pair") == 1 - rank // 2
check(ops.AllGather("pair"), lambda xs: [np.concatenate([xs[r % 2 + 2], xs[r % 2]]) for r in range(4)])

# Each rank's loss is the square of the sum, so the first derivative is 8 * sum, and that adds up to 32 * sum.
assert ms.jit(ms.grad(ms.grad(lambda x: ops.AllReduce()(x) ** 2)))(Tensor(float(rank))) == 32
ops.Barrier()()

with pytest.raises(msnb.communication.RankError, match=r"AllReduce of float32\[[23]\].*same calls"):
    ops.AllReduce()(ops.ones(2 + rank % 2))
with pytest.raises(ValueError, match="cannot cut axis 0"):
    ops.ReduceScatter("max")(ops.ones(6))

if rank:  # rank 0 goes on to its end
    with pytest.raises(msnb.communication.RankError, match="rank 0, whose script has ended"):
        ops.Barrier()()
print(f"rank {rank} is done\n", end="")
