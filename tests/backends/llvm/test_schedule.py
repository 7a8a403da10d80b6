"""Layers and their gradients keep their values when their loops are recomputed, moved and chained."""

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, ops
from msnb.backends.llvm import schedule
from msnb.backends.llvm.machine import Machine, load
from msnb.backends.llvm.plans.steps import walk
from msnb.backends.llvm.plans.views import Home


def tensors(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    return [Tensor(random.normal(size=shape).astype(dtype)) for shape in shapes]


def agree(function, args, tolerance):
    """In the value, and in the gradient for every argument."""
    both = ms.value_and_grad(function, tuple(range(len(args))))
    (value, gradients), (wanted, slopes) = (ms.jit(both, jit_level=level)(*args) for level in ("O1", "O0"))
    for actual, expected in zip([value, *gradients], [wanted, *slopes], strict=True):
        margin = tolerance * np.abs(expected.asnumpy()).max()
        np.testing.assert_allclose(actual.asnumpy(), expected.asnumpy(), atol=margin, rtol=0)


def attention(q, k, v):
    return ops.softmax(q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5, -1) @ v


def block(x, scale, shift, qkv, up):
    (batch, length, width), norm = x.shape, ops.LayerNorm(-1, -1, 1e-5)
    heads = (norm(x, scale, shift)[0] @ qkv / width**0.5).reshape(batch, length, 3, 2, -1)
    x = x + attention(*ops.unstack(heads.transpose(2, 0, 3, 1, 4))).transpose(0, 2, 1, 3).reshape(x.shape)
    logits = ops.gelu(x @ up / width**0.5, "tanh").reshape(batch * length, -1)
    return ops.cross_entropy(logits, ops.arange(batch * length) % up.shape[1])


def residual(x, first, scale, second):
    def normed(y):
        centred = y - y.mean((0, 2, 3), True)
        return centred / ops.sqrt((centred * centred).mean((0, 2, 3), True) + 1e-5) * scale

    y = ops.tanh(normed(ops.conv2d(x, first, pad_mode="same")))
    return ops.avg_pool2d(ops.sin(normed(ops.conv2d(y, second, pad_mode="same")) + y), 2, 2).square().mean()


@pytest.mark.parametrize(("batch", "length", "width", "vector_bytes"), [(8, 64, 80, 64), (3, 200, 72, 32)])
def test_a_transformer_block(batch, length, width, vector_bytes, outcomes, monkeypatch):
    monkeypatch.setattr(load(), "vector_bytes", vector_bytes)
    agree(block, tensors((batch, length, width), width, width, (width, 3 * width), (width, 130)), 1e-5)
    assert outcomes == [True]


def test_a_residual_block(outcomes):
    agree(residual, tensors((8, 5, 15, 16), (48, 5, 3, 3), (48, 1, 1), (48, 48, 3, 3)), 2e-5)
    assert outcomes == [True]


def test_both_at_any_size(nothing_is_small, outcomes):
    agree(block, tensors((2, 6, 10), 10, 10, (10, 30), (10, 21), dtype=np.float64), 1e-12)
    agree(residual, tensors((4, 2, 6, 5), (6, 2, 3, 3), (6, 1, 1), (6, 6, 1, 1), dtype=np.float64), 1e-12)
    assert outcomes == [True, True]


@pytest.fixture
def stored(monkeypatch):
    """The size of each temporary tensor that a plan keeps whole."""
    sizes, written = [], schedule.written

    def watched(plan, steps):
        steps = written(plan, steps)
        buffers = {view.buffer for step in walk(steps) for view in step.writes} - {plan.scratch_buffer}
        sizes.extend(buffer.bytes for buffer in buffers if buffer.home is Home.WORKSPACE)
        return steps

    monkeypatch.setattr(schedule, "written", watched)
    return sizes


def test_attention_never_has_all_its_scores(stored):
    q, k, v = args = tensors(*[(2, 4, 256, 16)] * 3)
    result = ms.jit(attention, jit_level="O1")(*args)
    np.testing.assert_allclose(result.asnumpy(), attention(q, k, v).asnumpy(), atol=1e-5)
    assert max(stored) == q.asnumpy().nbytes


def test_nor_does_its_gradient_if_it_is_recomputed(stored):
    agree(lambda *qkv: ms.recompute(attention, *qkv).square().sum(), tensors(*[(2, 4, 256, 16)] * 3), 1e-5)
    assert max(stored) == 2 * 4 * 256 * 16 * 4


def test_a_gradient_keeps_only_the_input_of_gelu(stored):
    def loss(x, up, down, square):
        return (ops.gelu(x @ up, "tanh") @ down @ square @ square @ square).square().sum()

    agree(loss, tensors((131, 8), (8, 1009), (1009, 8), (8, 8)), 1e-5)
    assert sum(size >= 131 * 1009 for size in stored) == 4  # its input and result, and their gradients


def test_an_edit_compiles_only_the_kernels_that_it_changed(monkeypatch):
    texts, translate = [], Machine._translated
    monkeypatch.setattr(Machine, "_translated", lambda *args: texts.append(args[1]) or translate(*args))
    x, w = tensors((37, 41), (41, 43))
    ms.jit(lambda x, w: ops.tanh(x @ w) * 1.0625, jit_level="O1")(x, w)
    texts.clear()
    result = ms.jit(lambda x, w: ops.tanh(x @ w) * 1.03125, jit_level="O1")(x, w)
    assert "".join(texts).count("define void @kernel") == 1
    np.testing.assert_allclose(result.asnumpy(), np.tanh(x.asnumpy() @ w.asnumpy()) * 1.03125, atol=1e-5)


def test_kernels_that_have_been_forgotten_still_run_and_are_compiled_again(monkeypatch):
    monkeypatch.setattr("msnb.backends.llvm.machine.KEPT_BYTES", 0)
    first, second = (ms.jit(lambda x, n=n: (x * x).sum() + n, jit_level="O1") for n in (1, 2))
    x = Tensor([1.0, 2.0])
    assert [first(x).item(), second(x).item(), first(x).item()] == [6, 7, 6] and not load().compiled
