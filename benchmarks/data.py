"""The inputs of each workload: the same numbers for every framework."""

import numpy as np

LR = 0.01
DT, SWING_LIMIT, MAX_STEPS = 0.01, 10.0, 2000


def _normal(rng, *shape, scale=1.0):
    return (rng.standard_normal(shape) * scale).astype(np.float32)


def _one_hot(rng, rows, classes):
    return np.eye(classes, dtype=np.float32)[rng.integers(classes, size=rows)]


def mlp(batch, sizes):
    """Weights (in, out) and biases in turn, a batch, and its one-hot labels."""
    rng = np.random.default_rng(0)
    weights = []
    for fan_in, fan_out in zip(sizes, sizes[1:]):
        weights += [_normal(rng, fan_in, fan_out, scale=fan_in**-0.5), np.zeros(fan_out, np.float32)]
    return weights, _normal(rng, batch, sizes[0]), _one_hot(rng, batch, sizes[-1])


def mlp_small():
    return mlp(32, (16, 32, 32, 4))


def mlp_large():
    return mlp(256, (784, 512, 512, 10))


def cnn():
    rng = np.random.default_rng(0)
    weights = [
        _normal(rng, 6, 1, 5, 5, scale=0.2),
        _normal(rng, 16, 6, 5, 5, scale=0.08),
        _normal(rng, 256, 10, scale=0.06),
    ]
    return weights, _normal(rng, 32, 1, 28, 28), _one_hot(rng, 32, 10)


def attention():
    rng = np.random.default_rng(0)
    weights = [_normal(rng, 64, 64, scale=0.125) for _ in range(4)]
    return weights, _normal(rng, 16, 64, 64), _normal(rng, 16, 64, 64)


def embedding():
    rng = np.random.default_rng(0)
    ids = rng.integers(200_000, size=512).astype(np.int32)
    return _normal(rng, 200_000, 64), ids, _normal(rng, 512, 64)


def loop():
    """Eight pendulums: angles and speeds."""
    return np.linspace(0.2, 1.2, 8, dtype=np.float32), np.zeros(8, np.float32)


def elementwise():
    return _normal(np.random.default_rng(0), 1_000_000)
