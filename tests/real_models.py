"""Models of the kinds that people bring, at any size."""

import numpy as np

from msnb import Tensor, nn, ops


class Residual(nn.Cell):
    def __init__(self, before, after, stride):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, "pad", 1), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, "pad", 1), nn.BatchNorm2d(after)
        self.relu, self.down = nn.ReLU(), nn.Identity()
        if stride > 1:
            self.down = nn.SequentialCell(nn.Conv2d(before, after, 1, stride, "valid"), nn.BatchNorm2d(after))

    def construct(self, x):
        h = self.relu(self.bn1(self.conv1(x)))
        return self.relu(self.bn2(self.conv2(h)) + self.down(x))


class ResNet18(nn.Cell):
    def __init__(self, width=64):
        super().__init__()
        stem = (
            nn.Conv2d(3, width, 7, 2, "pad", 3),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, "same"),
        )
        sizes = [width * n for n in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
        self.stem = nn.SequentialCell(*stem)
        self.blocks = nn.SequentialCell([Residual(a, b, b // a) for a, b in zip(sizes, sizes[1:])])
        self.fc = nn.Dense(8 * width, 1000)

    def construct(self, x):
        return self.fc(self.blocks(self.stem(x)).mean((2, 3)))


class Block(nn.Cell):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.norm1, self.norm2 = heads, nn.LayerNorm((width,)), nn.LayerNorm((width,))
        self.qkv, self.proj = nn.Dense(width, 3 * width), nn.Dense(width, width)
        self.mlp = nn.SequentialCell(nn.Dense(width, 4 * width), nn.GELU(), nn.Dense(4 * width, width))

    def construct(self, x):
        batch, length, width = x.shape
        q, k, v = self.qkv(self.norm1(x)).reshape(batch, length, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        scores = q @ k.swapaxes(2, 3) / (width // self.heads) ** 0.5
        scores = ops.where(Tensor(np.tri(length, dtype=bool)), scores, -np.inf)
        x = x + self.proj((ops.softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape))
        return x + self.mlp(self.norm2(x))


class GPT(nn.Cell):
    """Its head is its table of words."""

    def __init__(self, words=100, length=16, width=32, heads=4, depth=12):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(length, width)
        self.blocks = nn.CellList([Block(width, heads) for _ in range(depth)])
        self.norm = nn.LayerNorm((width,))

    def construct(self, tokens):
        x = self.words(tokens) + self.places(ops.arange(tokens.shape[1]))
        for block in self.blocks:
            x = block(x)
        return self.norm(x) @ self.words.embedding_table.T


def mlp(activation, depth, width=16, **options):
    pairs = [(nn.Dense(width, width, **options), activation()) for _ in range(depth)]
    return nn.SequentialCell([layer for pair in pairs for layer in pair])


def noise(*shape):
    return Tensor(np.random.default_rng(0).standard_normal(shape, np.float32))


def tokens(*shape, words=100):
    return Tensor(np.random.default_rng(0).integers(words, size=shape))
