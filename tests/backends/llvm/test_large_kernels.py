"""Kernels at sizes where they are packed, transposed, transformed and chained, against NumPy's."""

import numpy as np
import pytest
from backends.llvm.test_kernels import SEEDS, Program

import msnb as ms
from msnb.backends.llvm.kernels.sweep import LONG_AXIS
from msnb.backends.llvm.lowerings import winograd
from msnb.backends.llvm.machine import load
from msnb.core.subscripts import decode
from msnb.primitives.convolutions import window_counts

pytestmark = pytest.mark.usefixtures("even_if_copying_the_results_takes_longer")


@pytest.fixture(params=SEEDS[: max(len(SEEDS) // 4, 1)])
def program(request, monkeypatch):
    """With the vectors of AVX-512 and of AVX2 in turn, whichever this machine has."""
    monkeypatch.setattr(load(), "vector_bytes", (64, 32)[request.param % 2])
    return Program(request.param)


def convolutions(program, dtype, batch, inputs, outputs, image, padding, kernel=(3, 3), stride=(1, 1)):
    attrs = {"stride": stride, "dilation": (1, 1), "padding": padding, "groups": 1}
    x = program.tensor((batch, inputs, *image), dtype)
    w = program.tensor((outputs, inputs, *kernel), dtype)
    g = program.tensor((batch, outputs, *window_counts(image, kernel, stride, (1, 1), padding)), dtype)
    return [
        program.op("conv2d", x, w, **attrs),
        program.op("conv2d_transpose", g, w, *image, **attrs),
        program.op("conv2d_weights", x, g, *kernel, **attrs),
    ]


@pytest.mark.parametrize(
    ("batch", "inputs", "outputs", "image", "padding", "dtype", "vector_bytes"),
    [
        (8, 64, 64, (16, 16), (1, 1, 1, 1), "float32", 64),
        (16, 32, 48, (32, 16), (1, 1, 1, 1), "float32", 32),
        (3, 37, 53, (13, 18), (0, 3, 2, 0), "float32", 64),
        (1, 32, 40, (64, 30), (0, 0, 0, 0), "float64", 64),
        (4, 128, 512, (7, 7), (1, 1, 1, 1), "float32", 64),
        (3, 256, 96, (8, 8), (1, 1, 1, 1), "float32", 32),
    ],
)
def test_winograd_is_exact_on_whole_numbers(
    batch, inputs, outputs, image, padding, dtype, vector_bytes, outcomes, monkeypatch
):
    monkeypatch.setattr(load(), "vector_bytes", vector_bytes)
    program = Program(batch)
    results = convolutions(program, dtype, batch, inputs, outputs, image, padding)
    assert winograd.pays(results[0].type.shape, results[2].type.shape, (1, 1), (1, 1), 1)
    program.check(*results)
    assert outcomes == [True]


def test_winograd_leaves_an_infinity_to_numpy(outcomes):
    program, x = Program(), np.ones((1, 32, 16, 16), np.float32)
    x[0, 0, 5, 5] = np.inf
    attrs = {"stride": (1, 1), "dilation": (1, 1), "padding": (1,) * 4, "groups": 1}
    w = program.given(np.ones((32, 32, 3, 3), np.float32))
    program.check(program.op("conv2d", program.given(x), w, **attrs))
    assert outcomes == [False]


def test_large_convolutions(program, outcomes):
    side, step = program.pick((1, 1), (1, 2), (3, 2), (5, 1), (2, 2))
    sizes = program.pick(8, 9), program.pick(3, 24, 64), program.pick(20, 64, 144), (program.pick(14, 19), 16)
    program.check(*convolutions(program, "float32", *sizes, (side // 2,) * 4, (side, side), (step, step)))
    assert outcomes == [True]


def test_large_matrix_products(program, outcomes):
    """Each way round: the operands' rows are far apart, and no size is a whole number of tiles."""
    rows, depth, columns = (program.pick(257, 300, 401, 530) for _ in range(3))
    dtype = program.pick("float32", "float32", "float64")

    def both_ways(*shape):
        plain, turned = (program.random.integers(-3, 4, each).astype(dtype) for each in (shape, shape[::-1]))
        return program.given(plain), program.op("transpose", program.given(turned), axes=(1, 0))

    pairs = [(a, b) for a in both_ways(rows, depth) for b in both_ways(depth, columns)]
    program.check(*(program.op("matmul", *pair) for pair in pairs))
    assert outcomes == [True]


@pytest.mark.parametrize(
    "keys",
    [
        ("1", "2", "0"),
        (":, 4:", ":, :4"),
        ("..., ::2", "..., 1::2"),
        ("0", "0", "2"),
        (":2", "1", "2"),
        ("0", "2"),
    ],
)
def test_parts_added_to_zeros(keys, outcomes):
    """Some fill the tensor and some overlap, and what is there before the last part is wanted too."""
    program, zeros = Program(), np.broadcast_to(np.float32(0), (3, 6, 5))
    totals = [zeros]
    for key in keys:
        part = program.tensor(zeros[decode(key, ())].shape, "float32")
        totals.append(program.op("add_at", totals[-1], part, key=key))
    program.check(*totals[-2:])
    assert outcomes == [True]


@pytest.mark.parametrize("vector_bytes", [32, 64])
@pytest.mark.parametrize(
    ("dtype", "spare"), [(np.float32, 0), (np.float32, 45), (np.float64, 3), (np.float16, 17), (np.int32, 31)]
)
def test_a_long_loop_reaches_every_element(dtype, spare, vector_bytes, outcomes, monkeypatch):
    def f(x, y):
        return np.where(x > y, x * y + 2, np.abs(x) - y)

    monkeypatch.setattr(load(), "vector_bytes", vector_bytes)
    x, y = (np.random.default_rng(0).normal(size=(2, LONG_AXIS + spare)) * 9).astype(dtype)
    np.testing.assert_array_equal(ms.jit(f, jit_level="O1")(x, y), f(x, y))
    assert outcomes == [True]
