"""The memory's peak: against what a real call takes, and against sums done by hand."""

import tracemalloc

import numpy as np
import pytest
from real_models import GPT, ResNet18, mlp, noise, tokens

import msnb as ms
from msnb import Tensor, nn, ops
from msnb.notebook import ir

MB = 1_000_000


def training(net):
    optimizer = nn.Adam(net.set_train().trainable_params())

    def step(x):
        loss, gradients = ms.value_and_grad(lambda x: (net(x) ** 2).mean(), None, optimizer.parameters)(x)
        optimizer(gradients)
        return loss

    return step


def simulate(x):
    while x.mean() < 30:
        x = x + 1 + ops.sin(x) / 9 if x.max() > 9 else x + 2
    return x.sum()


def power(x, n):
    return x if n < 1 else ops.sin(x) * power(x, n - 1)


CASES = {
    "ResNet-18": lambda: (ResNet18(16), noise(4, 3, 64, 64)),
    "ResNet-18, training": lambda: (training(ResNet18(16)), noise(16, 3, 64, 64)),
    "transformer, training": lambda: (training(GPT(length=64, width=64, depth=2)), tokens(8, 64)),
    "wide MLP, training": lambda: (training(mlp(nn.Tanh, 3, 512)), noise(4, 512)),
    "a loop's gradient": lambda: (ms.grad(simulate), noise(200, 200)),
    "a recursion's gradient": lambda: (ms.grad(power), noise(200, 200), Tensor(9)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_peak_is_within_a_tenth_of_a_real_calls(case, monkeypatch):
    # These calls would also do a share of the native compilation, whose memory is not the graph's.
    monkeypatch.setattr("msnb.backends.llvm.Translation.prepare", lambda *_: None)
    function, *args = CASES[case]()
    memory, compiled = ms.graph_profile(function, *args).memory, ms.jit(function)
    compiled(*args), compiled(*args)  # the code is generated
    tracemalloc.start()
    try:
        compiled(*args)  # now the Parameters' arrays are traced, and so is their being freed
        before = tracemalloc.get_traced_memory()[0]
        tracemalloc.reset_peak()
        compiled(*args)
        measured = tracemalloc.get_traced_memory()[1] - before
    finally:
        tracemalloc.stop()
    assert memory.peak - memory.at_start == pytest.approx(measured, rel=0.1)
    assert sum(each.bytes for each in memory.held) == memory.peak == max(memory.live)


def chain(x):
    for _ in range(10):
        x = (x @ x).T
    return x


def test_the_peak_is_no_total_and_a_view_is_free():
    memory = ms.graph_profile(chain, ops.zeros((500, 500)).copy()).memory
    assert memory.peak - memory.at_start == 2 * MB and len(memory.live) == 20


def waves(x):
    a = ops.sin(x @ x)
    b = ops.sin(a @ x)
    return (b @ x).sum()


def test_it_says_what_is_saved_and_by_which_line():
    memory = ms.graph_profile(ms.grad(waves), noise(500, 500)).memory
    first = waves.__code__.co_firstlineno
    saved = {each.why: (each.bytes, each.line) for each in memory.held if each.kind.startswith("saved")}
    assert saved[f"saved by line {first + 1} for the backward pass"] == (MB, "a = ops.sin(x @ x)")
    assert saved[f"saved by line {first + 2} for the backward pass"] == (2 * MB, "b = ops.sin(a @ x)")
    assert max(memory.by_kind["saved for the backward pass"]) == 4 * MB


def test_a_sequential_cells_profile_has_a_row_for_each_layer_and_no_stray_line():
    net = mlp(nn.ReLU, 2)
    lines = ms.graph_profile(net, noise(4, 16)).lines
    assert sorted(cost.layer for cost in lines) == [
        f"SequentialCell.{n} ({name})" for n, name in enumerate(["Dense", "ReLU"] * 2)
    ]
    assert {cost.source for cost in lines} == {None}
    lines = ms.graph_profile(lambda x: net(x) * 2, noise(4, 16)).lines
    assert len(lines) == 5 and all("net(x) * 2" in cost.source.line_text for cost in lines)


def test_the_tab_prints_nothing_and_runs_no_python(capsys):
    def printing(x):
        print(x)
        return x @ x

    data = ir(printing, noise(300, 300)).answer({"op": "memory"})
    assert data["peak"] == 2 * 300 * 300 * 4 and not capsys.readouterr().out
    with pytest.raises(Exception, match="calls Python"):
        ir(lambda x: x * np.random.rand(), noise(3)).answer({"op": "memory"})


def test_the_blocks_of_a_list_count_together_in_a_profile():
    rows = {cost.layer: cost.runs for cost in ms.graph_profile(GPT(depth=3), tokens(1, 4)).lines}
    # Two reads, a transpose, a product and a sum.
    assert rows["GPT.blocks.*.mlp.0 (Dense)"] == rows["GPT.blocks.*.mlp.2 (Dense)"] == 3 * 5
    assert "GPT.words (Embedding)" in rows


def test_recomputing_shows_as_fewer_saved_bytes_and_a_lower_peak():
    def layers(recomputes):
        net = nn.SequentialCell([mlp(nn.Tanh, 4, 250) for _ in range(3)])
        for block in net if recomputes else ():
            block.recompute()
        return ms.layers(lambda x: (net(x) ** 2).mean(), noise(1000, 250))

    plain, again = layers(False), layers(True)
    assert (plain[1].saved_bytes, again[1].saved_bytes) == (4 * MB, MB)  # each tanh's result, or the block's
    assert again.memory.peak < plain.memory.peak - 4 * MB
    assert any(each.why.startswith("computed again by line") for each in again.memory.held)
