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


RESNET_BLOCKS = [
    (64, 64, 1),
    (64, 64, 1),
    (64, 128, 2),
    (128, 128, 1),
    (128, 256, 2),
    (256, 256, 1),
    (256, 512, 2),
    (512, 512, 1),
]


def resnet(batch=16, size=32):
    """ResNet-18 for small images: each convolution's kernel, scale and shift in turn, then the classifier."""
    rng = np.random.default_rng(0)
    convolutions = [(3, 64, 3)]
    for fan_in, fan_out, stride in RESNET_BLOCKS:
        convolutions += [(fan_in, fan_out, 3), (fan_out, fan_out, 3)] + [(fan_in, fan_out, 1)] * (stride > 1)
    weights = []
    for fan_in, fan_out, k in convolutions:
        kernel = _normal(rng, fan_out, fan_in, k, k, scale=(fan_in * k * k) ** -0.5 * 8)
        weights += [kernel, np.ones(fan_out, np.float32), np.zeros(fan_out, np.float32)]
    weights.append(_normal(rng, 512, 10, scale=0.02))
    return weights, _normal(rng, batch, 3, size, size), _one_hot(rng, batch, 10)


GPT_LAYERS, GPT_HEADS = 4, 4


def gpt(batch=8, length=128, width=256, words=4096):
    """A decoder: word and position tables, eight arrays a layer, a last norm; then ids and the next ids."""
    rng = np.random.default_rng(0)
    weights = [_normal(rng, words, width, scale=0.02), _normal(rng, length, width, scale=0.02)]
    norm = [np.ones(width, np.float32), np.zeros(width, np.float32)]
    for _ in range(GPT_LAYERS):
        weights += [*norm, _normal(rng, width, 3 * width, scale=0.02), _normal(rng, width, width, scale=0.02)]
        weights += [
            *norm,
            _normal(rng, width, 4 * width, scale=0.02),
            _normal(rng, 4 * width, width, scale=0.02),
        ]
    ids = rng.integers(words, size=(batch, length + 1)).astype(np.int32)
    return [each.copy() for each in weights + norm], ids[:, :-1].copy(), ids[:, 1:].copy()


def causal_mask(length):
    return np.triu(np.full((length, length), -1e9, np.float32), 1)
