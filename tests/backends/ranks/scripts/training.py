"""Each of four ranks runs this: sharded calls in a script under mpiexec."""

import numpy as np
import pytest
from backends.ranks.jobs import BY_BATCH, X, Y, assert_trained, trained_by_numpy, trainer

import msnb as ms
from msnb import Tensor, communication, ops

communication.init()
rank = communication.get_rank()
ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel")

net, step = trainer()
if rank:
    net.w1.set_data(rank)  # as if it had no seed: rank 0's is used
losses = []
for count in range(1, 6):
    losses.append(float(step(X, Y)))
    if rank == count % 4:  # one rank reads the weights, as to save them, while the others go on
        assert_trained(net, count)
np.testing.assert_allclose(losses, trained_by_numpy(5)[0], rtol=1e-4)

matmul = ops.MatMul().shard(BY_BATCH[0])


@ms.jit
def noisy(x):
    return matmul(x, net.w1) + Tensor(np.float32(np.random.rand()))


np.random.seed(rank)
expected = X.asnumpy() @ trained_by_numpy(5)[1][0]
noise = noisy(X).asnumpy() - expected
assert np.ptp(noise) < 1e-4, "every shard has the same number added"

with pytest.raises(communication.RankError, match="rank 1 gave .* another `x`"):
    noisy(X + rank)
with pytest.raises(communication.RankError, match="rank 1 compiled another graph"):
    ms.jit(lambda x: x * communication.get_rank())(X)
with pytest.raises(communication.RankError, match="cannot use the collective operators"):
    ms.jit(ops.AllReduce())(X)
gather = ops.Gather().shard(((1, 1), (4,)))
with pytest.raises(IndexError, match="on rank 3"):
    ms.jit(lambda rows: gather(X, rows, 0).sum())(Tensor([0, 1, 2, 99]))

step(X, Y)
if rank == 0:  # the others have reached their end
    assert_trained(net, 6)
print(f"rank {rank} is done\n", end="")
