"""Native code may not copy, or ask for, much more than the NumPy code that it replaces. These count bytes."""

import gc
import tracemalloc

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.backends.llvm import calls, scratch
from msnb.backends.llvm.planning import SegmentPlan
from msnb.backends.llvm.segments import find_segments
from msnb.backends.python.backend import loaded
from msnb.backends.work import all_at_once

MIB = 2**20


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def peak_of(run, times=3):
    """The last results, and the most memory that some runs took, with what they keep for the next."""
    scratch.IDLE.clear()
    tracemalloc.start()
    try:
        for _ in range(times - 1):
            run()
        return run(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def compared(function, *args):
    """The results of the native tier, which must be NumPy's, and the memory of each of the two."""
    compilation, data = ms.explain(function, *map(Tensor, args)), [*map(np.asarray, args)]
    on_numpy = loaded(compilation.graph, {})
    compilation.run(data, "O1")
    expected, allowed = peak_of(lambda: on_numpy([*data, *compilation.program.parameters]))
    actual, taken = peak_of(lambda: compilation.run(data, "O1"))
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-3 * np.abs(wanted).max())
    return actual, taken, allowed


def bytes_copied(function, *args):
    """By each pass and each arm of what is native, and by handing over the results."""
    segments = find_segments(ms.explain(function, *map(Tensor, args)).graph)
    plans = [all_at_once(SegmentPlan(each, 32, set()).finish()) for each in segments]
    return sum(copy.target.bytes for plan in plans for copy in plan.copies)


# Frames


def halved_once(x, w, n):
    for i in range(n):
        if i == 5:
            w = w * 0.5
        x = ops.tanh(x @ w) + 0.5
    return x.sum()


def transposed_in_each_pass(x, w, n):
    w = w * 0.5
    for _ in range(n):
        x = ops.tanh(x @ w.T) + 0.5
    return x.sum()


def swapped_in_each_pass(x, w, n):
    other = w * 0.5
    for _ in range(n):
        x, w, other = ops.tanh(x @ w) + 0.5, other, w
    return x.sum()


def made_in_an_outer_loop(x, w, n):
    for _ in range(n // 200):
        w = w * 0.9
        for i in range(n // 4):
            x = ops.tanh(x @ w.T) + 0.5 if i != 3 else x
    return x.sum()


@pytest.mark.parametrize("width", [32, 150])
@pytest.mark.parametrize(
    "f", [halved_once, transposed_in_each_pass, swapped_in_each_pass, made_in_an_outer_loop]
)
def test_a_value_that_has_not_changed_is_not_saved_again(f, width, outcomes):
    _, taken, allowed = compared(ms.grad(f), normal(width), normal(width, width) / width**0.5, 400)
    assert taken < 1.5 * allowed + 1.1 * scratch.FIRST_FRAME_BYTES and all(outcomes) and outcomes


def test_a_small_loop_that_shares_its_frames_is_still_one_call(outcomes):
    compared(ms.grad(halved_once, (0, 1)), normal(16), normal(16, 16) / 4, 50)
    assert outcomes == [True] * 4


def test_a_result_that_the_next_pass_saves_too_is_saved_once(outcomes):
    def f(x, w, n):
        for _ in range(n):
            x = ops.tanh(x * w)
        return x.sum()

    x = normal(500)
    _, taken, _ = compared(ms.grad(f, (0, 1)), x, 1 + x * x, 900)
    assert taken < 1.2 * 900 * x.nbytes and outcomes == [True] * 4


def test_a_broadcast_is_saved_without_its_repeats(outcomes):
    def f(x, n):
        for _ in range(n):
            x = ops.sin(x.broadcast_to((100, 100)) @ x / 100)
        return x.sum()

    _, taken, _ = compared(ms.grad(f), normal(100), 300)
    assert taken < 1.2 * scratch.FIRST_FRAME_BYTES and all(outcomes)


# The workspace


def outer_if_asked(x, is_asked):
    if is_asked:
        table = x[:, None] * x
        x = table @ (table @ x)
    return x * 2


def outer_in_a_loop(x, n):
    for i in range(n + 3):
        x = outer_if_asked(x, i > 2)
    return x


@pytest.mark.parametrize("f", [outer_if_asked, outer_in_a_loop])
def test_a_branch_gets_its_memory_only_when_it_is_taken(f, outcomes):
    x = normal(1000) / 30
    assert compared(f, x, 0)[1] < 0.1 * MIB
    assert 3.8 * MIB < compared(f, x, 1)[1] < 13 * MIB
    assert outcomes == [True] * 8


@pytest.mark.parametrize("lacking", ["grow_workspace", "grow_frames", "arrays_for"])
def test_numpy_does_the_call_if_native_code_gets_no_memory(lacking, monkeypatch, outcomes):
    def fail(*args):
        asked.append(args)
        raise MemoryError

    def f(x, n):
        for _ in range(n):
            x = x * x
        return x.sum()

    asked, slope = [], ms.jit(ms.grad(f), jit_level="O1")
    scratch.IDLE.clear()
    monkeypatch.setattr(scratch.Scratch, lacking, fail)
    assert all(set(slope(ops.ones(100), Tensor(3)).tolist()) == {8} for _ in range(calls.CALLS_OF_REST))
    assert len(asked) == 1 and not any(outcomes)


def test_numpy_goes_on_if_there_is_no_memory_for_compiling(monkeypatch, outcomes):
    def fail(*args):
        raise MemoryError

    monkeypatch.setattr(calls, "link", fail)
    f = ms.jit(lambda x: x * x + 1)
    assert [f(Tensor([n, 0])).tolist()[0] for n in range(12)] == [
        n * n + 1 for n in range(12)
    ] and not outcomes


def test_the_memory_of_many_graphs_does_not_add_up(monkeypatch):
    monkeypatch.setattr(scratch, "WORTH_FREEING", MIB)
    f = ms.jit(lambda x: ops.softmax(ops.tanh(x)[::-1] * x, 0)[::-1] + 1, jit_level="O1")
    inputs = [Tensor(normal(250, 1000 + size)) for size in range(6)]
    assert peak_of(lambda: [f(x).shape for x in inputs], times=1)[1] < 6 * MIB


def test_what_goes_from_call_to_call_is_not_kept():
    def f(x):
        for _ in (0,) * 8:
            x = ops.flip(ops.sort(ops.tanh(x) * 2)[0], (0,))
        return x

    _, taken, allowed = compared(f, normal(4000, 16))
    assert taken < 1.5 * allowed


def test_the_memory_goes_with_the_graph_or_after_many_calls():
    def f(x, is_asked):
        return outer_if_asked(x, is_asked)

    compiled, x = ms.jit(f, jit_level="O1"), Tensor(normal(1000))
    small = ms.jit(lambda x: x * x + 1, jit_level="O1")
    small(x), compiled(x, Tensor(1))
    assert scratch.IDLE[0].bytes > MIB
    for _ in range(scratch.CALLS_SERVED):
        small(x)
    assert sum(each.bytes for each in scratch.IDLE) < MIB
    compiled(x, Tensor(1)), compiled(x, Tensor(1))
    del f, compiled
    gc.collect()
    assert not scratch.IDLE


def test_a_training_step_takes_about_what_was_predicted():
    ms.set_context(mode=ms.GRAPH_MODE, jit_level="O1")
    net = nn.SequentialCell([layer for _ in range(4) for layer in (nn.Dense(256, 256), nn.Tanh())])
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.Adam(net.trainable_params()))
    x = Tensor(normal(1024, 256))
    predicted = ms.graph_profile(step, x, x).memory.peak
    step(x, x)
    assert peak_of(lambda: step(x, x))[1] + 2 * x.asnumpy().nbytes < 1.4 * predicted


# Copies


def only_swaps(a, b, n):
    for _ in range(n):
        a, b = b, a
    return a, b


def only_transposes(a, b, n):
    for _ in range(n):
        a = a.T
    return a, b


def passes_through_a_branch(a, b, n):
    return a * b if n < 0 else a, b


def passes_through_a_loop(a, b, n):
    while n < 0:
        a, n = a + b, n + 1
    return a, b


def leaves_as_a_view(a, b, n):
    total = (a * b).sum()
    return a.T[::2], b[0].broadcast_to((9, 200, 200)), ops.exp(total * 0)


@pytest.mark.parametrize(
    "f", [only_swaps, only_transposes, passes_through_a_branch, passes_through_a_loop, leaves_as_a_view]
)
def test_what_numpy_only_hands_on_is_not_copied(f):
    a, b = normal(200, 200), normal(200, 200) + 1
    results, taken, _ = compared(f, a, b, 4)
    assert np.shares_memory(results[0], a) and np.shares_memory(results[1], b) and taken < a.nbytes / 4


def test_a_result_and_its_views_share_their_memory(outcomes):
    def f(x):
        y = ops.tanh(x) * 2
        return y, y.T, y.reshape(-1), y.sum()

    (y, *views, _), _, _ = compared(f, normal(200, 200))
    assert all(np.shares_memory(y, view) for view in views) and outcomes == [True] * 4


def test_a_large_loop_that_hands_values_on_has_a_native_body(outcomes):
    def wave(before, now, n):
        for _ in range(n):
            before, now = now, 2 * now - before - 0.1 * ops.sin(now)
        return now

    args = normal(300, 300), normal(300, 300), 5
    compared(wave, *args)
    assert bytes_copied(wave, *args) < 100 and len(outcomes) >= 4 * 5 and all(outcomes)


def test_a_loop_that_fills_a_large_tensor_is_one_call(outcomes):
    def f(x, n):
        for i in range(n):
            if i % 3:
                x[i] = x[i - 1] + 1
        return x

    compared(lambda x, n: f(x * 1, n), normal(100_000), 50)
    assert outcomes == [True] * 4


def test_a_loop_in_python_fills_a_large_tensor_in_place():
    def f(x, n):
        x = x * 2
        for i in range(n):
            x[i] = ops.sort(ops.tanh(x[i - 1]) * 3)[0] * 2 + 1
            x[i, 0] = 0
        return x.sum()

    x = normal(2000, 100)
    assert compared(f, x, 5)[1] < 1.2 * x.nbytes


def test_a_transposed_weight_goes_into_a_python_loop_as_it_lies(outcomes):
    def f(x, w, n):
        turned = w.T
        for _ in range(n):
            x = ops.sort(ops.tanh(x @ turned))[0]
        return x

    w = normal(400, 400) / 20
    assert compared(f, normal(400), w, 3)[1] < w.nbytes / 2 and all(outcomes) and outcomes


def test_a_constant_weight_is_not_copied():
    w = Tensor(normal(1000, 1000))
    f, x = ms.jit(lambda x: ops.tanh(x @ w.T) @ w, jit_level="O1"), Tensor(normal(1000))
    ms.explain(f, x).native_code()
    assert peak_of(lambda: f(x))[1] < 2 * MIB


def test_an_input_that_keeps_coming_transposed_gets_code_of_its_own(monkeypatch, outcomes):
    monkeypatch.setattr(calls, "work_of_compiling", lambda nodes: 1_000_000)
    weights = normal(600, 600)
    f, w = ms.jit(lambda w: (w * w).sum(0), jit_level="O1"), Tensor(weights).T
    for _ in range(3):
        f(w)
    outcomes.clear()
    result, taken = peak_of(lambda: f(w))
    np.testing.assert_allclose(result.asnumpy(), (weights**2).sum(1), rtol=1e-5)
    assert all(outcomes) and taken < weights.nbytes / 4
    np.testing.assert_allclose(f(w.T).asnumpy(), (weights**2).sum(0), rtol=1e-5)
