"""Subscripts of every kind give in onnxruntime what they give in NumPy."""

import numpy as np
import pytest
from exchange.runtime import Exported

import msnb as ms

X = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)
PICKS, COLUMN = np.array([1, 0, -1]), np.array([[0], [1]])


def random_subscript(random):
    def item(size):
        bound = lambda: random.choice([None, -7, -2, -1, 0, 1, 3, 7])  # noqa: E731
        cut = slice(bound(), bound(), random.choice([None, 2, -1, -2]))
        options = [
            cut,
            cut,
            slice(None),
            int(random.integers(-size, size)),
            PICKS,
            COLUMN,
            np.arange(size) == 1,
        ]
        return options[random.integers(len(options))]

    before = random.integers(5)
    items = [item(size) for size in X.shape[:before]]
    if random.random() < 0.4:
        items += [..., *(item(size) for size in X.shape[random.integers(before, 5) :])]
    if random.random() < 0.4:
        items.insert(random.integers(len(items) + 1), None)
    return tuple(items)


@pytest.mark.parametrize("shape", [X.shape, [None] * 4], ids=["known sizes", "unknown sizes"])
def test_reading_and_writing_by_random_subscripts(shape, tmp_path):
    random = np.random.default_rng(len(str(shape)))
    subscripts = [random_subscript(random) for _ in range(80)]

    def both(x):
        results = []
        for subscript in subscripts:
            changed = x.copy()
            changed[subscript] = -x[subscript]
            results += [x[subscript], changed]
        return results

    exported = Exported(
        tmp_path, both, ms.Tensor(shape=shape, dtype=ms.float32) if None in shape else ms.Tensor(X)
    )
    for number, (actual, expected) in enumerate(zip(exported(X), both(X), strict=True)):
        np.testing.assert_array_equal(actual, expected, str(subscripts[number // 2]), strict=True)


def test_bounds_and_steps_that_the_run_decides(tmp_path):
    def cut(x, start, stop, step):
        return x[start:stop:step], x[::step], x[start::-1]

    x = np.arange(6.0)
    exported = Exported(tmp_path, cut, ms.Tensor(x), *map(ms.Tensor, (0, 1, 1)))
    for bounds in [(0, 4, 2), (5, -9, -2), (-9, -12, -1), (9, 0, -3), (-3, 9, 1)]:
        for actual, expected in zip(exported(x, *bounds), cut(x, *bounds)):
            np.testing.assert_array_equal(actual, expected, strict=True)
