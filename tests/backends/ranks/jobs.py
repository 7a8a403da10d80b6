"""What the tests of real ranks share: a model to train, and ways to look at processes."""

import time

import numpy as np
import psutil

import msnb as ms
from msnb import Parameter, Tensor, nn, ops

RANKS = 4
MEGATRON = ((1, 1), (1, RANKS)), ((1, RANKS), (RANKS, 1))
BY_BATCH = ((RANKS, 1), (1, 1)), ((RANKS, 1), (1, 1))


def random(*shape, seed=0):
    return Tensor(np.random.default_rng(seed).normal(0, 0.4, shape).astype(np.float32))


X, Y = random(8, 12, seed=1), random(8, 4, seed=2)


class Regression(nn.Cell):
    def __init__(self, strategies=MEGATRON):
        super().__init__()
        self.w1, self.w2 = Parameter(random(12, 16, seed=3), "w1"), Parameter(random(16, 4, seed=4), "w2")
        self.first, self.second = (ops.MatMul().shard(each) for each in strategies)

    def construct(self, x, y):
        return ((self.second(ops.tanh(self.first(x, self.w1)), self.w2) - y) ** 2).mean()


def trainer(strategies=MEGATRON):
    net = Regression(strategies)
    return net, ms.jit(nn.TrainOneStepCell(net, nn.Momentum(net.trainable_params(), 0.1, 0.9)))


def trained_by_numpy(steps):
    """The losses and the weights, with the gradients written out by hand."""
    x, y = X.asnumpy(), Y.asnumpy()
    weights, speeds, losses = [random(12, 16, seed=3).asnumpy(), random(16, 4, seed=4).asnumpy()], [0, 0], []
    for _ in range(steps):
        hidden = np.tanh(x @ weights[0])
        error = hidden @ weights[1] - y
        losses.append((error**2).mean())
        d_out = 2 * error / error.size
        gradients = [x.T @ (d_out @ weights[1].T * (1 - hidden**2)), hidden.T @ d_out]
        speeds = [0.9 * speed + gradient for speed, gradient in zip(speeds, gradients)]
        weights = [weight - 0.1 * speed for weight, speed in zip(weights, speeds)]
    return losses, weights


def assert_trained(net, steps):
    for weight, expected in zip((net.w1, net.w2), trained_by_numpy(steps)[1]):
        np.testing.assert_allclose(weight.asnumpy(), expected, rtol=1e-4, atol=1e-5)


def with_launcher(pids):
    ranks = [psutil.Process(pid) for pid in pids]
    return [*ranks, ranks[0].parent()]


def running(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if runs(process)]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
